"""What keeps plugged memory movable over a reboot, beside stand-ins. A journey runs it for real."""

import subprocess

import pytest

from cloudprovider.bootstrap.scripts import guest_file

POLICY = "sys/module/memory_hotplug/parameters/online_policy"
AUTOMATIC = "sys/devices/system/memory/auto_online_blocks"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("settings", "at_load"),
    [([POLICY, AUTOMATIC], ["auto-movable", "online"]), ([AUTOMATIC], ["online_movable"])],
    ids=["linux-5.15", "older"],
)
def test_the_policy_is_set_before_the_driver_loads(tmp_path, settings, at_load):
    for name in settings:
        write(tmp_path / name, "the distribution's own")
    write(tmp_path / "sbin/modprobe", f"#!/bin/sh\ncat {' '.join(settings)}; echo $@\n")
    command = guest_file("virtio-mem.conf").partition("install virtio_mem ")[2].replace(" /", " ./")
    said = subprocess.check_output(["sh", "-c", command], cwd=tmp_path, text=True)
    assert said.splitlines() == [*at_load, "--ignore-install virtio_mem"]


@pytest.mark.parametrize("module", ["virtio_mem.ko.xz", "virtio_blk.ko"])
@pytest.mark.parametrize(
    ("builder", "lister"), [("dracut", "lsinitrd"), ("update-initramfs", "lsinitramfs")]
)
def test_only_an_initramfs_with_the_driver_is_made_again(tmp_path, builder, lister, module):
    (tmp_path / "etc/hotnode").mkdir(parents=True)
    write(tmp_path / builder, "#!/bin/sh\necho rebuilt\n")
    write(tmp_path / lister, f"#!/bin/sh\necho kernel/drivers/virtio/{module}\n")
    for name in ("grep", "mkdir", "touch", "uname"):
        (tmp_path / name).symlink_to(f"/usr/bin/{name}")
    environment = {"PATH": str(tmp_path), "ROOT": str(tmp_path)}
    said = subprocess.check_output(["/bin/sh", "-c", guest_file("initramfs.sh")], env=environment)
    assert said == (b"rebuilt\n" if "mem" in module else b"")
    assert (tmp_path / "etc/hotnode/initramfs-done").exists()
