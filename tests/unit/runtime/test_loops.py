import threading
from types import SimpleNamespace

import pytest

from cloudprovider.runtime.loops import Loop, Runtime


def test_a_loop_that_has_died_is_not_alive():
    loop = Loop(SimpleNamespace(reconcile=lambda: False))
    assert loop.is_alive
    with pytest.raises(ZeroDivisionError):
        loop.run(Runtime(check_lease=lambda: 1 / 0), threading.Event())
    assert not loop.is_alive
