"""A soak proves something only if its ledger can object."""

import pytest

from tests.soak.ledger import Ledger


def status(**states):
    place = {"group": "g", "host": "h", "providerId": "id", "actual": {"cpu": 2}}
    return {name: {"state": state, **place} for name, state in states.items()}


BOTH = status(old="running", new="creating")


@pytest.fixture
def ledger():
    ledger = Ledger()
    ledger.added("g", 2, certain=True)
    ledger.observe(BOTH)
    return ledger


@pytest.mark.parametrize(
    ("call", "after", "objection"),
    [
        (("added", "g", 1), BOTH, "launches were lost"),
        (("named", ["old"]), BOTH, "deletions were forgotten"),
        (("named", []), BOTH | status(extra="pending"), "nobody asked for"),
        (("named", ["new"]), status(old="deleting"), "nobody named it"),
        (("withdrew", "g", 1), status(new="creating"), "a decrease removed it"),
        (("named", []), BOTH | {"old": BOTH["old"] | {"host": "other"}}, "made twice"),
    ],
)
def test_a_status_that_the_calls_do_not_explain_is_an_error(ledger, call, after, objection):
    getattr(ledger, call[0])(*call[1:], certain=True)
    with pytest.raises(AssertionError, match=objection):
        ledger.observe(after)


def test_an_accepted_resize_must_have_happened_or_failed_by_the_checkpoint(ledger):
    ledger.resized("old", 4, certain=True)
    with pytest.raises(AssertionError, match="a resize to 4 was lost"):
        ledger.close_period(BOTH)


def test_a_call_in_doubt_may_take_effect_late_but_not_after_the_checkpoint(ledger):
    ledger.named(["old", "new"], certain=False)
    ledger.observe(BOTH)
    ledger.observe(status(old="running"))
    ledger.close_period(status(old="running"))
    with pytest.raises(AssertionError, match="nobody named it"):
        ledger.observe({})
