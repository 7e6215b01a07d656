"""Sends each request to the provider, and keeps what was asked and what was answered."""

import itertools
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from cloudprovider.rpc.generated import admin_pb2 as pb
from tests.simulation.actors.replicas import CallError, NoAnswerError
from tests.simulation.engine import trace
from tests.simulation.engine.scheduler import scheduler

Answer = Enum("Answer", "AWAITED DONE REFUSED NONE")
_serving = ContextVar("serving")


@dataclass(eq=False)
class Request:
    about: str
    process: object
    group: str = ""
    drains: bool = False
    answer: Answer = Answer.AWAITED
    asked_at: float = field(default_factory=lambda: scheduler.now)
    answered_at: float = 0
    acted_on: bool = False
    writes_since: int = 0
    """Of the journal, since the refusal. The first may be its own, and the next takes it back."""
    names: list = field(default_factory=list)

    @property
    def is_void(self):
        return self.answer is Answer.REFUSED and self.writes_since > 1

    def may_be_acted_on(self):
        survived_a_crash = scheduler.process is not self.process and not self.is_void
        return self.answer is not Answer.REFUSED or survived_a_crash


class Amnesia(NamedTuple):
    since: float
    nodes: set
    """Those that there were as it began."""


class Ledger:
    def __init__(self, world):
        self._world = world
        self.launches, self.deletions = {}, defaultdict(list)
        """By machine, the requests for it."""
        self.owed_launches, self.owed_deletions = {}, {}
        """By machine, the requests that were accepted and must still show an effect."""
        self.withdrawable, self.replacements, self.resizes_asked = set(), set(), set()
        self.provider_ids = {}
        self.sizes = {}
        """By machine, the CPUs that an operator last gave it."""
        self.pauses = {}
        """By scope, since when it has certainly been paused."""
        self.awaited, self._refused = [], []
        self.journal_is_stale = False
        self.amnesia = None
        """A provider has started from a stale journal since the last calm."""
        self._numbers = itertools.count(1)

    def new_suffix(self):
        suffix = f"{next(self._numbers):03}"
        if request := _serving.get(None):
            request.names.append(name := f"{request.group}-{suffix}")
            self.launches[name] = request
        return suffix

    @property
    def is_serving(self):
        """Whether this thread is, as opposed to being one of the provider's loops."""
        return _serving.get(None) is not None

    def note_successor(self, name, group):
        """The provider may ask this of itself."""
        own = Request("upkeep", scheduler.process, group, answer=Answer.DONE)
        own.answered_at = scheduler.now
        self.launches.setdefault(name, own)

    def name_of(self, provider_id):
        return self.provider_ids.get(provider_id) or provider_id.rpartition("/")[2]

    def add(self, group, count, work):
        request, held = self._request(f"add {count} to {group}", group=group), set()

        def add_and_look(provider):
            work(provider)
            machines = provider.admin.Status(pb.StatusRequest(names=request.names)).machines
            held.update(set(request.names) - {m.name for m in machines if m.state != "held"})

        self._send(request, add_and_look)
        self.owed_launches |= {name: request for name in request.names if name not in held}

    def delete(self, names, work, *, drains=False, certain=True):
        request = self._request(f"delete {' '.join(names)}", drains=drains)
        for name in names:
            self.deletions[name].append(request)
        self._send(request, work)
        if certain:
            self.owed_deletions |= dict.fromkeys(names, request)

    def replace(self, name, group, work):
        self.replacements.add(name)
        self._send(self._request(f"replace {name}", group=group), work)

    def decrease(self, group, work):
        joined = {vm.name for vm in self._world.hosts.ours() if vm.joined_at}
        if self.amnesia:
            # A restore may have taken both the Node and the journal's word of the machine.
            joined = {name for name in joined if self._world.store.get("nodes", name)}
        try:
            self.send(f"decrease {group}", work)
        finally:
            asked = (name for name, request in self.launches.items() if request.group == group)
            self.withdrawable |= set(asked) - joined

    def resize(self, name, cpu, work):
        self.resizes_asked.add(name)
        self.send(f"resize {name} to {cpu} CPU", work)
        self.sizes[name] = cpu

    def pause(self, scope, work):
        self.send(f"pause {scope}", work)
        self.pauses.setdefault(scope, scheduler.now)

    def resume(self, work):
        self.pauses.clear()
        self.send("resume", work)

    def paused_since(self, group, *other_scopes):
        scopes = ("everything", f"group/{group}", *other_scopes)
        return min((self.pauses[s] for s in scopes if s in self.pauses), default=float("inf"))

    def send(self, about, work):
        self._send(self._request(about), work)

    def _request(self, about, **details):
        if self._world.replicas.leader is None:
            raise NoAnswerError("connection refused")
        return Request(about, self._world.replicas.leader, **details)

    def _send(self, request, work):
        def serve(provider):
            _serving.set(request)
            work(provider)

        trace.note(f"ask: {request.about}")
        self.awaited.append(request)
        try:
            self._world.replicas.call(serve)
        except CallError as error:
            answer = Answer.NONE if isinstance(error, NoAnswerError) else Answer.REFUSED
            self._answered(request, answer, error)
            raise
        self._answered(request, Answer.DONE, " ".join(request.names))

    def _answered(self, request, answer, detail):
        trace.note(f"answer to {request.about}: {answer.name} {detail}")
        request.answer, request.answered_at = answer, scheduler.now
        self.awaited.remove(request)
        if answer is Answer.REFUSED:
            self._refused.append(request)
            self._world.rules.after_refusal(request)

    def stored_journal(self):
        config_maps = self._world.store.all("configmaps")
        return [each.get("data") for each in config_maps if "journal" in each["metadata"]["name"]]

    def after_journal_write(self, process, sent_at):
        self.journal_is_stale = False
        self._refused = [each for each in self._refused if each.process.alive and not each.is_void]
        for request in self._refused:
            request.writes_since += request.process is process and request.answered_at < sent_at

    def after_restore(self, journal_before):
        self.journal_is_stale |= self.stored_journal() != journal_before
        self._world.causes.note("restore", "etcd")
        self._world.causes.note_stray_secrets()

    def before_reading_journal(self):
        """What a stale journal lacks is lost, and what it has may be done again."""
        if self.journal_is_stale:
            trace.note("starting from a stale journal")
            nodes = {node["metadata"]["name"] for node in self._world.store.all("nodes")}
            self.amnesia, self.journal_is_stale = Amnesia(scheduler.now, nodes), False
            for promises in (self.owed_launches, self.owed_deletions, self.pauses):
                promises.clear()

    def after_calm(self):
        self.amnesia = None
        for request in self._refused:
            request.writes_since += 2 * request.process.alive

    def may_go(self, name):
        """Whether anyone may have asked for its removal."""
        asked = any(not request.is_void for request in self.deletions.get(name, ()))
        return asked or name in self.withdrawable
