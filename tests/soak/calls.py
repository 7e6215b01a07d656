"""Random calls, as the autoscaler and an operator make them. Each is entered in the ledger."""

from collections import Counter
from functools import partial

import grpc

from cloudprovider.rpc.generated import admin_pb2 as pb
from tests.support.wire import TIMEOUT

_REFUSALS = (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.NOT_FOUND)
_NO_ANSWER = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.UNKNOWN,
)


class Caller:
    def __init__(self, world, ledger, random):
        self.counts = Counter()
        """By call and outcome."""
        self._world, self._ledger, self._random = world, ledger, random
        self._client, self._admin = world.provider.client, world.provider.admin
        self._groups = world.provider.config["groups"]

    def call_at_random(self, machines):
        if self.delete_failed(machines):
            return
        group = self._random.choice(list(self._groups))
        members = [m for m in machines.values() if m["group"] == group]
        staying = [m for m in members if m["state"] not in ("deleting", "draining")]
        running = [m for m in members if m["state"] == "running"]
        fullness = len(staying) / self._groups[group]["maxSize"]
        weights = {
            partial(self._increase, group): 4 * max(1 - fullness, 0.05),
            partial(self._add, group): max(1 - fullness, 0.05),
            partial(self._decrease, group): 0.5,
            partial(self._delete_nodes, group, running): 3 * fullness * bool(running),
            partial(self._delete_nodes, group, members): fullness,
            partial(self._delete, members): fullness,
            partial(self._resize, group, running): 3 * bool(running),
            partial(self._delete_foreign, group): 0.2,
            partial(self._call, "refresh", self._client.refresh): 1,
        }
        (call,) = self._random.choices(list(weights), list(weights.values()))
        call()

    def delete_failed(self, machines):
        """As the autoscaler does. Returns whether there was a failed launch."""
        failed = [m for m in machines.values() if m["state"] == "failed"]
        if failed:
            self._delete_nodes(failed[0]["group"], failed[:1])
        return bool(failed)

    def _increase(self, group):
        count = self._random.randint(1, 2)
        call = partial(self._client.increase, group, count)
        self._call("increase", call, partial(self._ledger.added, group, count))

    def _add(self, group):
        call = partial(self._admin.Add, pb.AddRequest(group=group, count=1), TIMEOUT)
        self._call("admin add", call, partial(self._ledger.added, group, 1))

    def _decrease(self, group):
        call = partial(self._client.decrease, group, -1)
        self._call("decrease", call, partial(self._ledger.withdrew, group, 1))

    def _delete_nodes(self, group, candidates):
        chosen = self._random.sample(candidates, min(len(candidates), self._random.randint(1, 2)))
        call = partial(self._client.delete, group, *(m["providerId"] for m in chosen))
        self._call("delete", call, partial(self._ledger.named, [m["name"] for m in chosen]))

    def _delete(self, candidates):
        names = [self._random.choice(candidates)["name"]]
        request = pb.DeleteRequest(machines=names, force=self._random.random() < 0.5)
        call = partial(self._admin.Delete, request, TIMEOUT)
        self._call("admin delete", call, partial(self._ledger.named, names))

    def _resize(self, group, candidates):
        name = self._random.choice(candidates)["name"]
        cpu, memory = self._random.choice(self._world.sizes[group])
        request = pb.ResizeRequest(machine=name, cpu=cpu, memory=memory, force=True)
        call = partial(self._admin.Resize, request, TIMEOUT)
        self._call("resize", call, partial(self._ledger.resized, name, cpu))

    def _delete_foreign(self, group):
        def must_not_succeed(certain):
            assert not certain, "the deletion of a foreign machine was accepted"

        call = partial(self._client.delete, group, self._world.foreign_id)
        self._call("delete foreign", call, must_not_succeed)

    def _call(self, kind, call, enter=lambda certain: None):
        try:
            call()
            outcome = "accepted"
        except grpc.RpcError as error:
            if error.code() not in _REFUSALS + _NO_ANSWER:
                raise
            outcome = "refused" if error.code() in _REFUSALS else "in doubt"
        self.counts[kind, outcome] += 1
        if outcome != "refused":
            enter(certain=outcome == "accepted")
