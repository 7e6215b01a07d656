"""Requests recorded from autoscalers 1.31.5 and 1.36.1, and replies that they accepted."""

import json
from pathlib import Path

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from cloudprovider.rpc.generated import externalgrpc_pb2 as pb
from cloudprovider.rpc.generated import kubernetes_pb2 as k8s
from tests.support.provider import Provider
from tests.support.sim import WORKERS, Sim
from tests.support.wire import TIMEOUT
from tests.support.world import World

LINES = (Path(__file__).parents[1] / "fixtures/wire-trace.jsonl").read_text().splitlines()
TRACE = [json.loads(line) for line in LINES]
METHODS = pb.DESCRIPTOR.services_by_name["CloudProvider"].methods_by_name
GROUPS = dict.fromkeys(("workers", "large", "fallback"), WORKERS)
PRICES = {"cpu": 1, "memory": 0.5}


def decoded(call, side):
    method = METHODS[call["method"].rpartition("/")[2]]
    kind = method.input_type if side == "request" else method.output_type
    return GetMessageClass(kind).FromString(bytes.fromhex(call[f"{side}_hex"]))


def calls(name):
    return [call for call in TRACE if call["method"].endswith(f"/{name}")]


def has_unknown_fields(message):
    inner = (
        part
        for field, value in message.ListFields()
        if field.message_type and not field.message_type.GetOptions().map_entry
        for part in (value if field.is_repeated else [value])
    )
    return len(UnknownFieldSet(message)) > 0 or any(map(has_unknown_fields, inner))


def test_our_messages_name_every_field_of_all_fifteen_calls():
    assert len(METHODS) == 15
    assert all(calls(name) for name in METHODS)
    for call in TRACE:
        assert not has_unknown_fields(decoded(call, "request"))
        assert not has_unknown_fields(decoded(call, "response"))


@pytest.fixture(scope="module")
def send(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trace")
    with Provider(directory, Sim(directory).config(GROUPS) | {"prices": PRICES}) as provider:

        def send(call):
            method = provider.channel.unary_unary(call["method"])
            reply = method(bytes.fromhex(call["request_hex"]), timeout=TIMEOUT)
            return decoded(call | {"response_hex": reply.hex()}, "response")

        yield send


def test_every_request_is_answered_by_a_real_server(send):
    for call in TRACE:
        if call in calls("NodeGroupDeleteNodes"):
            # The recorded nodes are another provider's.
            with pytest.raises(grpc.RpcError, match="is not a machine of cluster test"):
                send(call)
        else:
            assert type(send(call)) is type(decoded(call, "response"))


def test_foreign_nodes_and_options_get_empty_answers(send):
    for call in calls("NodeGroupForNode") + calls("NodeGroupGetOptions"):
        assert send(call).ByteSize() == 0


def test_the_template_is_in_the_field_of_every_release(send):
    for call in calls("NodeGroupTemplateNodeInfo"):
        reply, accepted = send(call), k8s.Node.FromString(decoded(call, "response").nodeBytes)
        assert reply.nodeInfo == reply.nodeBytes
        ours = k8s.Node.FromString(reply.nodeBytes)
        assert ours.status.allocatable.keys() >= accepted.status.allocatable.keys() >= {"pods"}
        assert ours.status.conditions == accepted.status.conditions


def test_old_and_new_price_requests_give_the_same_prices(send):
    assert [send(call).price for call in calls("PricingNodePrice")] == [2 + 4 * 0.5] * 2
    prices = [send(call).price for call in calls("PricingPodPrice")]
    assert prices[0] == pytest.approx(0.5 + 0.5 * 500 / 1024), "the reference pod: 500m and 500Mi"
    assert prices[:2] == prices[2:]
    assert prices[1] > 0


@pytest.mark.parametrize("call", calls("NodeGroupDeleteNodes") + calls("NodeGroupForNode"))
def test_recorded_nodes_resolve_once_they_carry_our_ids(call):
    world, request = World(), decoded(call, "request")
    (slot,) = world.add()
    if isinstance(request, pb.NodeGroupForNodeRequest):
        request.node.providerID = slot.id
        assert world.client.stub.NodeGroupForNode(request, timeout=1).nodeGroup.id == "workers"
    else:
        request.nodes[0].providerID = slot.id
        world.client.stub.NodeGroupDeleteNodes(request, timeout=1)
        assert not world.run().machines()


def test_recorded_size_changes_take_effect():
    world = World()
    world.client.stub.NodeGroupIncreaseSize(
        decoded(calls("NodeGroupIncreaseSize")[0], "request"), timeout=1
    )
    assert world.client.target("workers") == 3
    decrease = decoded(calls("NodeGroupDecreaseTargetSize")[0], "request")
    world.client.stub.NodeGroupDecreaseTargetSize(decrease, timeout=1)
    assert world.client.target("workers") == 2
