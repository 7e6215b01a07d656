import json
import shutil
import subprocess
import urllib.error
import urllib.request

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from cloudprovider.rpc.generated import admin_pb2, admin_pb2_grpc
from testbed.certs import Authority
from tests.support.machine import free_port
from tests.support.provider import HOTNODE, Provider
from tests.support.waiting import until
from tests.support.wire import TIMEOUT, AutoscalerClient


def works(channel):
    try:
        return bool(AutoscalerClient(channel).groups())
    except grpc.RpcError:
        return False


def test_the_autoscalers_certificate_cannot_use_the_admin_service(tmp_path, sim):
    authority, config = (
        Authority(tmp_path / "ca"),
        sim.config() | {"admin": {"clients": ["operator"]}},
    )
    with Provider(tmp_path, config, authority=authority) as provider:
        channel = provider.connect(authority.client("autoscaler"))
        assert works(channel)
        admin = admin_pb2_grpc.AdminStub(channel)
        for method in admin_pb2.DESCRIPTOR.services_by_name["Admin"].methods:
            request = getattr(admin_pb2, method.input_type.name)()
            with pytest.raises(
                grpc.RpcError, match=r"\(autoscaler\) is not in admin.clients"
            ) as error:
                getattr(admin, method.name)(request, timeout=TIMEOUT)
            assert error.value.code() is grpc.StatusCode.PERMISSION_DENIED
        assert provider.status()["pauses"] == []


def test_certificates_and_the_client_ca_reload_and_a_broken_one_is_ignored(tmp_path, sim):
    new = Authority(tmp_path / "new")
    with Provider(tmp_path, sim.config(), authority=Authority(tmp_path / "old")) as provider:
        files, server, client = (
            provider.config["tls"],
            new.server("hotnode"),
            new.client("operator"),
        )
        shutil.copy(provider.identity.ca, kept := tmp_path / "old-ca.crt")
        old_client = type(client)(cert=provider.identity.cert, key=provider.identity.key, ca=kept)
        shutil.copy(server.cert, files["cert"])
        assert works(provider.connect(old_client)), "the key does not match yet"
        shutil.copy(server.key, files["key"])
        shutil.copy(server.ca, files["clientCA"])
        assert works(provider.connect(client))
        assert not works(
            provider.connect(type(client)(cert=old_client.cert, key=old_client.key, ca=client.ca))
        )


def test_an_oversized_message_is_refused(provider):
    with pytest.raises(grpc.RpcError) as error:
        provider.client.group_of(name="x" * 5 * 2**20)
    assert error.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


def test_the_config_reloads_and_a_bad_one_leaves_the_last_good_one(provider):
    def warning():
        return " ".join(provider.status()["warnings"])

    provider.config["groups"]["workers"]["maxSize"] = 3
    provider.write_config()
    until(lambda: provider.client.groups()["workers"] == (0, 3))

    provider.config_file.write_text(
        provider.config_file.read_text().replace("maxSize: 3", "maxsize: 4")
    )
    until(lambda: "did you mean maxSize?" in warning())
    provider.config["cluster"] = "other"
    provider.write_config()
    until(lambda: "a change of cluster needs a restart" in warning())
    assert provider.client.groups()["workers"] == (0, 3)

    provider.config["cluster"] = "test"
    provider.write_config()
    until(lambda: not warning())


def test_replace_rolls_outdated_machines_even_at_the_maximum(provider, sim):
    old = {machine["name"] for machine in provider.add("workers", 2)}
    provider.config["groups"]["workers"] |= {"cpu": 3, "minSize": 2, "maxSize": 2}
    provider.restart()
    assert "--force" in provider.cli("replace", check=False).stderr

    sim.faults({"effect": "misconfigured", "operation": "create"})
    assert "was kept" in provider.cli("replace", "--force", check=False).stderr
    until(lambda: provider.machines().keys() == old)
    sim.faults()
    assert provider.cli("replace", "workers", "--force").stdout.count("replaced by") == 2
    assert [machine.size.cpu for machine in sim.machines().values()] == [3, 3]
    assert provider.cli("replace", "--force").stdout == "no machine is outdated\n"


def test_the_safety_commands(provider, sim):
    name = provider.add("workers")[0]["name"]
    assert provider.cli("pause", "--deletions").stdout == "paused: deletions\n"
    provider.cli("host", "cordon", "sim")
    shown = provider.restart().cli("status").stdout
    assert "answering, cordoned" in shown
    assert "paused: deletions" in shown
    assert provider.cli("resume").stdout == "paused: nothing\n"
    provider.cli("host", "uncordon", "sim")

    sim.faults({"effect": "tryAgain"})
    provider.wait_for(1, "unreachable")
    assert "add --yes" in provider.cli("host", "forget", "sim", check=False).stderr
    assert provider.cli("host", "forget", "sim", "--yes").stdout == f"{name} forgotten\n"


def test_watch_prints_each_change(provider):
    command = [HOTNODE, "status", "--watch", "-o", "json", "--address", provider.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert json.loads(watch.stdout.readline())["machines"] == []
            provider.add("workers")
            assert json.loads(watch.stdout.readline())["machines"]
        finally:
            watch.kill()


def test_metrics_probes_and_json_logs(tmp_path, sim):
    address = f"127.0.0.1:{free_port()}"

    def get(path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://{address}{path}", timeout=TIMEOUT).read().decode()

    config = sim.config(backend={"hosts": [{"name": "a", "cpu": 8}]}, numa={"cells": 2})
    config["metrics"] = {"listen": address}
    with Provider(tmp_path, config, env={"HOTNODE_LOG_FORMAT": "json"}) as provider:
        name = provider.add("workers")[0]["name"]
        provider.cli("resize", name, "--cpu", 3)
        sim.faults({"effect": "misconfigured", "operation": "create"})
        provider.client.increase("workers", 1)
        provider.wait_for(1, "failed")
        with pytest.raises(grpc.RpcError):
            provider.client.increase("workers", 0)

        assert (get("/healthz"), get("/readyz")) == ("alive\n", "serving\n")
        samples = {
            (sample.name.removeprefix("hotnode_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(get("/metrics"))
            for sample in family.samples
        }
        expected = {
            ("calls_total", "OK", "NodeGroupIncreaseSize"): 2,
            ("calls_total", "INVALID_ARGUMENT", "NodeGroupIncreaseSize"): 1,
            ("slots", "workers", "running"): 1,
            ("slots", "workers", "failed"): 1,
            ("launch_phase_seconds_count", "workers", "create"): 1,
            ("resize_phase_seconds_count", "workers", "plug"): 1,
            ("backend_errors_total", "sim", "MisconfiguredError", "create"): 1,
            ("host_free_cpus", "sim", "a"): 5,
            ("group_numa_cells", "workers"): 2,
            ("group_numa_limit", "workers"): 8,
        }
        assert {key: samples.get(key) for key in expected} == expected
        lines = [json.loads(line) for line in provider.log().splitlines()]
        assert next(line for line in lines if line["event"] == "creating")["machine"] == name
