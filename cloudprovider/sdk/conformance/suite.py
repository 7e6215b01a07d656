"""The class that a backend's tests inherit."""

from collections.abc import Iterator

import pytest

from cloudprovider.sdk.conformance.adoption import AdoptionRules
from cloudprovider.sdk.conformance.lab import Lab, Subject
from cloudprovider.sdk.conformance.optional import OptionalRules
from cloudprovider.sdk.conformance.required import RequiredRules
from cloudprovider.sdk.conformance.sleep import SleepRules
from cloudprovider.sdk.conformance.upkeep import UpkeepRules


class Conformance(RequiredRules, OptionalRules, AdoptionRules, UpkeepRules, SleepRules):
    """Subclass it as `TestSomething`, and give it a `subject` fixture that returns a `Subject`.

    At most two machines exist at a time, and none needs an operating system. Each test works under
    a cluster name of its own, and deletes what it made.
    """

    @pytest.fixture
    def lab(self, subject: Subject) -> Iterator[Lab]:
        with Lab(subject) as lab:
            yield lab
