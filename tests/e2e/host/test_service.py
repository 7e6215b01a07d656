"""The wheel, under the shipped systemd unit, on the host itself."""

import subprocess
import sys

import pytest
import yaml

from tests.support import machine
from tests.support.deployment import DEPLOY
from tests.support.provider import hotnode
from tests.support.stock_host import PATIENCE, config_for
from tests.support.stock_image import ADDRESS, OPERATOR
from tests.support.waiting import until
from tests.support.wheel import ROOT, build_wheel, uv

# docs/deploying.md, but with no network: Debian's libvirt binding, and packages fetched outside.
INSTALL = """
python3 -m venv --without-pip --system-site-packages /opt/hotnode
tar -x -C /opt/hotnode/lib/python3.*/site-packages
sed '1s|.*|#!/opt/hotnode/bin/python|' /opt/hotnode/lib/*/site-packages/bin/hotnode |
    install /dev/stdin /opt/hotnode/bin/hotnode
useradd --system --home-dir /var/lib/hotnode --shell /usr/sbin/nologin hotnode
install -d -m 750 -g hotnode /etc/hotnode
"""


@pytest.fixture(scope="session")
def installed(stock, tmp_path_factory):
    machine.require("tar")
    directory = tmp_path_factory.mktemp("service")
    version = stock.shell("python3 -V").split()[1]
    options = ["--python", sys.executable, "--python-version", version, "--compile-bytecode"]
    options += ["--target", directory / "packages", "-c", ROOT / "requirements.lock"]
    uv("pip", "install", *options, build_wheel(directory))
    packages = subprocess.check_output(["tar", "-c", "-C", directory / "packages", "."])
    stock.shell(INSTALL, packages)
    stock.write("/etc/systemd/system/hotnode.service", (DEPLOY / "hotnode.service").read_bytes())
    for name, file in (("key", stock.key), ("known_hosts", stock.known_hosts)):
        stock.shell(f"install -m 640 -g hotnode /dev/stdin /etc/hotnode/{name}", file.read_bytes())
    stock.shell("install -D -m 644 /etc/hotnode/known_hosts /etc/ssh/ssh_known_hosts")


@pytest.mark.parametrize(
    "uri",
    ["qemu:///system", f"qemu+ssh://{OPERATOR}@{ADDRESS}/system?no_tty=1&keyfile=/etc/hotnode/key"],
    ids=["local", "ssh"],
)
def test_the_unit_makes_and_deletes_a_machine_as_its_own_user(host, installed, uri):
    config = config_for(uri, kernel=None, initrd=None, cmdline=None) | {
        "apiVersion": "hotnode/v1",
        "cluster": "lab",
        "stateDir": "/var/lib/hotnode",
        "listen": f"{ADDRESS}:8086",
        "insecure": True,
    }
    host.write("/etc/hotnode/hotnode.yaml", yaml.safe_dump(config).encode())
    groups = "libvirt" if uri == "qemu:///system" else "''"
    host.shell(f"usermod -G {groups} hotnode; systemctl start hotnode")
    try:
        until(is_serving, "the service", timeout=PATIENCE, interval=2)
        pid = "$(systemctl show --value --property MainPID hotnode)"
        assert host.shell(f"ps -o user= -p {pid}") == "hotnode\n"
        name = admin("add", "workers", 1, "--wait").strip()
        assert host.domains() == [name]
        admin("delete", name, "--force")
    finally:
        print(host.shell("systemctl stop hotnode; journalctl -u hotnode -n 50"))
    assert host.shell("systemctl show --value -p Result -p NRestarts hotnode") == "success\n0\n"


def admin(*arguments):
    result = hotnode(*arguments, "--address", f"{ADDRESS}:8086")
    assert result.returncode == 0, result.stderr
    return result.stdout


def is_serving():
    result = hotnode("status", "-o", "json", "--address", f"{ADDRESS}:8086")
    return result.returncode == 0 and '"answering": true' in result.stdout
