"""Bugs in the smaller protocols."""

from dataclasses import replace

from tests.support.broken_backends.catalogue import breaks
from tests.support.sound_backend import Sound


@breaks("added_and_removed")
class NeedsARestartForNewHosts(Sound):
    def set_hosts(self, settings):
        pass


@breaks("added_and_removed")
class ContactsItsHostsWhenTheyChange(Sound):
    def set_hosts(self, settings):
        self.reach("a")
        super().set_hosts(settings)


@breaks("static_addresses")
class LosesAddressesWithANewRecord(Sound):
    def save_record(self, machine, record):
        self.change(machine, record=record, addresses=())


@breaks("static_addresses")
class HidesOtherClustersAddresses(Sound):
    def list_machines(self, host):
        return replace(super().list_machines(host), foreign_addresses=())


@breaks("a_ping")
class AnswersForASilentHost(Sound):
    def ping(self, host):
        pass


@breaks("price")
class PricesAtNan(Sound):
    def hourly_price(self, group):
        return float("nan")


@breaks("console")
class ReturnsBytes(Sound):
    def console_tail(self, machine):
        return b""


@breaks("uploaded_once")
class OverwritesImages(Sound):
    def push_image(self, host, name, file, sent):
        self.settings.images.pop(name, None)
        return super().push_image(host, name, file, sent)


@breaks("added_and_removed", "hosts of another")
class KeepsItsHostsInItsClass(Sound):
    changed = None

    def hosts(self):
        return self.changed or super().hosts()

    def set_hosts(self, settings):
        type(self).changed = settings.hosts
