"""Correct backends that a careless rule would fail."""

import threading
from collections import defaultdict, deque
from dataclasses import replace
from itertools import count

from cloudprovider.sdk import (
    GiB,
    MachineRef,
    MachineState,
    MiB,
    NoCapacityError,
    Size,
    TryAgainError,
)
from tests.support.vendor_backend import Vendor


class Lags(Vendor):
    """Its listings, with their room, are three listings old."""

    def list_machines(self, host):
        now = replace(super().list_machines(host), lag=60)
        echoes = vars(self.cloud).setdefault("echoes", {})
        echo = echoes.setdefault((self.cluster, host), deque([replace(now, machines=())] * 4, 4))
        echo.append(now)
        return echo[0]


class LosesEveryThirdAnswer(Vendor):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        for name in "describe", "list_machines", "create", "save_record", "resize":
            setattr(self, name, self.unreliable(getattr(self, name), count()))

    def unreliable(self, method, calls):
        def call(*arguments):
            answer = method(*arguments)
            if next(calls) % 3 == 0:
                raise TryAgainError("the answer was lost")
            return answer

        return call


class BootsAndDeletesLater(Vendor):
    def list_machines(self, host):
        listing = super().list_machines(host)
        for vm in self.ours_on(host):
            if vm.status == "booting":
                self.update(vm, status="on")
            elif vm.status == "doomed":
                super().delete(MachineRef(vm.name, host))
        return listing

    def state(self, vm):
        passing = {"booting": MachineState.STARTING, "doomed": MachineState.STOPPED}
        return passing.get(vm.status) or super().state(vm)

    def finish(self, vm, launch):
        return self.update(vm, seed=launch.user_data, status="booting")

    def delete(self, machine):
        if vm := self.find(machine.host, machine.name):
            self.update(vm, status="doomed")


class HasOneHostAndNoRoom(Vendor):
    nodes = ("a",)

    def room(self, host):
        return None


class HasAFullSecondHost(Vendor):
    def define(self, launch):
        if launch.placement.host == "b":
            raise NoCapacityError("b is full")
        return super().define(launch)


class RationsOnlyMemoryWithAnOverhead(Vendor):
    def room(self, host):
        overhead = len(self.everything_on(host)) * 300 * MiB
        return Size(10**6, super().room(host).memory - overhead)


class AllowsNoHighCeiling(Vendor):
    @classmethod
    def validate_group(cls, group):
        if group.resize and (group.resize.max_cpu > 8 or group.resize.max_memory > 8 * GiB):
            raise ValueError("lower the ceiling")


class CannotShrink(Vendor):
    def plug(self, vm, cpu, mib):
        self.update(vm, cpu=cpu, mib=mib, least=(cpu, mib))


class LocksEachHost(Vendor):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.locks = {host: threading.RLock() for host in self.nodes}

    def call(self, action, node, *arguments, **fields):
        with self.locks[node]:
            return super().call(action, node, *arguments, **fields)

    def create(self, launch):
        with self.locks[launch.placement.host]:
            return super().create(launch)


_REQUESTS, _COUNTING = defaultdict(int), threading.Lock()


class CountsRequestsInItsModule(Vendor):
    def call(self, action, node, *arguments, **fields):
        with _COUNTING:
            _REQUESTS[self.cluster, action] += 1
        return super().call(action, node, *arguments, **fields)


class HasItsPlatformInItsClass(Vendor):
    """As a test might arrange it."""

    @classmethod
    def subject(cls, cloud):
        cls.platform = cloud
        return super().subject(cloud)


class UndoesWhatItCannotFinish(Vendor):
    def finish(self, vm, launch):
        try:
            return super().finish(vm, launch)
        except BaseException:
            self.call("destroy", vm.node, vm.number)
            raise


class HasAPasswordOfPassword(Vendor):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.password, self.token_file = "password", "vendor.token"

    def explain(self, error, request):
        return f"{error}: is the password in {self.token_file} right?"


AWKWARD = [each for each in Vendor.__subclasses__() if each.__module__ == __name__]
