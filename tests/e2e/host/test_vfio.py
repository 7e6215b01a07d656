"""A PCI device reaches a guest. The host keeps its IOMMU, so this file is named to run last."""

import pytest

from cloudprovider.sdk import NoCapacityError
from tests.support.libvirt_hosts import ROOMY, group, launch, ref
from tests.support.stock_host import SPARE_ADDRESS, SPARE_DEVICE
from tests.support.tiny_guest import report

SYSFS = f"/sys/bus/pci/devices/{SPARE_ADDRESS}"
BIND = f"""
modprobe vfio-pci
echo vfio-pci > {SYSFS}/driver_override
echo {SPARE_ADDRESS} > /sys/bus/pci/drivers_probe
"""


def test_a_device_that_is_bound_to_vfio_goes_to_one_guest(host, connect):
    host.fit_iommu()
    backend = connect(overcommit=ROOMY["overcommit"] | {"memory": 1})
    spec = group(boots=True, devices=[{"pci": SPARE_DEVICE}])
    (finding,) = backend.check([spec])
    assert f"{SPARE_ADDRESS} vfio-pci" in finding.fix

    host.shell(BIND)
    assert backend.check([spec]) == []
    made = backend.create(launch(spec))
    assert SPARE_DEVICE in report(host, made.name).pci

    host.virsh("destroy", made.name)
    with pytest.raises(NoCapacityError, match="0 free, of 1"):
        backend.create(launch(spec))
    backend.delete(ref(made))
    assert host.shell(f"readlink {SYSFS}/driver").endswith("/vfio-pci\n")
