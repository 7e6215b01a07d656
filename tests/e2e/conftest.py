from pathlib import Path

import pytest

from tests.e2e.lab import running_lab


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture(scope="module")
def lab():
    with running_lab() as lab:
        yield lab
