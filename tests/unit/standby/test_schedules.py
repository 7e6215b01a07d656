from datetime import datetime

import pytest

from cloudprovider.config import ConfigError
from cloudprovider.preflight.checks import autoscaler_flags
from cloudprovider.standby.schedules import in_force
from tests.support.sim import WORKERS
from tests.support.world import World, parse_config

OFFICE = {"cron": "0 7 * * *", "duration": "11h", "timeZone": "Europe/Berlin", "minSize": 4}


def config(kubernetes=True, **keys):
    connection = {"kubernetes": {}} if kubernetes else {}
    return parse_config(
        groups={"workers": WORKERS | keys}, backends={"sim": {"type": "sim"}}, **connection
    )


def at(moment, **keys):
    found = in_force(config(**keys).groups, datetime.fromisoformat(moment).timestamp())
    return found.get("workers")


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("2026-03-28T06:00Z", "2026-03-28T17:00Z"),
        ("2026-03-29T05:00Z", "2026-03-29T16:00Z"),
        ("2026-10-24T05:00Z", "2026-10-24T16:00Z"),
        ("2026-10-25T06:00Z", "2026-10-25T17:00Z"),
    ],
)
def test_it_keeps_to_local_time_on_both_sides_of_a_change_of_the_clocks(opens, closes):
    groups = config(schedules=[OFFICE]).groups
    first, last = (datetime.fromisoformat(each).timestamp() for each in (opens, closes))
    is_open = [bool(in_force(groups, time)) for time in (first - 1, first, last - 1, last)]
    assert is_open == [False, True, True, False]


@pytest.mark.parametrize("night", ["2026-03-28T20:00Z", "2026-10-24T20:00Z"])
@pytest.mark.parametrize("hour", [1, 2, 3])
@pytest.mark.parametrize("minutes", [20, 90, 180])
def test_in_the_night_of_the_change_it_opens_once_and_for_its_duration(night, hour, minutes):
    nightly = OFFICE | {"cron": f"30 {hour} * * *", "duration": f"{minutes}m"}
    groups, start = config(schedules=[nightly]).groups, datetime.fromisoformat(night).timestamp()
    open_at = [n for n in range(12 * 60) if in_force(groups, start + 60 * n + 30)]
    assert open_at == list(range(open_at[0], open_at[0] + minutes))


def test_a_schedule_replaces_what_it_names_and_the_largest_of_several_counts():
    keys, noon = {"minSize": 2, "standby": {"count": 3}}, "2026-06-01T10:00Z"
    quiet = OFFICE | {"minSize": None, "standby": 0}
    assert at(noon, schedules=[OFFICE], **keys) == (4, 3)
    assert at(noon, schedules=[quiet], **keys) == (2, 0)
    assert at(noon, schedules=[quiet, OFFICE | {"minSize": 1, "standby": 1}], **keys) == (1, 1)


def test_the_minimum_follows_the_clock_and_is_right_at_once_after_a_restart():
    world = World(schedules=[OFFICE | {"cron": "0 9 * * *", "timeZone": "UTC", "duration": "1h"}])
    assert world.runtime.time == datetime.fromisoformat("2027-01-15T08:00Z").timestamp()

    def minimum():
        return world.client.refresh().groups()["workers"][0]

    assert minimum() == 0
    world.run(3700, step=100)
    assert minimum() == world.status()["groups"][0]["minSize"] == 4
    world.restart()
    assert minimum() == 4
    world.runtime.time += 3600
    world.restart()
    assert minimum() == 0


def test_check_gives_the_flags_for_the_most_that_any_schedule_asks():
    flags = autoscaler_flags(config(standby={"count": 1}, schedules=[OFFICE | {"standby": 4}]), {})
    assert {"--enforce-node-group-min-size", "--ok-total-unready-count=7"} < set(flags)


def test_neither_outdates_a_machine():
    with_both = config(standby={"count": 1}, schedules=[OFFICE]).groups["workers"]
    assert with_both.launch_digest == config().groups["workers"].launch_digest


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"schedules": [OFFICE | {"minSize": 11}]}, "minSize 11 is above maxSize 10"),
        ({"schedules": [OFFICE | {"minSize": None}]}, "sets nothing"),
        ({"schedules": [OFFICE | {"timeZone": "Berlin"}]}, "not a time zone"),
        ({"standby": {"count": 11}}, "standby.count 11 is above maxSize 10"),
        ({"standby": {"count": 1, "mode": "stopped"}}, "'saved' or 'paused'"),
        ({"standby": {"count": 1}, "kubernetes": False}, "needs a Kubernetes connection"),
        ({"standby": 2}, "standby: expected keys and values"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(ConfigError, match=message):
        config(**keys)


def test_user_data_must_pass_the_taint_on(tmp_path):
    (tmp_path / "join.sh").write_text("#!/bin/sh\njoin\n")
    with pytest.raises(ConfigError, match="pods could land on a standby node"):
        config(standby={"count": 1}, bootstrap={"userData": str(tmp_path / "join.sh")})
