"""What to do about a trial that failed."""

import re

from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import FailureCode
from cloudprovider.preflight.trial_config import TRIAL_TAINT

FOR_FAILURE = {
    FailureCode.NO_CAPACITY: "make room on this host, or lower the group's size",
    FailureCode.MISCONFIGURED: (
        "correct that on the host or in the config; if rights are granted by cluster name, "
        "grant them for CLUSTER-trial-* too"
    ),
    FailureCode.UNREACHABLE: "look for the same error in the host's own logs",
    FailureCode.LOST: "find in the host's logs what removed the machine",
}
FOR_STOPPED = "find in the host's logs why it stopped"
FOR_NOT_READY = (
    "see `kubectl describe node`: the network add-on must be installed, and must tolerate the "
    f"taint {TRIAL_TAINT}"
)
FOR_TAINTS = "pass ${hotnode.kubeletArgs} to kubelet, or ${hotnode.taints} as its taints"
FOR_PROVIDER_ID = "pass ${hotnode.kubeletArgs} to kubelet, or ${hotnode.providerID} as its ID"
FOR_DELETE = "correct that, and run this command again: it clears what is left"

# What firmware and kernels print when they have given up, so that waiting is useless.
_DEAD_ENDS = {
    r"No bootable (device|option)": "use an image with a boot loader, and the right firmware",
    r"Kernel panic - not syncing": "use an image whose kernel finds its root on a virtio disk",
}
_SIGNS = {
    r"kubeadm: (command )?not found": "put kubeadm, kubelet and a container runtime in the image",
    r"hotnode: attempt \d+ to join failed": (
        "correct what kubeadm says on the console; the machine must reach bootstrap.apiServer"
    ),
    r"hotnode: attempt \d+ to install": (
        "let the machine reach the installer and GitHub, or put the agent in the image"
    ),
    r"hotnode: \S+-agent.service is not installed": (
        "set bootstrap.version, or put the agent in the image"
    ),
    r"(?i)cloud-init": "see on the console how far the user-data got, or raise joinTimeout",
    r"login:": "the image needs cloud-init, with this backend's data source (NoCloud on libvirt)",
    r"\S": "see on the console where the boot stops, or raise joinTimeout",
}


def for_dead_end(console: str) -> str | None:
    return _first_match(_DEAD_ENDS, console)


def for_no_join(group: Group, console: str) -> str:
    if group.settings.bootstrap is None:
        return "give the group a bootstrap section, unless its image joins by itself"
    return _first_match(_DEAD_ENDS | _SIGNS, console) or (
        "the console shows nothing: check that the image boots, and logs to its serial port"
    )


def for_resize(group: Group) -> str:
    needs = f"the guest needs {group.settings.mode.guest_needs}"
    return f"act on the cause; {needs}, and a slow guest a longer resize.timeout"


def _first_match(fixes: dict[str, str], console: str) -> str | None:
    return next((fix for sign, fix in fixes.items() if re.search(sign, console)), None)
