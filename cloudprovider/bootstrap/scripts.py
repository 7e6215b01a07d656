"""Shell scripts that cloud-init runs in the guest, once, before the machine joins."""

import posixpath
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from cloudprovider.bootstrap.joining import JOIN_SCRIPT
from cloudprovider.fleet.k8s.resources import page_size
from cloudprovider.fleet.settings.resize import ResizePolicy
from cloudprovider.sdk import KiB

NODE_NAME_FILE = "/etc/hotnode/node-name"
PROVIDER_ID_FILE = "/etc/hotnode/provider-id"
_UNITS = "/etc/systemd/system"


@cache
def guest_file(name: str) -> str:
    return (files("cloudprovider.bootstrap") / "guest" / name).read_text(encoding="utf-8")


def hook_installer(policy: ResizePolicy) -> str:
    contents = {
        "/etc/hotnode/resize.sh": guest_file("resize.sh"),
        "/etc/hotnode/resize.env": (
            f"RESTART_KUBELET={str(policy.restart_kubelet).lower()}\n"
            f"RESET_MANAGER_STATE={str(policy.reset_manager_state).lower()}\n"
        ),
        "/etc/udev/rules.d/80-hotnode.rules": guest_file("80-hotnode.rules"),
        f"{_UNITS}/hotnode-resize.service": guest_file("hotnode-resize.service"),
        f"{_UNITS}/kubelet.service.d/90-hotnode.conf": guest_file("kubelet-drop-in.conf"),
        "/etc/modprobe.d/hotnode-memory.conf": guest_file("virtio-mem.conf"),
        "/etc/hotnode/initramfs.sh": guest_file("initramfs.sh"),
        f"{_UNITS}/hotnode-initramfs.service": guest_file("hotnode-initramfs.service"),
    }
    return (
        _writing(contents)
        + "udevadm control --reload\n"
        + "systemctl enable --quiet --no-reload --now hotnode-resize.service hotnode-initramfs\n"
    )


def wake_hook_installer() -> str:
    contents = {
        "/etc/hotnode/wake.sh": guest_file("wake.sh"),
        f"{_UNITS}/hotnode-wake.service": guest_file("hotnode-wake.service"),
    }
    return _writing(contents) + "systemctl enable --quiet --no-reload --now hotnode-wake.service\n"


def huge_page_allocator(amounts: Mapping[str, int]) -> str:
    """systemd repeats this early in each boot, before kubelet counts the pages."""
    path, lines = "/etc/tmpfiles.d/hotnode-huge-pages.conf", ""
    for size, amount in sorted(((page_size(k), v) for k, v in amounts.items()), reverse=True):
        pool = f"/sys/kernel/mm/hugepages/hugepages-{size // KiB}kB/nr_hugepages"
        lines += f"w {pool} - - - - {amount // size}\n"
    return _writing({path: lines}) + f"systemd-tmpfiles --create {path}\n"


def joiner(join_files: Mapping[str, str]) -> str:
    contents = {path: text.removesuffix("\n") + "\n" for path, text in join_files.items()}
    return _writing(contents, secret=True) + f"exec sh {JOIN_SCRIPT}\n"


def _writing(contents: dict[str, str], *, secret: bool = False) -> str:
    """The start of a script that writes these files."""
    directories = sorted({posixpath.dirname(path) for path in contents})
    files = "".join(f"cat > {path} <<'EOF'\n{text}EOF\n" for path, text in contents.items())
    files = f"(\numask 077\n{files})\n" if secret else files
    return f"#!/bin/sh\nset -e\nmkdir -p {' '.join(directories)}\n{files}"


def identity_recorder(identity_script: str) -> str:
    """Keeps the names that the backend picked where even the user's boothooks can read them."""
    return (
        f"#cloud-boothook\n#!/bin/sh\nset -e\n{identity_script}\nmkdir -p /etc/hotnode\n"
        f'echo "$NODE_NAME" > {NODE_NAME_FILE}\n'
        f'echo "$PROVIDER_ID" > {PROVIDER_ID_FILE}\n'
    )
