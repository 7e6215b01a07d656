"""Commands that help to write a config."""

import json
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cloudprovider.cli import options
from cloudprovider.cli.output import CommandError, note

if TYPE_CHECKING:
    from cloudprovider.authoring.clusters import Kubernetes

_DEFAULT_FILE, _DEFAULT_CLUSTER = "hotnode.yaml", "main"
_EXAMPLES = """\b
hotnode init libvirt qemu+ssh://kvm1/system qemu+ssh://kvm2/system
hotnode init libvirt qemu:///system --set pool=fast --set bridge=br1
hotnode init ec2 eu-west-1 --image ami-0abc --set vpc=vpc-0abc
hotnode init sim --no-kubernetes
"""


def _installed_backends(_context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from importlib.metadata import entry_points

    names = entry_points(group="hotnode.backends").names
    return sorted(name for name in names if name.startswith(typed))


@click.command(short_help="Write a config for your hosts or region.", epilog=_EXAMPLES)
@click.argument("backend", shell_complete=_installed_backends)
@click.argument("places", metavar="[HOST|REGION]...", nargs=-1)
@click.option(
    "--config",
    "-c",
    "file",
    type=options.FILE,
    default=_DEFAULT_FILE,
    metavar="FILE",
    help="The file to write, or - for standard output.",
)
@click.option("--force", is_flag=True, help="Overwrite the file.")
@click.option(
    "--cluster", metavar="NAME", help=f"The mark on its machines. Without it: {_DEFAULT_CLUSTER}."
)
@click.option("--kubeconfig", type=options.FILE, metavar="FILE", help="Without it: kubectl's.")
@click.option("--no-kubernetes", is_flag=True, help="Only make machines, for now.")
@click.option("--image", metavar="NAME", help="The image of new machines.")
@click.option(
    "--set",
    "choices",
    multiple=True,
    metavar="KEY=VALUE",
    help="Choose, in place of what it would find. For libvirt: pool, bridge or network. "
    "For EC2: profile, vpc, instanceType or securityGroups. Repeatable.",
)
def init(
    backend: str,
    places: tuple[str, ...],
    file: Path,
    force: bool,
    cluster: str | None,
    kubeconfig: Path | None,
    no_kubernetes: bool,
    image: str | None,
    choices: tuple[str, ...],
) -> None:
    """Look at libvirt hosts or an EC2 region, and at your cluster, and write a config for them.

    It changes nothing there. Growth, repair and roll-outs are on in what it writes.
    """
    from cloudprovider import config
    from cloudprovider.authoring import first_config
    from cloudprovider.sdk import Inquiry

    is_piped, chosen = str(file) == "-", dict(map(_choice, choices))
    if kubeconfig and no_kubernetes:
        raise CommandError("give --kubeconfig or --no-kubernetes, not both")
    if not (is_piped or force) and os.path.lexists(file):
        raise CommandError(f"{file} exists: name another with --config, or add --force")
    kubernetes = None if no_kubernetes else _look_at_cluster(kubeconfig or _kubectls_config())
    version = kubernetes.version if kubernetes else None
    inquiry = Inquiry(places=places, image=image, kubernetes_version=version, choices=chosen)
    first = first_config.write(backend, inquiry, cluster or _DEFAULT_CLUSTER, kubernetes)
    loaded = config.parse(first.text.encode(), "the new config", file.absolute().parent)
    if count := first_config.count_machines(loaded):
        taken = f"{count} machine(s) there have the mark of cluster {loaded.root.cluster} already"
        if not cluster:
            raise CommandError(
                f"{taken}: give another name with --cluster, or that one if you mean it"
            )
        note(f"warning: {taken}, and rollout.auto replaces those that differ from this config")
    if is_piped:
        print(first.text, end="")
    else:
        _save(file, first.text, force)
        note(f"Wrote {file}, with the group {first_config.GROUP}.")
    _say_what_is_next(first.steps, _DEFAULT_FILE if is_piped else str(file))


def _choice(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not (key and value):
        raise CommandError(f"--set {text} is not KEY=VALUE")
    return key, value


def _kubectls_config() -> Path | None:
    if len(named := list(filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep)))) > 1:
        raise CommandError("KUBECONFIG names several files: choose one with --kubeconfig")
    usual = Path("~/.kube/config").expanduser()
    return Path(named[0]) if named else usual if usual.exists() else None


def _look_at_cluster(kubeconfig: Path | None) -> "Kubernetes | None":
    from cloudprovider.authoring import clusters
    from cloudprovider.kube import KubeError

    if kubeconfig is None:
        note("Found no kubeconfig, so this config only makes machines. --kubeconfig names one.")
        return None
    try:
        found = clusters.look_at(kubeconfig)
    except KubeError as error:
        raise CommandError(f"{error}; correct {kubeconfig}, or add --no-kubernetes") from error
    note(f"Found Kubernetes {found.release} at {found.address}, by {kubeconfig}.")
    return found


def _save(file: Path, text: str, force: bool) -> None:
    try:
        with file.open("w" if force else "x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise CommandError(f"cannot write {file}: {error.strerror}") from error


def _say_what_is_next(first_steps: list[str], file: str) -> None:
    steps = [
        "Read it: its comments say what was found, and what else you could choose.",
        *first_steps,
        "Try a machine, and get the autoscaler's settings: hotnode check --launch --config $CONFIG",
        "Run the provider: hotnode serve --config $CONFIG",
    ]
    note("\nNext:")
    for number, step in enumerate(steps, 1):
        note(f"  {number}. {step.replace('$CONFIG', shlex.quote(file))}")


@click.command(short_help="Print the config's JSON Schema, for editors.")
def schema() -> None:
    """Print the config's JSON Schema, the installed backends' keys included.

    For completion in an editor that has the YAML language server, save it beside the config:

    \b
      hotnode schema > hotnode.schema.json

    and start the config with this line:

    \b
      # yaml-language-server: $schema=hotnode.schema.json
    """
    from cloudprovider.authoring import json_schema

    print(json.dumps(json_schema.build(warn=lambda text: note(f"warning: {text}")), indent=2))
