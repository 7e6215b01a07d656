"""The built image on its own, with no emulation: as its user, on a read-only root, over SSH."""

import json
import shlex
from types import SimpleNamespace

from testbed.processes import run
from tests.e2e.chart import container, surroundings
from tests.support import tiny_guest
from tests.support.libvirt_hosts import ROOMY, running_bridge, running_host, short_directory
from tests.support.provider import Provider, hotnode

# The provider's directory has its config, and appears at the same path.
ENTER = """#!/bin/sh
exec unshare --mount sh -ec '
mount --bind -o ro {root} {root}
mount --rbind /dev {root}/dev
mount -t proc proc {root}/proc
mount --bind -o ro {work} {root}{work}
exec chroot --userspec={user} {root} env -i {command} "$@"' sh "$@"
"""


def unpack(archive, directory, work, secret):
    """Return a script that runs the image's entrypoint, with the Secret where the chart has it."""
    root = directory / "root"
    (root / work.relative_to("/")).mkdir(parents=True)
    run(["tar", "-xf", archive, "-C", directory])
    (manifest,) = json.loads((directory / "manifest.json").read_text())
    for layer in manifest["Layers"]:
        run(["tar", "-xf", directory / layer, "-C", root, "--numeric-owner"])
    (root / "etc/hotnode/libvirt-ssh").mkdir(parents=True)
    (root / "etc/hotnode/libvirt-ssh/key").write_text(secret["key"])
    (root / "etc/ssh/ssh_known_hosts").write_text(secret["known_hosts"])
    image = json.loads((directory / manifest["Config"]).read_text())["config"]
    assert image["User"] == "10001:10001"
    command = shlex.join(image["Env"] + image["Entrypoint"])
    script = directory / "enter"
    script.write_text(ENTER.format(root=root, work=work, user=image["User"], command=command))
    script.chmod(0o755)
    return script


def test_it_checks_a_host_and_launches_and_deletes_a_machine():
    with short_directory() as directory, running_bridge() as lan, running_host() as host:
        archive, work = directory / "hotnode.tar", directory / "work"
        container.build(archive)
        site = SimpleNamespace(directory=directory, lan=lan, host=host)
        with surroundings.ssh_host(site) as (uri, secret):
            program = unpack(archive, directory, work, secret)
            kvm = {"type": "libvirt", "hosts": [{"uri": uri}], "virtualization": "tcg"}
            tiny = {"cpu": 1, "memory": "512Mi", "disk": "10Gi", "machine": tiny_guest.SETTINGS}
            config = {
                "stateDir": None,
                "backends": {"kvm": kvm | ROOMY | {"bridge": lan.name}},
                "groups": {"workers": {"backend": "kvm", "maxSize": 1, **tiny}},
            }
            with Provider(work, config, program=program) as provider:
                checked = hotnode("check", "--config", provider.config_file, program=program)
                assert checked.returncode == 0, checked.stdout + checked.stderr
                (machine,) = provider.add("workers")
                tiny_guest.report(host, machine["name"])
                provider.cli("delete", machine["name"], "--force")
                assert not host.domains()
