"""A Kubernetes cluster on this machine, whose nodes are VMs that hotnode makes."""

import argparse
import importlib.util
import os
import shlex
import shutil
import sys
from pathlib import Path

from testbed import (
    autoscaler,
    commands,
    hypervisor,
    image,
    kind,
    stack,
    supervisor,
    tools,
    virtualization,
)
from testbed.errors import SetupError
from testbed.state import State
from testbed.virtualization import Virtualization

_DIRECTORY = Path("/var/lib/hotnode-testbed")


def up(
    state: State, control_plane: str, kubernetes: str | None, wanted: Virtualization | None
) -> None:
    state.require_free()
    use_kind = control_plane == "kind"
    _check_machine(use_kind)
    binary = None if use_kind else autoscaler.binary()
    print("Control plane:", control_plane)
    chosen, description = virtualization.choose(wanted)
    print("VMs:", description)
    if not (use_kind or binary):
        print(f"{autoscaler.VARIABLE} is not set, so there is no autoscaler: scale by hand")
    print("Preparing Kubernetes and the node image (minutes, the first time)", flush=True)
    plan = stack.Plan(
        state=state,
        use_kind=use_kind,
        virtualization=chosen,
        tools=tools.find(kubernetes),
        # Under kind, the offline image's own pod network would take the first pods from kindnet.
        image=image.build(kubernetes, testbed=not use_kind),
        autoscaler=binary,
    )
    supervisor.launch(plan)
    print(_suggestions(state.directory, autoscaled=use_kind or binary is not None))


def _check_machine(use_kind: bool) -> None:
    needed = ["setpriv", "nsenter", "flock", *hypervisor.PROGRAMS]
    needed += kind.PROGRAMS if use_kind else ()
    if missing := [program for program in needed if not shutil.which(program)]:
        raise SetupError(f"{', '.join(missing)} not found: docs/testbed.md lists what to install")
    if not (stack.HOTNODE.exists() and importlib.util.find_spec("libvirt")):
        raise SetupError("this Python lacks hotnode or libvirt-python: use make testbed-up")
    if use_kind and (obstacle := kind.obstacle()):
        raise SetupError(f"kind needs Docker, but {obstacle}")


def _suggestions(directory: Path, autoscaled: bool) -> str:
    where = shlex.quote(str(directory))
    sudo = "sudo " if "SUDO_USER" in os.environ else ""
    kubectl, hotnode = f"{sudo}{where}/bin/kubectl", f"{sudo}{where}/bin/hotnode"
    scale = f"{kubectl} scale deployment demo --replicas"
    option = shlex.quote(f"--directory={where}")
    elsewhere = "" if directory == _DIRECTORY else f" TESTBED={option}"
    steps = {
        "Make a pod that needs a node": [f"{kubectl} apply -f {where}/demo.yaml"],
        "Add a node": [] if autoscaled else [f"{hotnode} add workers 1"],
        "Watch a VM boot and join (minutes, under emulation)": [
            f"{hotnode} status",
            f"{kubectl} rollout status deployment demo",
        ],
        "Add a pod that does not fit, and the node grows for it": [
            f"{scale} 2",
            f"{kubectl} rollout status deployment demo",
        ],
        "Grow it by hand": [f"{hotnode} resize MACHINE --memory 2560Mi"],
        "Let it go": [f"{scale} 0", *([] if autoscaled else [f"{hotnode} delete MACHINE"])],
        "Take everything down": [f"{sudo}make testbed-down{elsewhere}"],
    }
    lines = ["\n  ".join([f"{title}:", *step]) for title, step in steps.items() if step]
    return "\n".join([f"\nThe testbed is up. Its config and logs are in {directory}.\n", *lines])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m testbed", description=__doc__)
    add = parser.add_argument
    add("action", choices=("up", "down"))
    add("--control-plane", choices=("local", "kind"), default="local", help="default: local")
    add("--virtualization", choices=("kvm", "tcg"), help="default: kvm, if it works")
    add("--kubernetes", metavar="VERSION", help=f"such as {tools.KUBERNETES_VERSION}")
    add("--directory", type=Path, default=_DIRECTORY, help="for all state (default: %(default)s)")
    arguments = parser.parse_args()
    state = State(arguments.directory.resolve())
    try:
        if os.geteuid() != 0:
            raise SetupError("the testbed needs root, for namespaces and libvirt")
        commands.hide_from_path()
        if arguments.action == "up":
            up(state, arguments.control_plane, arguments.kubernetes, arguments.virtualization)
        elif state.remove():
            print("The testbed is down")
        else:
            print(f"There is no testbed in {state.directory}")
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
