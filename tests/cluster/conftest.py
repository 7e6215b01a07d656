import contextlib

import pytest

from tests.support.cluster import cluster, control_plane
from tests.support.site import Site

__all__ = ["cluster", "control_plane"]


@pytest.fixture
def site(cluster, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Site(cluster, tmp_path, stack)
