import signal
import sys

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from testbed.certs import Authority
from tests.support.machine import signal_another_thread
from tests.support.provider import Provider, hotnode
from tests.support.waiting import until
from tests.support.wire import CREATING, TIMEOUT, AutoscalerClient

SERVICE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"


def code_of(call):
    with pytest.raises(grpc.RpcError) as error:
        call()
    return error.value.code()


def test_reflection_describes_both_services(provider):
    database = ProtoReflectionDescriptorDatabase(provider.channel)
    assert {SERVICE, "hotnode.admin.v1.Admin", "grpc.health.v1.Health"} < set(
        database.get_services()
    )
    assert len(database.FindFileContainingSymbol(SERVICE).service[0].method) == 15


def test_refusals_have_fitting_codes(provider):
    client, codes = provider.client, grpc.StatusCode
    assert code_of(lambda: client.target("nope")) is codes.NOT_FOUND
    assert code_of(lambda: client.increase("workers", 0)) is codes.INVALID_ARGUMENT
    assert code_of(lambda: client.increase("workers", 99)) is codes.FAILED_PRECONDITION
    assert code_of(lambda: client.call("PricingPodPrice")) is codes.UNIMPLEMENTED
    garbage = provider.channel.unary_unary(f"/{SERVICE}/NodeGroupNodes")
    assert code_of(lambda: garbage(b"\xff\xff", timeout=TIMEOUT)) is codes.INVALID_ARGUMENT


def test_cleanup_stops_nothing(provider, sim):
    provider.add("workers")
    provider.client.call("Cleanup")
    assert provider.client.refresh().target("workers") == len(sim.machines()) == 1


def test_calls_are_answered_while_creation_hangs_and_sigterm_still_exits_cleanly(provider, sim):
    sim.faults({"effect": "hang", "operation": "create"})
    provider.client.increase("workers", 3)
    provider.wait_for(3, "creating")
    assert provider.client.refresh().target("workers") == 3
    assert [s.instanceState for s in provider.client.instances("workers").values()] == [
        CREATING
    ] * 3
    assert provider.kill(signal.SIGTERM) == 0

    sim.faults()
    assert len(provider.start().wait_for(3)) == len(sim.machines()) == 3


def test_sigterm_stops_it_whichever_thread_catches_that(provider):
    provider.add("workers")
    signal_another_thread(provider.process, signal.SIGTERM)
    assert provider.process.wait(60) == 0


def test_a_stop_closes_the_backends_and_outlasts_one_that_hangs(tmp_path, sim):
    program = tmp_path / "hotnode"
    program.write_text(f"""#!{sys.executable}
import threading
from cloudprovider.cli import commands
from providers.sim.backend import SimBackend
SimBackend.close = lambda self: (print("closing", flush=True), threading.Event().wait())
commands.run()
""")
    program.chmod(0o755)
    with Provider(tmp_path, sim.config(), program=program) as provider:
        assert provider.kill(signal.SIGTERM) == 0
        assert "closing" in provider.log()


@pytest.mark.parametrize("unix", [False, True])
def test_a_second_provider_cannot_share_the_address(tmp_path, sim, unix):
    listen = {"listen": f"unix:{tmp_path}/s"} if unix else {}
    with Provider(tmp_path, sim.config() | listen) as first:
        second = Provider(tmp_path / "second", sim.config() | {"listen": first.address})
        result = hotnode("serve", "--config", second.config_file, timeout=60)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert "it is in use" in result.stderr
        assert first.is_serving()


def test_mutual_tls_admits_only_clients_of_its_authority(tmp_path, sim):
    authority, other = Authority(tmp_path / "ca"), Authority(tmp_path / "other")
    with Provider(tmp_path, sim.config(), authority=authority) as provider:
        assert "workers" in provider.client.groups()
        assert "workers" in provider.cli("status").stdout
        roots, stranger = provider.identity.ca.read_bytes(), other.client("stranger")
        for pems in ((), (stranger.key.read_bytes(), stranger.cert.read_bytes())):
            channel = grpc.secure_channel(
                provider.address, grpc.ssl_channel_credentials(roots, *pems)
            )
            assert code_of(AutoscalerClient(channel).groups) is grpc.StatusCode.UNAVAILABLE
        plaintext = AutoscalerClient(provider.connect(None))
        assert code_of(plaintext.groups) is grpc.StatusCode.UNAVAILABLE


def test_a_hung_host_blocks_nothing_and_loses_nothing(tmp_path, sim):
    hosts = [{"name": name, "cpu": 16} for name in "abc"]
    with Provider(tmp_path, sim.config(backend={"hosts": hosts})) as provider:
        first = {machine["host"]: machine for machine in provider.add("workers", 3)}
        sim.faults({"effect": "hang", "host": "a"})
        provider.client.increase("workers", 2)
        until(lambda: len(sim.machines()) == 5)
        until(lambda: len(provider.client.running("workers")) == 5)
        assert sum(machine.host == "a" for machine in sim.machines().values()) == 1

        provider.restart()
        assert provider.client.group_of(first["a"]["providerId"]) == "workers"
        assert list(provider.machines("unreachable")) == [first["a"]["name"]]
        sim.faults()
        assert len(provider.wait_for(5)) == len(sim.machines()) == 5


@pytest.mark.parametrize("when", ["before", "midway", "after"])
def test_a_failure_and_then_a_crash_at_each_step_leave_a_whole_machine_or_nothing(
    provider, sim, when
):
    def through_faults(operation, ask):
        sim.faults({"effect": "tryAgain", "operation": operation, "when": when})
        ask()
        until(lambda: f"{operation[:-1]}ing " in provider.log())
        sim.faults({"effect": "crash", "operation": operation, "when": when})
        # After a lost reply, a listing may settle the matter before the call is repeated.
        until(lambda: provider.process.poll() or when == "after")
        sim.faults()
        provider.restart()

    through_faults("create", lambda: provider.client.increase("workers", 1))
    (machine,) = provider.wait_for(1)
    assert [(m.name, m.state) for m in sim.machines().values()] == [(machine["name"], "running")]

    through_faults("delete", lambda: provider.client.delete("workers", machine["providerId"]))
    provider.wait_for(0, None)
    assert not sim.machines()
