"""The images that users run: the one that hotnode builds for them, and one that they bring."""

import json
import subprocess
from contextlib import contextmanager, suppress

from testbed import tools
from tests.e2e.lab import POD_NETWORK, eventually
from tests.support import cloud_image, machine
from tests.support.cluster import find_tools
from tests.support.provider import HOTNODE

# The kernel brings memory online itself, and the initramfs has the driver that plugs it.
EAGER = """
sed -i '/^linux/s/$/ memhp_default_state=online/' /boot/grub/grub.cfg
echo MODULES=list > /etc/initramfs-tools/conf.d/small
printf '%s\\n' virtio_pci virtio_blk virtio_mem ext4 >> /etc/initramfs-tools/modules
update-initramfs -u
systemctl mask kubelet containerd
"""
BOOT_ID = "/proc/sys/kernel/random/boot_id"
RESIZE = {"maxCpu": 2, "maxMemory": "4Gi", "timeout": "10m"}


@contextmanager
def node_from(lab, image):
    group = lab.group(ssh=True, resize=RESIZE, machine={"image": lab.host.add_image(image)})
    with lab.serving({image.stem: group}) as provider:
        provider.client.increase(image.stem, 1)
        (node,) = provider.machines()

        def registered():
            assert not (failed := provider.machines("failed")), failed
            return lab.cluster.node(node)

        eventually(registered, f"{node} to join")
        lab.shell(node, POD_NETWORK)
        eventually(lambda: lab.is_ready(node) and node in provider.machines("running"), "Ready")
        yield node
        provider.cli("delete", node)


def grow(lab, node):
    before = lab.resources(node)
    lab.resize(node, cpu=2, memory="3Gi")
    assert lab.growth(node, before) == (1, 1024)


def when_it_answers(lab, name, script):
    def answer():
        with suppress(AssertionError, KeyError):
            return lab.shell(name, script)

    return eventually(answer, script)


def reboot(lab, name):
    old = lab.shell(name, f"cat {BOOT_ID}")
    lab.host.virsh("reboot", name)
    when_it_answers(lab, name, f"grep -v {old} {BOOT_ID}; systemctl is-active hotnode-resize")


def movable_mib(lab, node):
    pages = lab.shell(node, "awk '/^Node/ {z = $4} z == \"Movable\" && /present/' /proc/zoneinfo")
    return int(pages.split()[1]) // 256


def root_gib(lab, node):
    return int(lab.shell(node, "df --block-size=1G --output=size / | tail -1"))


def test_the_image_that_users_get_joins_and_grows(lab):
    image, script = lab.directory / "built.qcow2", lab.directory / "greet"
    script.write_text("#!/bin/sh\necho hello | jq -R .\n")
    script.chmod(0o755)
    version = tools.version_of(find_tools())
    command = [HOTNODE, "image", "build", f"--kubernetes={version}", f"--output={image}"]
    command += ["--package=jq", f"--file={script}:/usr/local/bin"]
    subprocess.run(machine.online(command), check=True)

    with node_from(lab, image) as node:
        assert lab.cluster.node(node)["status"]["nodeInfo"]["kubeletVersion"].startswith(
            f"v{version}"
        )
        answer = lab.host.virsh("qemu-agent-command", node, '{"execute": "guest-get-host-name"}')
        assert json.loads(answer)["return"]["host-name"] == node
        assert lab.shell(node, "greet") == '"hello"'
        assert lab.shell(node, "systemctl --failed --no-legend") == ""
        assert root_gib(lab, node) == 10
        grow(lab, node)


def test_a_generic_cloud_image_joins_and_grows(lab):
    image = cloud_image.build(lab.directory / "generic.qcow2", find_tools())
    with node_from(lab, image) as node:
        assert lab.shell(node, "cloud-init status --wait").endswith("status: done")
        assert lab.shell(node, "systemctl --failed --no-legend") == ""
        assert root_gib(lab, node) == 10
        grow(lab, node)
        assert movable_mib(lab, node) == 1024


def test_plugged_memory_stays_movable_where_the_image_brings_it_online_itself(lab):
    image = cloud_image.build(lab.directory / "eager.qcow2", find_tools(), EAGER)
    (lab.directory / "user-data").write_text("#cloud-config\nruncmd: [hostname]\n")
    group = lab.group(
        memory="1Gi",
        resize=RESIZE,
        bootstrap={"userData": lab.directory / "user-data", "sshKeys": [lab.public_key()]},
        machine={"image": lab.host.add_image(image)},
    )
    with lab.serving({"eager": group}, kubernetes=False) as provider:
        name = provider.add("eager")[0]["name"]
        when_it_answers(lab, name, "ls /etc/hotnode/initramfs-done")
        lab.resize(name, cpu=1, memory="2Gi")

        reboot(lab, name)

        assert "memhp_default_state=online" in lab.shell(name, "cat /proc/cmdline").split()
        assert movable_mib(lab, name) == 1024
        lab.resize(name, cpu=1, memory="1Gi")
        eventually(lambda: movable_mib(lab, name) == 0, "the memory to go back")
