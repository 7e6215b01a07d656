"""What `describe`, `status` and `check` say of places and addresses."""

import json
import re

from tests.support.provider import Provider, hotnode
from tests.support.sim import WORKERS, Sim

HOSTS = {"hosts": [{"name": "a", "zone": "x"}, {"name": "b", "zone": "y"}]}


def test_describe_and_status_show_a_machine_with_its_address(tmp_path):
    sim = Sim(tmp_path / "sim")
    config = sim.config(backend=HOSTS, machine={"addresses": {"range": "fd00::1-fd00::9"}})
    with Provider(tmp_path, config) as provider:
        name = provider.add("workers")[0]["name"]
        sim.faults({"effect": "noCapacity", "operation": "resize"})
        provider.cli("resize", name, "--cpu", 4, check=False)
        text = provider.cli("describe", name).stdout
        for line in ("Addresses: +fd00::1", "Age: +\\d+s", "Largest: +8 CPU, 16Gi", "Node: +none"):
            assert re.search(f"^{line}", text, re.M), text
        problems, history = text.partition("Problems:")[2].split("History:")
        assert "simulated noCapacity" in problems
        assert re.findall(r"Z  (pending|creating|running)$", history, re.M)[:3] == [
            "pending",
            "creating",
            "running",
        ]
        described = json.loads(provider.cli("describe", name, "-o", "json").stdout)
        assert described["machine"] == provider.machines()[name]
        assert re.search(r"ADDRESS\s.*fd00::1.*ZONE", provider.cli("status").stdout, re.S)
        assert "no machine 'nosuch'" in provider.cli("describe", "nosuch", check=False).stderr


def check(tmp_path, **groups):
    groups = {name: WORKERS | keys for name, keys in groups.items()}
    provider = Provider(tmp_path, Sim(tmp_path / "sim").config(groups, HOSTS))
    return hotnode("check", "--config", provider.config_file)


def test_check_warns_of_a_group_that_spans_zones(tmp_path):
    done = check(tmp_path, wide={})
    assert "group wide spans the zones x, y" in done.stdout
    assert (done.returncode, "--balanc" in done.stdout) == (0, False)


def test_check_prints_the_flags_for_a_group_in_each_zone(tmp_path):
    said = check(tmp_path, x={"hosts": ["a"], "hostLabel": True}, y={"hosts": ["b"]}).stdout
    assert "spans" not in said
    assert re.findall(r"--balanc\S+", said) == [
        "--balance-similar-node-groups",
        "--balancing-ignore-label=hotnode/group",
        "--balancing-ignore-label=hotnode/host",
    ]


def test_check_refuses_a_host_that_does_not_exist(tmp_path):
    done = check(tmp_path, workers={"hosts": ["a", "kvm9"]})
    assert (done.returncode, "no such host, kvm9\n  fix: use a, b" in done.stdout) == (1, True)
