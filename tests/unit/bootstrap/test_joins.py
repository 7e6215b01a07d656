"""The joins of k3s and RKE2, and a site's additions. The programs themselves are stand-ins."""

import hashlib
import json
import ssl
import subprocess
from pathlib import Path

import pytest
import yaml

from cloudprovider import config
from tests.support.user_data import CA, EC2, SHAPE, TOKEN, boot, load

K3S = {"type": "k3s", "apiServer": "k3s.lab:6443"}
RKE2 = {"type": "rke2", "apiServer": "rke2.lab:9345"}
INSTALLER = 'show install $(env | grep ^INSTALL_ | sort) "$@"'
PROGRAMS = {
    "systemctl": 'show "$*"',
    "sleep": "",
    # The first download fails.
    "curl": f"[ -e tried ] || {{ touch tried; exit 6; }}; show $6; echo '{INSTALLER}' > $5",
}


def agent_config(booted, program):
    file = booted.root / f"etc/rancher/{program}/config.yaml.d/90-hotnode.yaml"
    assert file.stat().st_mode & 0o777 == 0o600
    return yaml.safe_load(file.read_text())


@pytest.mark.parametrize("site", [None, "#cloud-config\nruncmd: ['true']\n"])
@pytest.mark.parametrize("bootstrap", [K3S, RKE2], ids=["k3s", "rke2"])
@pytest.mark.parametrize(
    ("shape", "name", "provider_id"),
    [(SHAPE, "123-a", "hotnode://no/123-a"), (EC2, "i-0abc", "aws:///zone-a/i-0abc")],
    ids=["libvirt", "ec2"],
)
def test_an_agent_is_configured_and_started(tmp_path, site, bootstrap, shape, name, provider_id):
    keys = {"labels": {"a": "b"}, "taints": [{"key": "t", "value": "v", "effect": "NoSchedule"}]}
    booted = boot(tmp_path, site, shape, bootstrap=bootstrap, **keys).run(**PROGRAMS)
    found = agent_config(booted, program := bootstrap["type"])
    assert found.pop("kubelet-arg+")[:2] == [f"provider-id={provider_id}", "max-pods=110"]
    assert found == {
        "server": f"https://{bootstrap['apiServer']}",
        "token": f"K10{hashlib.sha256(CA.encode()).hexdigest()}::{TOKEN}",
        "node-name": name,
        "node-label+": ["a=b", "hotnode/group=123"],
        "node-taint+": ["t=v:NoSchedule"],
    }
    unit = f"{program}-agent.service"
    assert booted.shown == [f"enable --quiet {unit}", f"restart --no-block {unit}"]


@pytest.mark.parametrize(
    ("bootstrap", "calls"),
    [
        (
            K3S | {"version": "v1.34.3+k3s1"},
            "https://get.k3s.io install INSTALL_K3S_SKIP_START=true "
            "INSTALL_K3S_VERSION=v1.34.3+k3s1 agent",
        ),
        (
            RKE2 | {"version": "v1.34.3+rke2r1"},
            "https://get.rke2.io install INSTALL_RKE2_TYPE=agent "
            "INSTALL_RKE2_VERSION=v1.34.3+rke2r1",
        ),
    ],
)
def test_a_version_is_installed_first(tmp_path, bootstrap, calls):
    assert boot(tmp_path, bootstrap=bootstrap).run(**PROGRAMS).shown[:-2] == calls.split()


def test_an_image_without_the_agent_says_so_on_the_console(tmp_path, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        boot(tmp_path, bootstrap=K3S).run(systemctl="exit 1")
    assert "hotnode: k3s-agent.service is not installed" in capfd.readouterr().out


@pytest.mark.parametrize("chain", [("server", "middle", "root"), ("middle", "root", "older")])
def test_a_chain_of_cas_is_known_by_its_root(tmp_path, chain):
    for name, issuer in (("older", ""), ("root", ""), ("middle", "root"), ("server", "middle")):
        command = "openssl req -x509 -newkey ed25519 -nodes"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}"
        command += f" -CA {issuer} -CAkey {issuer}.key" if issuer else ""
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    bundle = "".join((tmp_path / name).read_text() for name in chain)
    root = hashlib.sha256(ssl.PEM_cert_to_DER_cert((tmp_path / "root").read_text())).hexdigest()
    booted = boot(tmp_path, bootstrap=K3S, ca=bundle).run(**PROGRAMS)
    assert agent_config(booted, "k3s")["token"] == f"K10{root}::{TOKEN}"


SITE = """\
#cloud-config
packages: [nfs-common]
ssh_authorized_keys: [site]
write_files: [{path: /site, content: "${hotnode.name}"}]
runcmd: [show site, exit 0]
"""


def test_a_sites_cloud_config_comes_before_the_join_and_displaces_none_of_it(tmp_path):
    bootstrap = {"type": "kubeadm", "apiServer": "api.lab:6443", "sshKeys": ["ssh-ed25519 A"]}
    kubeadm = "[ $1 = version ] && echo v1.34.3 || show kubeadm $1"
    booted = boot(tmp_path, SITE, bootstrap=bootstrap).run(kubeadm=kubeadm, systemctl="")
    assert booted.shown == ["site", "kubeadm", "join"]
    assert booted.config["packages"] == ["nfs-common"]
    assert booted.config["ssh_authorized_keys"] == ["site", "ssh-ed25519 A"]
    assert booted.files == {"/site": "123-a"}
    joined = booted.root / "etc/hotnode/join/config.json"
    assert json.loads(joined.read_text())["nodeRegistration"]["name"] == "123-a"
    assert joined.with_name("identity.sh").stat().st_mode & 0o777 == 0o600


def test_the_sites_file_and_the_version_outdate_machines(tmp_path):
    variants = [
        (None, K3S),
        (SITE, K3S),
        (SITE + "a: b", K3S),
        (None, K3S | {"version": "v1.34.3+k3s1"}),
    ]
    groups = [load(tmp_path, site, bootstrap=keys).groups["123"] for site, keys in variants]
    assert len({group.launch_digest for group in groups}) == len(variants)


def test_the_k3s_example(tmp_path):
    loaded = config.load(Path(__file__).parents[3] / "examples/k3s/hotnode.yaml")
    (group,) = loaded.groups.values()
    assert (group.distribution, loaded.doubts) == ("k3s", ())
    assert [file.name for file in loaded.files] == ["site.yaml"]
    assert boot(tmp_path, group.user_data_template, bootstrap=K3S).config["packages"]
