"""A slow journal, crowded threads and a log that cannot be written."""

import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from cloudprovider.rpc.generated import admin_pb2, externalgrpc_pb2
from tests.support.provider import HOTNODE, Provider
from tests.support.waiting import until

# A write lands at once, and its answer waits for the file `slow` to go.
SLOW_JOURNAL = """
import pathlib, time
from cloudprovider.cli import commands
from cloudprovider.journal import DirectoryStore
write, slow = DirectoryStore.write, pathlib.Path(__file__).with_name("slow")
def slowly(*arguments):
    write(*arguments)
    while slow.exists():
        time.sleep(0.05)
DirectoryStore.write = slowly
commands.run()
"""


@pytest.fixture
def slow_provider(tmp_path, sim):
    program = tmp_path / "hotnode"
    program.write_text(f"#!{sys.executable}{SLOW_JOURNAL}")
    program.chmod(0o755)
    with Provider(tmp_path, sim.config(), program=program) as provider:
        until((tmp_path / "journal/journal-head.json").exists)
        (tmp_path / "slow").touch()
        yield provider


def test_a_write_that_outlasts_its_caller_is_taken_back(slow_provider, tmp_path, sim):
    request = externalgrpc_pb2.NodeGroupIncreaseSizeRequest(id="workers", delta=3)
    head = tmp_path / "journal/journal-head.json"
    with pytest.raises(grpc.RpcError):
        slow_provider.client.stub.NodeGroupIncreaseSize(request, timeout=5)
    assert "workers-" in head.read_text()

    (tmp_path / "slow").unlink()
    until(lambda: "workers-" not in head.read_text())
    (only,) = slow_provider.add("workers")
    assert list(slow_provider.machines()) == list(sim.machines()) == [only["name"]]


def test_slow_operators_and_idle_streams_do_not_hold_up_the_autoscaler(slow_provider, tmp_path):
    silence, reflect = queue.SimpleQueue(), reflection_pb2_grpc.ServerReflectionStub
    first = reflection_pb2.ServerReflectionRequest(list_services="")

    def one_question():
        yield first
        silence.get()

    streams = [
        reflect(slow_provider.channel).ServerReflectionInfo(one_question()) for _ in range(20)
    ]
    with ThreadPoolExecutor(40) as pool:
        try:
            next(streams[0])
            for _ in range(40):
                pool.submit(slow_provider.admin.Pause, admin_pb2.PauseRequest(), timeout=60)
            assert slow_provider.client.refresh().target("workers") == 0
            until(slow_provider.is_serving)
        finally:
            (tmp_path / "slow").unlink()
            for stream in streams:
                stream.cancel()
                silence.put(None)


def test_a_log_on_a_full_disk_stops_no_work(tmp_path, sim):
    provider = Provider(tmp_path, sim.config())
    with Path("/dev/full").open("w") as full:
        command = [HOTNODE, "serve", "--config", provider.config_file]
        provider.process = subprocess.Popen(command, stderr=full)
    try:
        until(provider.is_serving)
        (made,) = provider.add("workers")
        provider.client.delete("workers", made["providerId"])
        provider.wait_for(0, None)
    finally:
        provider.kill()
