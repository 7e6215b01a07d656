"""Bugs in what backends and hosts share."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import ClassVar

from cloudprovider.sdk import (
    TryAgainError,
)
from tests.support.broken_backends.catalogue import breaks
from tests.support.vendor_backend import Vendor


@breaks("share_nothing", "two backends")
class KeepsItsClusterInItsClass(Vendor):
    def __init__(self, cluster, settings, cloud):
        type(self).owner = cluster
        super().__init__(cluster, settings, cloud)

    def ours_on(self, host):
        return [vm for vm in self.everything_on(host) if vm.tags["owner"] == self.owner]

    def tags(self, record):
        return {**super().tags(record), "owner": self.owner}


@breaks("share_nothing", "two backends")
class CachesNamesInItsClass(Vendor):
    known: ClassVar = set()

    def ours_on(self, host):
        self.known.update(vm.name for vm in super().ours_on(host))
        return [vm for vm in self.everything_on(host) if vm.name in self.known]


@breaks("share_nothing", "two backends")
class ClosesASessionThatAllShare(Vendor):
    def __init__(self, cluster, settings, cloud):
        super().__init__(cluster, settings, cloud)
        type(self).session = cloud

    def call(self, action, *arguments, **fields):
        if self.session is None:
            raise TryAgainError("the session is closed")
        return super().call(action, *arguments, **fields)

    def close(self):
        type(self).session = None


class KeepsRecordsInMemory(Vendor):
    def save_record(self, machine, record):
        self.records()[self.get(machine).name] = record

    def machine(self, vm):
        machine = super().machine(vm)
        return replace(machine, record=self.records().get(vm.name, machine.record))


@breaks("kept_in_a_class", "restarts")
class KeepsRecordsInItsClass(KeepsRecordsInMemory):
    by_cluster: ClassVar = {}

    def __init__(self, cluster, *arguments):
        super().__init__(cluster, *arguments)
        self.by_cluster.setdefault(cluster, {})

    def records(self):
        return self.by_cluster[self.cluster]


class Store:
    def __init__(self):
        self.records = {}


@breaks("kept_in_a_class", "restarts")
class KeepsAStoreInItsClass(KeepsRecordsInMemory):
    store = Store()

    def records(self):
        return self.store.records


_RECORDS = {}


@breaks("kept_in_a_class", "restarts")
class KeepsRecordsInItsModule(KeepsRecordsInMemory):
    def records(self):
        return _RECORDS


@breaks("kept_in_a_class", "restarts")
class KeepsRecordsInADefaultArgument(KeepsRecordsInMemory):
    def records(self, saved={}):  # noqa: B006
        return saved


@breaks("kept_in_a_class", "restarts")
class KnowsItsMachinesOnlyByAListInItsClass(Vendor):
    made: ClassVar = []

    def define(self, launch):
        self.made.append((self.cluster, launch.name))
        return super().define(launch)

    def ours_on(self, host):
        return [vm for vm in self.everything_on(host) if (self.cluster, vm.name) in self.made]


def locking(name, *methods):
    def locked(method):
        def call(self, *arguments, **fields):
            with lock:
                return method(self, *arguments, **fields)

        return call

    lock, wrapped = threading.RLock(), {each: locked(getattr(Vendor, each)) for each in methods}
    breaks("never_waits", "one host hangs")(type(name, (Vendor,), wrapped))


locking("LocksEveryMethod", "list_machines", "create", "delete", "save_record", "resize")
locking("LocksItsOneConnection", "call")
locking("LocksEveryChange", "create", "delete", "save_record")
locking("LocksEveryCreate", "create")


@breaks("never_waits", "one host hangs")
class SendsEveryRequestFromOneThread(Vendor):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sender = ThreadPoolExecutor(1)

    def call(self, *arguments, **fields):
        return self.sender.submit(super().call, *arguments, **fields).result()

    def close(self):
        self.sender.shutdown()
