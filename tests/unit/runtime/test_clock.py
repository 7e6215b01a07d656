import time

import pytest

from cloudprovider import clock
from cloudprovider.runtime.loops import Runtime


@pytest.mark.parametrize("step", [-86400, 86400])
def test_a_step_of_the_wall_clock_changes_no_interval(monkeypatch, step):
    runtime, wall = Runtime(), time.time
    before = runtime.now()
    monkeypatch.setattr(time, "time", lambda: wall() + step)
    assert before <= runtime.now() < before + 3600
    assert clock.to_wall(before) == pytest.approx(time.time(), abs=3600)
    assert clock.from_wall(time.time()) == pytest.approx(before, abs=3600)
