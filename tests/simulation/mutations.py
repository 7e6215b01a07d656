"""Each takes one fix out of the provider, to show that the simulation finds the fault."""

import time
from contextvars import ContextVar

from cloudprovider import clock
from cloudprovider.lifecycle import launch, listings
from cloudprovider.runtime import store
from cloudprovider.upkeep import budget, planning


def _replace(owner, name, value):
    """Fails if the name has gone, when setting it would quietly change nothing."""
    getattr(owner, name)
    setattr(owner, name, value)


def ignore_deadlines():
    """A write goes on after its caller has stopped waiting."""
    _replace(store, "caller_deadline", ContextVar("never set", default=None))


def trust_listings():
    """A machine that one listing leaves out is gone."""
    missing = listings._missing
    _replace(listings, "_missing", lambda slot, answer, since: missing(slot, answer, None))


def use_wall_clock():
    """Intervals are measured on a clock that steps."""
    _replace(clock, "now", time.time)


def count_paused_time():
    """A launch's time runs while it waits, and not only while its call is under way."""
    overdue = launch.Launcher._overdue

    def since_launched(launcher, slot):
        sent = slot.launch.placement and not slot.launch.unsent
        late = sent and clock.now() > slot.launched_at + launch._WAIT_FOR_CREATE
        return "the host has not finished the launch" if late else overdue(launcher, slot)

    _replace(launch.Launcher, "_overdue", since_launched)


def ignore_budget():
    """Every machine that is due is disrupted at once."""
    _replace(budget.Budget, "_why_full", lambda _budget, _taken: "")


def release_brake():
    """Machines are repaired however many look broken."""
    _replace(planning, "why_braked", lambda *_: "")


MUTATIONS = {
    mutation.__name__.replace("_", "-"): mutation
    for mutation in (
        ignore_deadlines,
        trust_listings,
        use_wall_clock,
        count_paused_time,
        ignore_budget,
        release_brake,
    )
}
