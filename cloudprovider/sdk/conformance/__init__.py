"""The backend contract as a pytest suite. Needs `hotnode[conformance]`.

class TestMyBackend(Conformance):
    @pytest.fixture
    def subject(self):
        return Subject(backend=lambda cluster: MyBackend(cluster, settings), group=group)
"""

import pytest

_MODULES = "adoption", "lab", "optional", "required", "sleep", "upkeep"
pytest.register_assert_rewrite(*(f"{__name__}.{module}" for module in _MODULES))

from cloudprovider.sdk.conformance.lab import Subject  # noqa: E402
from cloudprovider.sdk.conformance.suite import Conformance  # noqa: E402

__all__ = ["Conformance", "Subject"]
