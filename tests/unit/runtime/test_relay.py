import threading
from functools import partial

import pytest

from cloudprovider.runtime.loops import Runtime
from cloudprovider.runtime.relay import Relay
from tests.support.waiting import until


def test_one_thread_takes_call_after_call():
    threads, done = {}, []
    relay = Relay("poll", threads.__setitem__)
    for number in range(100):
        relay.submit(partial(done.append, number))

    threads["poll"]()

    assert done == list(range(100))


def test_calls_that_hang_hold_up_no_other():
    relay, released, done = Relay("poll", Runtime().spawn), threading.Event(), []
    try:
        for round_ in range(3):
            for _ in range(20):
                relay.submit(released.wait)
            relay.submit(partial(done.append, round_))
            until(partial(done.count, round_))
    finally:
        released.set()

    assert done == [0, 1, 2]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_call_that_raises_holds_up_no_other():
    relay, done = Relay("poll", Runtime().spawn), threading.Event()
    relay.submit(lambda: 1 / 0)
    relay.submit(done.set)

    assert until(done.is_set)
