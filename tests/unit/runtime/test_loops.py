import threading

import pytest

from cloudprovider.runtime.loops import Controller, Loop, Runtime
from tests.support.world import World


def test_a_loop_that_has_died_is_not_alive():
    runtime = Runtime(check_lease=lambda: 1 / 0)
    loop = Loop(Controller(), World().provider.context.state, runtime)
    assert loop.is_alive
    with pytest.raises(ZeroDivisionError):
        loop.run(threading.Event())
    assert not loop.is_alive
