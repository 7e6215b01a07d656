"""Each kind of fault strikes once. For a long run set SOAK_FAULTS, and SOAK_SEED if you like.

The run on libvirt and EC2 takes a tenth as many faults.
"""

import os
from contextlib import ExitStack

import pytest

from tests.soak.real import LibvirtAndEc2
from tests.soak.simulated import Simulated
from tests.soak.soak import Soak

FAULTS = int(os.environ.get("SOAK_FAULTS", "0"))
SEED = int(os.environ.get("SOAK_SEED", "1"))

pytestmark = pytest.mark.timeout(600 + 5 * FAULTS)


@pytest.fixture
def survive(capsys):
    def survive(world, count):
        soak, count = Soak(world, SEED), max(count, len(world.faults))
        try:
            soak.run(count)
        finally:
            with capsys.disabled():
                print(f"\n{type(world).__name__}, {soak.report()}")
        assert soak.struck.total() == count
        assert soak.ledger.ran

    return survive


def test_faults_on_sim_duplicate_lose_and_leak_nothing(cluster, tmp_path, survive):
    with ExitStack() as stack:
        survive(Simulated(cluster, tmp_path, stack), FAULTS)


def test_faults_on_libvirt_and_ec2_duplicate_lose_and_leak_nothing(ec2, tmp_path, survive):
    with ExitStack() as stack:
        survive(LibvirtAndEc2(ec2, tmp_path, stack), FAULTS // 10)
