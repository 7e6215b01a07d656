"""charts/hotnode, through Helm."""

import json
import subprocess
from pathlib import Path

import yaml

from tests.support import programs
from tests.support.deployment import NAMESPACE

CHART = Path(__file__).parents[2] / "charts/hotnode"
IMAGE = {"image": {"repository": "registry.example.com/hotnode"}}


class HelmError(Exception):
    pass


class Release:
    """With no `plane` it can only be rendered. Helm keeps its own files in `directory`."""

    def __init__(self, directory, plane=None, name="hotnode", namespace=NAMESPACE):
        self.name, self.namespace, self._plane = name, namespace, plane
        kubeconfig = plane.kubeconfig if plane else "/dev/null"
        self._environment = {"HOME": directory, "KUBECONFIG": kubeconfig}

    def render(self, values, *options):
        text = self.helm("template", self.name, CHART, *options, values=IMAGE | values)
        return list(filter(None, yaml.safe_load_all(text)))

    def install(self, values, *options):
        """Or upgrade."""
        options = ["--install", "--create-namespace", *options]
        return self.helm("upgrade", self.name, CHART, *options, values=IMAGE | values)

    def uninstall(self, *options):
        self.helm("uninstall", self.name, *options)

    def helm(self, *arguments, values=None):
        command = [programs.helm(), *arguments, f"--namespace={self.namespace}"]
        done = subprocess.run(
            [*command, "--values=-"] if values else command,
            input=json.dumps(values, default=str),
            env=self._environment,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise HelmError(done.stderr)
        return done.stdout

    def get(self, collection):
        """By name, such as the `secrets` of its namespace."""
        items = self._plane.api.items(f"/api/v1/namespaces/{self.namespace}/{collection}")
        return {item["metadata"]["name"]: item for item in items}
