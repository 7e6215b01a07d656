"""`hotnode check --launch`: a trial machine for each group and host."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from cloudprovider.config import Config
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import HostKey
from cloudprovider.preflight.checks import stored_fleet
from cloudprovider.preflight.rehearsal import POLL, Rehearsal
from cloudprovider.preflight.reports import Observer, Report, TrialError
from cloudprovider.preflight.trial import Trial
from cloudprovider.preflight.trial_config import trial_group
from cloudprovider.preflight.turns import turn

_HOSTS_AT_ONCE = 8


def run_trials(
    config: Config,
    groups: Collection[str],
    hosts: Collection[str],
    observer: Observer,
    interrupted: threading.Event,
) -> None:
    """Empty `groups` or `hosts` means all. Once `interrupted`, it only clears up, and returns."""
    _require_known("group", groups, config.groups)
    chosen = [group for name, group in config.groups.items() if name in (groups or config.groups)]
    chosen = [group for group in chosen if group.launches]

    def on_wait(place: str) -> None:
        observer.doing("", f"waiting for another run of --launch, on {place}")

    with turn(config, interrupted, on_wait) as ours:
        rehearsal, cordons = Rehearsal(config, chosen, ours), stored_fleet(config).cordons

        def try_on(key: HostKey, names: list[str]) -> None:
            """One machine at a time, so as to take little of a live cluster's room."""
            for name in names:
                subject = f"{name} on {key[1]}"
                group = rehearsal.context.fleet.groups[trial_group(config, name)]
                if key in cordons:
                    observer.ended(Report(subject, "boot", "skipped", "the host is cordoned"))
                elif not interrupted.is_set():
                    Trial(rehearsal, group, key[1], subject, observer, interrupted).run()

        with _cleared(rehearsal, observer, interrupted), ThreadPoolExecutor(_HOSTS_AT_ONCE) as pool:
            by_host = _groups_by_host(config, rehearsal, chosen, hosts)
            list(pool.map(try_on, by_host.keys(), by_host.values()))


@contextmanager
def _cleared(
    rehearsal: Rehearsal, observer: Observer, interrupted: threading.Event
) -> Iterator[None]:
    """Clear up before, after a run that has died, and afterwards."""
    observer.doing("", "asking the hosts")
    rehearsal.start()
    try:
        while not rehearsal.has_surveyed:
            if interrupted.wait(POLL):
                raise KeyboardInterrupt
        if left := sorted(rehearsal.context.fleet.slots):
            observer.doing("", "clearing what an earlier run has left")
        rehearsal.clear()
        for name in left:
            observer.ended(Report("an earlier run", "clear", "ok", name))
        observer.doing("", None)
        yield
        rehearsal.clear()
    finally:
        rehearsal.stop()


def _groups_by_host(
    config: Config, rehearsal: Rehearsal, groups: list[Group], hosts: Collection[str]
) -> dict[HostKey, list[str]]:
    fleet, by_host = rehearsal.context.fleet, defaultdict(list)
    for group in groups:
        name = trial_group(config, group.name)
        if not (shape := fleet.shape(name)):
            raise TrialError(f"group {group.name}: {fleet.group_errors.get(name)}")
        for host in dict.fromkeys(placement.host for placement in shape.placements):
            by_host[group.settings.backend, host].append(group.name)
    _require_known("host", hosts, [host for _, host in by_host])
    return {key: names for key, names in by_host.items() if not hosts or key[1] in hosts}


def _require_known(kind: str, wanted: Collection[str], known: Collection[str]) -> None:
    for name in sorted(set(wanted) - set(known)):
        raise TrialError(f"there is no {kind} {name!r} to try; there is {', '.join(known)}")
