"""The backend contract as a pytest suite. Needs `hotnode[conformance]`.

class TestMyBackend(Conformance):
    @pytest.fixture
    def subject(self):
        return Subject(backend=lambda cluster: MyBackend(cluster, settings), group=group)
"""

from pkgutil import iter_modules

import pytest

pytest.register_assert_rewrite(*(each.name for each in iter_modules(__path__, f"{__name__}.")))

from cloudprovider.sdk.conformance.subject import Subject  # noqa: E402
from cloudprovider.sdk.conformance.suite import Conformance  # noqa: E402

__all__ = ["Conformance", "Subject"]
