"""The autoscaler's calls and an operator's `pause`, each with the autoscaler's deadline."""

import itertools
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import grpc

from cloudprovider.rpc.generated import admin_pb2
from cloudprovider.rpc.generated import externalgrpc_pb2 as pb
from tests.bench.loop import SERVICE

_DEADLINE, _READS_A_TURN, _TURN = 5, 100, 0.25
_SPELL, _SCAN_INTERVAL = 5, 10


@dataclass
class Calls:
    seconds: dict = field(default_factory=lambda: defaultdict(list))
    failed: Counter = field(default_factory=Counter)
    notes: list = field(default_factory=list)

    @property
    def count(self):
        return sum(map(len, self.seconds.values()))

    def make(self, name, method, request):
        """Returns whether it worked."""
        began = time.perf_counter()
        try:
            method(request, timeout=_DEADLINE)
        except grpc.RpcError as error:
            self.failed[f"{name} {error.code().name}: {error.details()}"] += 1
            return False
        finally:
            self.seconds[name].append(time.perf_counter() - began)
        return True


class Caller:
    """A turn is a Refresh, an IncreaseSize of one, some of the loop, and a pause and its end.

    IncreaseSize comes in spells, because a plan for growth is dropped if a machine was added since.
    """

    def __init__(self, provider, groups, loop):
        self._provider, self._reads = provider, itertools.cycle(loop)
        self._groups, self._paused = itertools.cycle(groups[:-1]), groups[-1]

    def call_for(self, seconds):
        end = time.monotonic() + seconds
        return self.call_while(lambda: time.monotonic() < end)

    def call_while(self, going_on):
        calls, provider = Calls(), self._provider
        began = time.monotonic()
        pause = admin_pb2.PauseRequest(group=self._paused)
        while not calls.seconds or going_on():
            writes = [("Refresh", b"")]
            if (time.monotonic() - began) % (_SPELL + _SCAN_INTERVAL) < _SPELL:
                increase = pb.NodeGroupIncreaseSizeRequest(id=next(self._groups), delta=1)
                writes.append(("NodeGroupIncreaseSize", increase.SerializeToString()))
            for name, request in (*writes, *itertools.islice(self._reads, _READS_A_TURN)):
                calls.make(name, provider.channel.unary_unary(f"/{SERVICE}/{name}"), request)
            calls.make("Pause", provider.admin.Pause, pause)
            calls.make("Resume", provider.admin.Resume, pause)
            time.sleep(_TURN)
        return calls
