"""Two real libvirt hosts and the EC2 simulator behind one provider, whose journal is on disk.

The libvirt machines are QEMU processes with an empty disk.
"""

import errno
import re
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial

from testbed.hypervisor import POOL, PROGRAMS, Bridge, Hypervisor
from tests.soak.faults import Fault, in_background, kill
from tests.soak.soak import differences
from tests.support import libvirt_hosts, machine
from tests.support.ec2 import IMAGE, REGION
from tests.support.provider import Provider

_IMAGE, _THEIR_DOMAIN, _THEIR_VOLUME = "empty.qcow2", "vms-theirs", "vms-theirs.qcow2"
_PARTS = ("qcow2", "seed", "console")
_EC2_CALLS = ("RunInstances", "TerminateInstances", "CreateTags")


class LibvirtAndEc2:
    def __init__(self, ec2, directory, stack):
        machine.require(*PROGRAMS, "mount")
        self._ec2 = ec2
        stack.enter_context(Bridge(directory / "lan", "soak0", "10.93.0.1/24"))
        self._hosts = {name: stack.enter_context(_small_host()) for name in "ab"}
        self._add_foreign_instance()
        uris = [host.uri for host in self._hosts.values()]
        kvm = libvirt_hosts.settings(uris, bridge="soak0", timeout="8s")
        aws = {"region": REGION, "launchRate": 100, "lag": "2s"}
        vms = {"cpu": 1, "memory": "128Mi", "machine": {"image": _IMAGE}, "resize": {"maxCpu": 2}}
        retypes = {"mode": "restart", "types": ["m5.large", "m5.xlarge"]}
        burst = {"machine": ec2.machine(subnets=ec2.subnets[:2]), "resize": retypes}
        config = {
            "backends": {
                "kvm": {"type": "libvirt", "inventoryInterval": "500ms", **kvm},
                "aws": {"type": "ec2", "inventoryInterval": "1s", **aws},
            },
            "groups": {
                "vms": {"backend": "kvm", "maxSize": 4, **vms},
                "burst": {"backend": "aws", "maxSize": 4, **burst},
            },
        }
        self.sizes = {"vms": [(2, "128Mi")], "burst": [(2, "8Gi"), (4, "16Gi")]}
        env = {"HOTNODE_LOG_FORMAT": "json"}
        self.provider = stack.enter_context(Provider(directory, config, env=env))
        self.faults = [
            kill(4),
            Fault("libvirtd restart", "libvirt", 3, self._restart_libvirtd, patience=240),
            Fault("hung libvirt host", "libvirt", 3, self._hang, hold=3),
            Fault("full storage pool", "pool", 3, self._fill_pool, hold=1),
            Fault("no EC2 capacity", "capacity", 2, self._no_capacity),
            *(
                Fault(f"{call} {what}", call, 1, partial(self._fail, call, after))
                for call in _EC2_CALLS
                for what, after in (("fails", False), ("loses its reply", True))
            ),
        ]

    def foreign(self):
        (instance,) = (each for each in self._ec2.aws.instances() if each.id == self._their_id)
        return (
            instance.tags,
            instance.type,
            [
                (
                    host.virsh("dumpxml", _THEIR_DOMAIN),
                    [(host.pool_directory / name).read_bytes() for name in (_IMAGE, _THEIR_VOLUME)],
                )
                for host in self._hosts.values()
            ],
        )

    def differences(self, machines, soak):
        for name, host in self._hosts.items():
            ours = [each for each, m in machines.items() if m["host"] == name]
            volumes = [f"{each}.{part}" for each in ours for part in _PARTS]
            found = [re.sub(r"\.hotnode-\w+", "", volume) for volume in host.volumes()]
            yield from differences("domain", host.domains(), [*ours, _THEIR_DOMAIN])
            yield from differences("running domain", host.virsh("list", "--name").split(), ours)
            yield from differences("volume", found, [*volumes, _IMAGE, _THEIR_VOLUME])
        instances = [each for each in self._ec2.aws.instances() if each.id != self._their_id]
        real = [(f"aws:///{i.zone}/{i.id}", i.size[0], i.state) for i in instances]
        burst = [m for m in machines.values() if m["group"] == "burst"]
        listed = [(m["providerId"], m["actual"]["cpu"], "running") for m in burst]
        yield from differences("instance on EC2", real, listed)
        # Terminated ones too: a duplicate that has been cleaned up was a duplicate all the same.
        tags, ever = self._ec2.aws.moto.tags, self._ec2.aws.moto.all_instances()
        made = Counter(tags[each.id].get("hotnode:machine") for each in ever)
        yield from (f"{name} was launched {n} times" for name, n in made.items() if n > 1)

    def _add_foreign_instance(self):
        """It has our tags, as a clone would."""
        marks = {"hotnode:cluster": "test", "hotnode:machine": "burst-theirs"}
        tags = [{"Key": key, "Value": value} for key, value in marks.items()]
        (instance,) = self._ec2.client.run_instances(
            ImageId=IMAGE,
            InstanceType="m5.large",
            SubnetId=self._ec2.subnets[0],
            MinCount=1,
            MaxCount=1,
            TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
        )["Instances"]
        self._their_id = instance["InstanceId"]
        self.foreign_id = f"aws:///{instance['Placement']['AvailabilityZone']}/{self._their_id}"

    def _busiest(self, soak):
        return max(self._hosts, key=lambda name: (len(soak.work(name)), soak.random.random()))

    @contextmanager
    def _restart_libvirtd(self, soak):
        name = self._busiest(soak)
        working = bool(soak.work(name))
        with in_background(self._hosts[name].restart_libvirtd) as is_done:
            yield lambda: is_done() and (working or soak.work(name))

    @contextmanager
    def _hang(self, soak):
        name, began = self._busiest(soak), time.monotonic()
        with libvirt_hosts.hung(self._hosts[name]):
            yield lambda: time.monotonic() > began + 0.5 and soak.work(name)

    @contextmanager
    def _fill_pool(self, soak):
        """Both pools, to the last byte. It has struck once the provider logs that."""
        fillers = [host.pool_directory / "filler" for host in self._hosts.values()]
        start = len(self.provider.log())
        for filler in fillers:
            _fill(filler)
        yield lambda: "No space left" in self.provider.log()[start:]
        for filler in fillers:
            filler.unlink()

    @contextmanager
    def _no_capacity(self, soak):
        refused = []
        self._ec2.aws.is_full = lambda *request: refused.append(request) or True
        yield lambda: refused
        self._ec2.aws.is_full = lambda *_: False

    @contextmanager
    def _fail(self, call, after, soak):
        fault = self._ec2.fail(call, "InternalError", 500, after=after)
        yield lambda: fault.hits
        fault.release()


@contextmanager
def _small_host():
    """Its pool is on a file system of its own, which can be filled."""
    with libvirt_hosts.short_directory() as directory:
        (files := directory / "lib").mkdir()
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=32m,mode=755", "soak", files], check=True
        )
        try:
            with Hypervisor(directory) as host:
                for name in (_IMAGE, _THEIR_VOLUME):
                    host.virsh("vol-create-as", POOL, name, "64M", "--format", "qcow2")
                libvirt_hosts.define(host, libvirt_hosts.foreign_domain(_THEIR_DOMAIN))
                yield host
        finally:
            subprocess.run(["umount", files], check=True)


def _fill(path):
    with path.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
