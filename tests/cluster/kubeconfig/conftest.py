import base64
import json
import shutil
import subprocess

import pytest
import yaml

from cloudprovider.kube import Api
from tests.support.go_betweens import Proxy, serving

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
V1 = "client.authentication.k8s.io/v1"
# Keeps what it is given, and answers with a file.
PLUGIN = """#!/bin/sh
cd "$(dirname "$0")"
printf '%s' "$KUBERNETES_EXEC_INFO" > request.json
echo "$@" "$GREETING" >> calls
cat "${ANSWER:-answer.json}"
"""


@pytest.fixture(scope="module")
def robot(control_plane):
    """The token of a service account."""
    file = control_plane.service_account_kubeconfig("robot")
    return yaml.safe_load(file.read_text())["users"][0]["user"]["token"]


@pytest.fixture(scope="module")
def proxy(control_plane):
    with serving(Proxy, target=control_plane.endpoint) as server:
        yield server.address


@pytest.fixture
def home(control_plane, robot, tmp_path):
    return Home(control_plane, robot, tmp_path)


class Home:
    """A directory with a kubeconfig and the files that it may name."""

    def __init__(self, plane, token, directory):
        self.plane, self.token, self.directory = plane, token, directory
        self.file = directory / "kubeconfig"
        shutil.copy(plane.authority.cert, directory / "ca.crt")
        self.issue("alice")
        (directory / "token").write_text(f"{token}\n")
        (directory / "login").write_text(PLUGIN)
        (directory / "login").chmod(0o755)
        self.answer(token=token)

    def issue(self, user):
        identity = self.plane.authority.client(user, "system:masters")
        shutil.copy(identity.cert, self.directory / "user.crt")
        shutil.copy(identity.key, self.directory / "user.key")

    def text(self, name):
        return (self.directory / name).read_text()

    def data(self, name):
        return base64.b64encode(self.text(name).encode()).decode()

    def answer(self, name="answer.json", version=V1, **status):
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (self.directory / name).write_text(json.dumps(credential))

    def plugin(self, **keys):
        return {"exec": {"apiVersion": V1, "command": "./login", "interactiveMode": "Never"} | keys}

    def document(self, cluster=(), user=None, context=()):
        plain = {"server": f"https://{self.plane.endpoint}", "certificate-authority": "ca.crt"}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "here",
            "contexts": [
                {"name": "here", "context": {"cluster": "c", "user": "u", **dict(context)}}
            ],
            "clusters": [{"name": "c", "cluster": plain | dict(cluster)}],
            "users": [{"name": "u", "user": user or {"token": self.token}}],
        }

    def write(self, document):
        is_bytes = isinstance(document, bytes)
        self.file.write_bytes(document if is_bytes else yaml.safe_dump(document).encode())

    def for_kubectl(self):
        """Who the API server takes it for, or None if it fails."""
        command = [self.plane.tools["kubectl"], f"--kubeconfig={self.file}", "create"]
        review = '{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}'
        command += [f"--raw={REVIEWS}", "--filename=-"]
        done = subprocess.run(command, input=review, capture_output=True, text=True, check=False)
        print(done.stderr)
        return None if done.returncode else json.loads(done.stdout)["status"]["userInfo"]

    def for_hotnode(self, api=None):
        return (api or Api(self.file)).create(REVIEWS, {})["status"]["userInfo"]
