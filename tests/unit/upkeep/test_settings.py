from datetime import datetime

import pytest

from cloudprovider.config import ConfigError
from cloudprovider.fleet.settings.upkeep import Window, portion_of
from cloudprovider.upkeep.budget import why_closed
from tests.support.sim import WORKERS
from tests.support.world import parse_config


def group(**keys):
    backends = {"sim": {"type": "sim"}}
    config = parse_config(backends=backends, groups={"workers": WORKERS | keys}, kubernetes={})
    return config.groups["workers"]


@pytest.mark.parametrize(
    ("portion", "total", "count"),
    [("10%", 1, 1), ("10%", 10, 1), ("10%", 11, 2), ("0%", 5, 0), ("100%", 7, 7), ("3", 1, 3)],
)
def test_a_share_is_rounded_up(portion, total, count):
    assert portion_of(portion, total) == count


@pytest.mark.parametrize(
    ("moment", "opens_at"),
    [
        ("2026-01-10T00:59Z", "2026-01-10 02:00 CET"),
        ("2026-01-10T01:00Z", None),
        ("2026-01-10T03:59Z", None),
        ("2026-01-10T04:01Z", "2026-01-11 02:00 CET"),
        ("2026-07-10T00:00Z", None),
        ("2026-07-10T03:01Z", "2026-07-11 02:00 CEST"),
        # That night has no 02:00.
        ("2026-03-29T00:59Z", "2026-03-29 03:00 CEST"),
        ("2026-03-29T01:01Z", None),
        # That night has two, and the window opens once.
        ("2026-10-25T00:01Z", None),
        ("2026-10-25T03:30Z", "2026-10-26 02:00 CET"),
    ],
)
def test_a_window_follows_its_time_zone(moment, opens_at):
    window = Window(cron="0 2 * * *", duration="3h", timeZone="Europe/Berlin")
    why = why_closed([window], datetime.fromisoformat(moment).timestamp())
    assert why == (f"the next window opens at {opens_at}" if opens_at else "")


def window(**keys):
    return {"disruption": {"windows": [{"cron": "0 2 * * *", "duration": "1h"} | keys]}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"disruption": {"max": "150%"}}, "a share such as 10%"),
        ({"disruption": {"max": 0.1}}, "a share such as 10%"),
        ({"repair": {"conditions": ["Ready"]}}, "Ready always counts"),
        ({"rollout": {"maxAge": "0s"}}, "maxAge"),
        (window(cron="@daily"), "five fields"),
        (window(cron="0 25 * * *"), "bad hour"),
        (window(cron="0 0 31 2 *"), "0 0 31 2"),
        (window(timeZone="Berlin"), "such as Europe/Berlin"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(ConfigError, match=message):
        group(**keys)


def test_turning_upkeep_on_outdates_no_machine():
    upkept = group(repair={}, rollout={"auto": True}, **window())
    assert upkept.launch_digest == group().launch_digest
