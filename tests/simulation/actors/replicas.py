"""The real provider, started as `hotnode serve` starts it, and started again when it dies."""

import itertools
import random
import threading
import time
from functools import partial

from cloudprovider import app
from cloudprovider.fleet.errors import InvalidRequestError, RefusalError, UnknownError
from cloudprovider.journal import ConfigMapStore, JournalError
from cloudprovider.kube import KubeError
from cloudprovider.kube.lease import Lease
from cloudprovider.rpc.errors import UnsupportedError
from cloudprovider.runtime.loops import Runtime
from cloudprovider.runtime.store import caller_deadline
from tests.simulation.engine import trace
from tests.simulation.engine.scheduler import Process, scheduler
from tests.simulation.kubernetes.client import connect
from tests.simulation.kubernetes.network import Connection
from tests.simulation.machines.backends import Cloud, Metal

DEADLINE = 5
_SHARE_OF_DEADLINE = 0.9
_REFUSALS = (InvalidRequestError, RefusalError, UnknownError, UnsupportedError, JournalError)
_BACKENDS = {"metal": Metal, "cloud": Cloud}


class CallError(Exception):
    """The provider refused, or its caller's deadline passed."""


class NoAnswerError(CallError):
    """The provider was down or frozen, so the call may have had any effect."""


class Replicas:
    def __init__(self, world):
        self._world = world
        self.running = {}
        """By process, the name of the replica."""
        self.leader, self._provider = None, None
        self.clock_error = 0.0
        self._starts = itertools.count(1)

    @property
    def fleet(self):
        return self._provider.context.fleet if self._provider else None

    def start(self):
        for replica in "ab" if self._world.site.elects else "a":
            self._start(replica)

    def crash(self, process, why="killed", down_for=None):
        if replica := self.running.pop(process, None):
            trace.note(f"{process.name} ends: {why}")
            if process is self.leader:
                self.leader = self._provider = None
            scheduler.after(down_for or random.choice((1, 1, 3, 8)), partial(self._start, replica))
        scheduler.kill(process)

    def set_clock_error(self, seconds):
        self.clock_error = seconds
        for process in self.running:
            process.wall_offset = seconds

    def call(self, work):
        """Runs `work(provider)` in a thread of the leader's, as the gRPC server would."""
        process, provider, began = self.leader, self._provider, scheduler.now
        if process is None:
            raise NoAnswerError("connection refused")
        answers, answered = [], threading.Event()

        def serve():
            caller_deadline.set(time.monotonic() + left() * _SHARE_OF_DEADLINE)
            try:
                answers.append(work(provider))
            except _REFUSALS as error:
                answers.append(CallError(str(error)))
            answered.set()

        def left():
            return began + DEADLINE - scheduler.now

        scheduler.spawn(serve, process)
        if not answered.wait(DEADLINE):
            stopped = not process.alive or process.frozen_until > began
            raise (NoAnswerError if stopped else CallError)("deadline exceeded")
        if isinstance(answers[0], CallError):
            raise answers[0]
        return answers[0]

    def _start(self, replica):
        # The provider ties its own clock to the wall clock once, as it starts.
        error = self.clock_error
        process = Process(f"{replica}#{next(self._starts)}", error, monotonic_offset=error)
        self.running[process] = replica
        scheduler.spawn(partial(self._serve, process, replica), process)

    def _serve(self, process, replica):
        world, site, stopping = self._world, self._world.site, threading.Event()
        api, runtime = connect(Connection(world)), Runtime()
        if site.elects:
            on_loss = partial(self.crash, process, "lost the lease")
            lease = Lease(connect(Connection(world)), site.cluster, replica, on_loss)
            lease.acquire(stopping)
            api.before_writing, runtime = lease.check, Runtime(lease.check)
        store = ConfigMapStore(api, site.cluster, partial(self.crash, process, "was taken over"))
        backends = {name: _BACKENDS[name](world, name) for name in site.hosts}
        provider = None
        while provider is None:
            try:
                world.ledger.before_reading_journal()
                config = site.config
                provider = app.Provider(
                    config, backends, store, runtime, api, new_suffix=world.ledger.new_suffix
                )
            except KubeError:
                time.sleep(2)
        world.ledger.before_reading_journal()
        world.rules.takes_over(process)
        world.upkeep.follow(provider.context.state)
        provider.start(stopping)
        self.leader, self._provider = process, provider
        trace.note("serving")
        while True:
            time.sleep(3)
            if config is not site.config:
                provider.configure(config := site.config)
