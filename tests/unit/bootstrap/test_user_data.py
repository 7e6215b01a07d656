import base64
import email
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from cloudprovider.bootstrap import Join, render_user_data
from cloudprovider.fleet.k8s.names import BALLOON_TAINT
from cloudprovider.fleet.settings.groups import Group, GroupSettings
from cloudprovider.sdk import GiB, GroupSpec, MiB, Settings
from tests.support.cluster import find_tools
from tests.support.user_data import CA, PICKS_NAMES, SHAPE, TOKEN

KUBEADM = {"type": "kubeadm", "apiServer": "api.lab:6443"}
GROWS = {"maxCpu": 8}
JOIN = "/etc/hotnode/join/"


def render(own=None, shape=SHAPE, name="workers-1", for_standby=False, **keys):
    if own is not None:
        keys["bootstrap"] = {"userData": "file", **keys.get("bootstrap", {})}
    settings = GroupSettings.model_validate({"backend": "kvm", "maxSize": 1, **keys})
    group = Group("workers", settings, GroupSpec(name="workers", machine=Settings()), own)
    group = replace(group, for_standby=for_standby)
    identity = {"cluster": "no", "name": name, "provider_id": f"hotnode://no/{name}"}
    return render_user_data(group, shape, **identity, join=Join(TOKEN, CA))


def files(user_data):
    return {file["path"]: file["content"] for file in yaml.safe_load(user_data)["write_files"]}


def flags(**keys):
    config = json.loads(files(render(bootstrap=KUBEADM, **keys))[JOIN + "v1beta3.json"])
    return config["nodeRegistration"]["kubeletExtraArgs"]


def parts(user_data):
    leaves = (p for p in email.message_from_string(user_data).walk() if not p.is_multipart())
    return {part.get_filename(): part.get_payload(decode=True).decode() for part in leaves}


def shell(script, **options):
    return subprocess.check_output(["sh", "-c", script], text=True, **options)


@pytest.mark.parametrize(
    ("keys", "is_given"),
    [({}, True), ({"resize": {"mode": "restart", "types": ["large"]}}, False)],
)
def test_kubelet_is_not_given_a_type_that_can_change(keys, is_given):
    shape = replace(SHAPE, labels={"node.kubernetes.io/instance-type": "small"})
    assert ("instance-type=small" in flags(shape=shape, **keys)["node-labels"]) == is_given


@pytest.mark.parametrize("for_standby", [False, True])
def test_only_a_standby_machine_is_made_ready_for_a_wake(for_standby):
    built_in = files(render(bootstrap=KUBEADM, for_standby=for_standby))
    own = parts(render("#!/bin/sh\n", resize=GROWS, for_standby=for_standby))
    assert ("/etc/hotnode/install-wake-hook.sh" in built_in) == for_standby
    assert ("00-hotnode-wake" in own) == for_standby
    assert ("node-status-update-frequency" in flags(for_standby=for_standby)) == for_standby


def test_kubelet_is_given_everything_that_the_template_counts_on():
    assert flags(
        labels={"pool": "a"},
        taints=[
            {"key": "dedicated", "value": "batch", "effect": "NoSchedule"},
            {"key": "new", "effect": "NoExecute"},
        ],
        kubelet={
            "maxPods": 30,
            "systemReserved": {"memory": "1Gi", "cpu": "1"},
            "evictionHard": {"memory.available": "200Mi"},
            "cpuManagerPolicy": "static",
            "memoryManagerPolicy": "Static",
            "topologyManagerPolicy": "restricted",
            "maxAllowableNumaNodes": 16,
        },
    ) == {
        "provider-id": "@PROVIDER_ID@",
        "node-labels": "hotnode/group=workers,pool=a",
        "register-with-taints": "dedicated=batch:NoSchedule,new:NoExecute",
        "max-pods": "30",
        "pods-per-core": "0",
        "system-reserved": "cpu=1,memory=1Gi",
        "kube-reserved": "",
        "reserved-cpus": "",
        "reserved-memory": f"0:memory={GiB + 200 * MiB}",
        "eviction-hard": "imagefs.available<15%,imagefs.inodesFree<5%,memory.available<200Mi,"
        "nodefs.available<10%,nodefs.inodesFree<5%",
        "cpu-manager-policy": "static",
        "memory-manager-policy": "Static",
        "topology-manager-policy": "restricted",
        "topology-manager-scope": "container",
        "topology-manager-policy-options": "max-allowable-numa-nodes=16",
    }


def test_a_balloon_node_registers_tainted_and_gets_no_hook():
    keys = {"cpu": 1, "memory": "2Gi", "kubelet": {"systemReserved": {"memory": "512Mi"}}}
    keys["resize"] = GROWS | {"mode": "balloon"}
    assert flags(**keys)["register-with-taints"] == f"{BALLOON_TAINT}:NoSchedule"
    assert "hotnode-resize" not in render(bootstrap=KUBEADM, **keys)


@pytest.mark.parametrize(
    ("key", "allowed"),
    [
        ("example.com/pool", True),
        ("kubernetes.io", True),
        ("notkubernetes.io/pool", True),
        ("node.kubernetes.io/instance-type", True),
        ("a.kubelet.kubernetes.io/pool", True),
        ("topology.kubernetes.io/zone", True),
        ("node-role.kubernetes.io/worker", False),
        ("node-restriction.kubernetes.io/pool", False),
        ("kubernetes.io/role", False),
        ("topology.k8s.io/rack", False),
    ],
)
def test_kubelet_gets_only_the_labels_that_it_may_set(key, allowed):
    assert (f"{key}=x" in flags(labels={key: "x"})["node-labels"].split(",")) == allowed


def test_the_token_is_only_in_the_discovery_file():
    user_data = render(bootstrap=KUBEADM)
    discovery = json.loads(files(user_data)[JOIN + "discovery.conf"])
    cluster = discovery["clusters"][0]["cluster"]
    assert discovery["users"][0]["user"] == {"token": TOKEN}
    assert cluster["server"] == "https://api.lab:6443"
    assert base64.b64decode(cluster["certificate-authority-data"]).decode() == CA
    assert user_data.count(TOKEN) == 1
    assert TOKEN not in repr(Join(TOKEN, CA))


def test_user_data_repeats_exactly_and_fits_in_ec2():
    keys = {
        "bootstrap": KUBEADM | {"sshKeys": ["ssh-rsa " + "A" * 720] * 2},
        "resize": GROWS,
        "labels": {f"example.com/label-{n}": "value" for n in range(20)},
    }
    assert render(**keys) == render(**keys)
    assert len(render(**keys).encode()) < 16_000
    assert render("#!/bin/sh\n", resize=GROWS) == render("#!/bin/sh\n", resize=GROWS)


def test_a_group_with_no_bootstrap_only_names_its_machines():
    assert render(name="123") == "#cloud-config\nhostname: '123'\n"


def test_only_a_hot_plug_group_gets_the_hook():
    restarts = {"mode": "restart", "types": ["m5.large"]}
    for own, keys in [(None, {}), (None, {"bootstrap": KUBEADM}), ("#!/bin/sh\n", {})]:
        assert "hotnode-resize.service" in render(own, resize=GROWS, **keys)
        assert "hotnode-resize.service" not in render(own, resize=restarts, **keys)
        assert "hotnode-resize.service" not in render(own, **keys)


def join(directory, version, shape=SHAPE, failures=0):
    """Run the join script beside a kubeadm that prints its token, and fails at first."""
    for path, content in files(render(bootstrap=KUBEADM, shape=shape)).items():
        (directory / Path(path).name).write_text(content.replace(JOIN, f"{directory}/"))
    stand_ins = {
        "kubeadm": f"[ $1 = version ] && echo {version} && exit\n"
        f"echo $1 >> calls; echo bad token {TOKEN} >&2; [ $(grep -c join calls) -gt {failures} ]",
        "systemctl": "",
        "sleep": "",
    }
    for name, script in stand_ins.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    return shell("PATH=$PWD:$PATH sh join.sh 2>&1", cwd=directory)


@pytest.mark.parametrize(
    ("version", "api"),
    [
        ("v1.28.1", "v1beta3"),
        ("v1.30.9", "v1beta3"),
        ("v1.31.0", "v1beta4"),
        ("v1.36.2", "v1beta4"),
    ],
)
def test_the_join_uses_the_config_version_of_the_images_kubeadm(tmp_path, version, api):
    join(tmp_path, version)
    config = tmp_path / "config.json"
    assert json.loads(config.read_text())["apiVersion"] == f"kubeadm.k8s.io/{api}"
    assert "hotnode://no/workers-1" in config.read_text()


@pytest.mark.parametrize("version", ["v1.30.0", "v1.34.0"])
def test_real_kubeadm_accepts_both_config_versions(tmp_path, version):
    join(tmp_path, version)
    (tmp_path / "discovery.conf").touch()
    command = [find_tools()["kubeadm"], "config", "migrate", "--old-config=config.json"]
    migrated = yaml.safe_load(subprocess.check_output(command, cwd=tmp_path))["nodeRegistration"]
    assert migrated["name"] == "workers-1"
    assert {"name": "max-pods", "value": "110"} in migrated["kubeletExtraArgs"]


def test_a_kubeadm_that_asks_for_crictl_joins_without_it(tmp_path):
    join(tmp_path, "v1.30.3")
    node = json.loads((tmp_path / "config.json").read_text())["nodeRegistration"]
    assert node["ignorePreflightErrors"] == ["FileExisting-crictl"]


def test_a_failed_join_is_reset_and_retried_without_showing_the_token(tmp_path):
    output = join(tmp_path, "v1.34.3", failures=2)
    assert (tmp_path / "calls").read_text().split() == ["join", "reset", "join", "reset", "join"]
    assert output.count("bad token [token]") == 3
    assert TOKEN not in output
    assert not (tmp_path / "discovery.conf").exists()


def test_a_backend_that_picks_names_has_them_filled_in_at_boot(tmp_path):
    join(tmp_path, "v1.30.0", PICKS_NAMES)
    node = json.loads((tmp_path / "config.json").read_text())["nodeRegistration"]
    assert node["name"] == "i-0abc"
    assert node["kubeletExtraArgs"]["provider-id"] == "aws:///zone-a/i-0abc"
    assert "workers-1" not in render(bootstrap=KUBEADM, shape=PICKS_NAMES)


def test_shell_variables_and_jinja_are_left_alone():
    own = "## template: jinja\n#!/bin/sh\necho $HOME ${name:-x} $$ {{ v1.region }} {% raw %}\n"
    assert render(own) == own
