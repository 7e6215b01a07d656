import pytest

from cloudprovider.sdk.conformance import Conformance

RULES = sorted(name for name in dir(Conformance) if name.startswith("test_"))
BROKEN = []


def breaks(words, would="", needs=None):
    """Register a backend that the one rule with these words in its name must fail.

    The failure must say that the core `would` do so. A `Vendor` gets no field of `Subject` that is
    opt-in, but the one that it `needs`.
    """
    [rule] = [rule for rule in RULES if words in rule]

    def register(backend):
        BROKEN.append(pytest.param(rule, backend, would, needs, id=backend.__name__))
        return backend

    return register
