"""The class that a backend's tests inherit."""

from collections.abc import Iterator

import pytest

from cloudprovider.sdk.conformance.adoption import AdoptionRules
from cloudprovider.sdk.conformance.crashes import CrashRules
from cloudprovider.sdk.conformance.deleting import DeletionRules
from cloudprovider.sdk.conformance.failures import FailureRules
from cloudprovider.sdk.conformance.isolation import IsolationRules
from cloudprovider.sdk.conformance.lab import Lab
from cloudprovider.sdk.conformance.launching import LaunchRules
from cloudprovider.sdk.conformance.listing import ListingRules
from cloudprovider.sdk.conformance.notices import NoticeRules
from cloudprovider.sdk.conformance.optional import OptionalRules
from cloudprovider.sdk.conformance.resizing import ResizeRules
from cloudprovider.sdk.conformance.sleep import SleepRules
from cloudprovider.sdk.conformance.subject import Subject
from cloudprovider.sdk.conformance.upkeep import UpkeepRules


# pytest runs the rules of the last class first.
class Conformance(
    OptionalRules,
    NoticeRules,
    SleepRules,
    UpkeepRules,
    AdoptionRules,
    ResizeRules,
    IsolationRules,
    CrashRules,
    FailureRules,
    DeletionRules,
    ListingRules,
    LaunchRules,
):
    """Subclass it as `TestSomething`, and give it a `subject` fixture that returns a `Subject`.

    At most two machines exist at a time, unless `Subject.crowd` allows more, and none needs an
    operating system. Each test works under a cluster name of its own, and deletes what it made.
    """

    @pytest.fixture
    def lab(self, subject: Subject) -> Iterator[Lab]:
        with Lab(subject) as lab:
            yield lab
