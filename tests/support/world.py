"""The whole provider in one thread, on a virtual clock: a test decides what happens when."""

import itertools
import json
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from cloudprovider import app, config
from cloudprovider.journal import JournalError, MemoryStore
from cloudprovider.lifecycle.inventory import Inventory
from cloudprovider.rpc import status
from cloudprovider.runtime.journaling import JournalWriter
from cloudprovider.runtime.loops import Runtime
from providers.sim import Fault
from tests.support.sim import WORKERS, foreign_machine
from tests.support.wire import AutoscalerClient


def parse_config(**keys):
    document = {"apiVersion": "hotnode/v1", "cluster": "test", **keys}
    return config.parse(json.dumps(document, default=str).encode(), "test.yaml", Path())


class SteppedRuntime(Runtime):
    def __init__(self):
        super().__init__()
        self.time = 1_800_000_000.0
        self.pending = []

    def now(self):
        return self.time

    def sleep(self, seconds):
        """Backoff is random, so it must not move a clock that tests depend on."""

    def spawn(self, name, work):
        self.pending.append((name, work))

    def relay(self, kind, subject, work):
        self.spawn(f"{kind} {subject}", work)


class FlakyStore(MemoryStore):
    failing = False

    def write(self, name, document):
        if self.failing:
            raise JournalError("the disk is full")
        super().write(name, document)


class _DirectChannel:
    """Carries real bytes to the service. A refusal arrives as the exception itself."""

    def __init__(self, service):
        self._service = service

    def unary_unary(self, path, request_serializer, response_deserializer, **_):
        method = getattr(self._service, path.rpartition("/")[2])
        return lambda request, timeout: response_deserializer(method(request_serializer(request)))


class World:
    """Keywords adjust the group `workers`. `keys` are further top-level config keys."""

    def __init__(self, hosts=({"name": "a"},), groups=None, keys=None, **workers):
        self.groups = groups or {
            "workers": {k: v for k, v in (WORKERS | workers).items() if v is not None}
        }
        self.keys = {"backends": {"sim": {"type": "sim", "hosts": hosts}}, **(keys or {})}
        self.runtime, self.journal = SteppedRuntime(), FlakyStore()
        self.sim = app.open_backends(self.config())["sim"]
        self.hung = set()
        """Work whose thread name starts with one of these does not finish."""
        self.illegal = []
        self._names = itertools.count(1)
        self.restart()

    def config(self):
        return parse_config(groups=self.groups, **self.keys)

    def restart(self):
        """As after kill -9: whatever is not in the journal, or on a machine, is lost."""
        self.runtime.pending.clear()
        self.provider = app.Provider(
            self.config(),
            {"sim": self.sim},
            self.journal,
            self.runtime,
            new_suffix=lambda: f"{next(self._names):03}",
        )
        self._check_transitions(self.provider.context.state)
        self.admin_requests = self.provider.admin_requests
        self.client = AutoscalerClient(_DirectChannel(self.provider.service))
        for _ in range(2):
            self.provider.loops[Inventory].step()
            self.work()

    def _check_transitions(self, state):
        def check(change, passed_on=state.on_change):
            self.illegal += change.illegal_transitions()
            passed_on(change)

        state.on_change = check

    @property
    def fleet(self):
        return self.provider.context.fleet

    def reconcile(self, flush=True):
        for kind, loop in self.provider.loops.items():
            if flush or kind is not JournalWriter:
                try:
                    loop.step()
                except JournalError:
                    assert self.journal.failing
        assert not self.illegal

    def work(self, only=""):
        """Run the threads that have been started."""
        for entry in list(self.runtime.pending):
            name, work = entry
            if name.startswith(only) and not name.startswith(tuple(self.hung)):
                self.runtime.pending.remove(entry)
                work()

    def run(self, seconds=10, step=0.5):
        for _ in range(int(seconds / step)):
            self.runtime.time += step
            self.reconcile()
            self.work()
        return self

    def faults(self, *faults):
        self.sim.faults.active = [Fault(**fault) for fault in faults]

    def add(self, count=1, group="workers"):
        """Returns the new slots once they have settled."""
        names = [slot.name for slot in self.admin_requests.add(group, count)]
        self.run()
        return [self.fleet.slots[name] for name in names]

    def resize(self, slot, cpu=None, memory=None):
        return self.admin_requests.resize(slot.name, cpu, memory, force=True)

    def machines(self):
        return {machine.name: machine for machine in self.sim.store.all()}

    def by_hand(self, name, host="a", **fields):
        """A machine that somebody else has made."""
        self.sim.store.put(foreign_machine(name, host, **fields))

    def change(self, name, **changes):
        """Behind the provider's back."""
        self.sim.store.put(self.sim.store.get(name).model_copy(update=changes))

    def status(self):
        report = status.report(self.provider.context, ())
        return MessageToDict(report, always_print_fields_with_no_presence=True)

    def state_of(self, slot):
        return next(m for m in self.status()["machines"] if m["name"] == slot.name)
