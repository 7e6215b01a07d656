import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from testbed.certs import Authority
from tests.support.machine import free_port
from tests.support.provider import Provider, hotnode, hotnode_in_process
from tests.support.waiting import until


def assert_one_line(result, message):
    assert result.returncode != 0
    assert result.stderr.splitlines()[-1].startswith("error: ")
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_a_machines_whole_life(provider, sim):
    name = provider.cli("add", "workers", "1", "--wait").stdout.strip()
    provider_id = f"hotnode://test/{name}"
    resized = provider.cli("resize", provider_id, "--cpu", "3", "--memory", "4608Mi")
    assert resized.stdout == f"{name} now has 3 CPU, 4608Mi\n"
    row = next(line for line in provider.cli("status").stdout.splitlines() if line.startswith(name))
    assert row.split()[:3] == [name, "running", "sim"]

    status = json.loads(provider.cli("status", "-o", "json").stdout)
    initial, grown = {"cpu": 2, "memory": "4Gi"}, {"cpu": 3, "memory": "4608Mi"}
    # Programs rely on these keys: add to them, and never change one.
    expected = {
        "groups": {
            "name": "workers",
            "backend": "sim",
            "minSize": 0,
            "maxSize": 10,
            "size": 1,
            "resized": 1,
            "machineSize": initial,
            "template": "estimated",
            "error": "",
        },
        "machines": {
            "name": name,
            "providerId": provider_id,
            "group": "workers",
            "nodeGroup": "workers.resized",
            "backend": "sim",
            "host": "sim",
            "node": "",
            "state": "running",
            "initial": initial,
            "wanted": grown,
            "actual": grown,
            "type": "",
            "outdated": False,
            "resize": {"id": 2, "state": "done", "step": "", "error": ""},
            "lastError": "",
        },
        "hosts": {
            "backend": "sim",
            "name": "sim",
            "answering": True,
            "error": "",
            "free": {"cpu": 99_997, "memory": f"{2**30 - 4608}Mi"},
            "machines": 1,
        },
    }
    for section, keys in expected.items():
        assert {key: status[section][0][key] for key in keys} == keys
    assert [status[key] for key in ("apiVersion", "cluster", "failures", "warnings")] == [
        "hotnode/v1",
        "test",
        [],
        [],
    ]

    template = provider.cli("template", "workers").stdout
    assert template.startswith("# estimated")
    assert yaml.safe_load(template)["status"]["capacity"]["cpu"] == "2"

    assert provider.cli("delete", name, "--force").stdout == f"{name} deleted\n"
    assert not sim.machines()


def test_refusals_and_failures_are_one_line(provider, sim):
    name = provider.add("workers")[0]["name"]
    sim.faults(
        {"effect": "noCapacity", "operation": "resize"},
        {"effect": "misconfigured", "operation": "create"},
    )
    for arguments, message in [
        (("resize", name, "--cpu", "3"), f"resizing {name} failed: simulated noCapacity"),
        (("resize", name, "--memory", "8GB"), "write 8Gi"),
        (("resize", "[bold]x", "--cpu", "3"), "there is no machine '[bold]x'"),
        (("resize", name, "--cpu", "+1"), "give the new size itself"),
        (("delete", name), "use --force"),
        (("add", "wrkers", "1"), "there is no group 'wrkers'; try workers"),
        (("add", "workers", "1", "--wait"), "(failed): simulated misconfigured"),
    ]:
        assert_one_line(provider.cli(*arguments, check=False), message)


def test_a_wait_says_so_when_its_machine_is_deleted_meanwhile(provider, sim):
    sim.faults({"effect": "hang", "operation": "create", "when": "midway"})
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(provider.cli, "add", "workers", "1", "--wait", check=False)
        try:
            (name,) = until(sim.machines)
            provider.cli("delete", name, "--force", "--no-wait")
            assert_one_line(waiting.result(timeout=90), f"{name} is deleting")
        finally:
            sim.faults()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("status", "--address", f"127.0.0.1:{free_port()}"), "nothing listens on"),
        (("status", "--address", "http://127.0.0.1:1"), "is not HOST:PORT"),
        (("status", "--cert", "x"), "needs all of --cert, --key and --ca"),
        (("add", "workers", "many"), "Invalid value for 'N'"),
        (("serve", "--config", "absent.yaml"), "cannot read absent.yaml"),
    ],
)
def test_mistakes_need_no_server_to_be_explained(arguments, message):
    result = hotnode(*arguments)
    assert_one_line(result, message)
    assert result.stderr.count("\n") == 1


def test_check_prints_the_autoscalers_settings_and_changes_nothing(tmp_path, sim):
    provider = Provider(tmp_path, sim.config(minSize=1, joinTimeout="20m"))
    before = set(tmp_path.rglob("*"))
    result = hotnode("check", "--config", provider.config_file)
    assert result.returncode == 0
    for line in (
        "--max-node-provision-time=25m",
        "--enforce-node-group-min-size",
        f"address: {provider.address}",
    ):
        assert line in result.stdout
    assert set(tmp_path.rglob("*")) == before


def test_check_names_a_fix_for_each_finding(tmp_path, sim):
    config = sim.config(kubelet={"kubeReserved": {"memory": "4Gi"}})
    config["tls"] = {"cert": "a", "key": "b", "clientCA": "c"}
    result = hotnode("check", "--config", Provider(tmp_path, config).config_file)
    assert_one_line(result, "has 2 problem(s)")
    assert result.stdout.count("error: ") == result.stdout.count("  fix: ") == 2


def test_check_reads_the_journal_of_a_running_provider_as_serve_would(provider):
    provider.add("workers")
    assert hotnode_in_process("check", "--config", provider.config_file).returncode == 0
    provider.config["cluster"] = "renamed"
    provider.write_config()
    result = hotnode_in_process("check", "--config", provider.config_file)
    assert "belongs to cluster test, not renamed" in result.stdout


@pytest.mark.parametrize(("name", "warns"), [("localhost", True), ("127.0.0.1", False)])
def test_check_warns_of_a_certificate_that_is_not_for_the_address(tmp_path, sim, name, warns):
    server = Authority(tmp_path / "ca").server("hotnode", name)
    config = sim.config() | {"tls": {"cert": server.cert, "key": server.key, "clientCA": server.ca}}
    result = hotnode_in_process("check", "--config", Provider(tmp_path, config).config_file)
    assert ("is not for 127.0.0.1" in result.stdout) is warns
