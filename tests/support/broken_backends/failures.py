"""Bugs in errors and check."""

import base64
import json
from dataclasses import replace

from pydantic import SecretStr

from cloudprovider.sdk import (
    BackendError,
    Finding,
    GiB,
    Listing,
    MisconfiguredError,
    NoCapacityError,
    Size,
)
from tests.support.broken_backends.catalogue import breaks
from tests.support.sound_backend import Sound
from tests.support.vendor_backend import Vendor


@breaks("check_passes")
class CriesWolf(Sound):
    def check(self, groups):
        return [Finding("error", "something is wrong", "fix it")]


@breaks("check_names_the_fix")
class ChecksNothing(Sound):
    def check(self, groups):
        return []


@breaks("can_be_made_while")
class ConnectsAtOnce(Sound):
    def __init__(self, cluster, settings):
        super().__init__(cluster, settings)
        self.reach("a")


@breaks("never_taken_for_an_empty")
class ListsASilentHostAsEmpty(Sound):
    def list_machines(self, host):
        silent = host in self.settings.silent
        return Listing(machines=()) if silent else super().list_machines(host)


@breaks("never_taken_for_an_empty")
class CallsASilentHostFull(Sound):
    def create(self, launch):
        if launch.placement.host in self.settings.silent:
            raise NoCapacityError("no answer")
        return super().create(launch)


@breaks("never_taken_for_an_empty")
class FailsAllHostsWithOne(Sound):
    def reach(self, host):
        super().reach("a")


@breaks("no_capacity_and_keeps")
class LeavesADiskWhenFull(Sound):
    def create(self, launch):
        self.settings.disks.add(self.key(launch.name))
        return super().create(launch)


@breaks("bad_set_up")
class CallsAMissingImageAShortage(Sound):
    def create(self, launch):
        raise NoCapacityError("no such image")


@breaks("close_change_nothing")
class TakesItsMachinesDownWithIt(Sound):
    def close(self):
        self.settings.machines.clear()


@breaks("never_taken_for_an_empty", "the secret")
class QuotesItsUrl(Vendor):
    def explain(self, error, request):
        return f"GET {self.settings.url}: {error}"


@breaks("bad_set_up", "the secret")
class QuotesItsHeaders(Vendor):
    def explain(self, error, request):
        return f"{error} (sent X-Auth {self.settings.api_token})"


@breaks("no_capacity_and_keeps", "the secret")
class QuotesItsSettings(Vendor):
    def explain(self, error, request):
        return f"{error} with {self.settings!r}"


@breaks("no_capacity_and_keeps", "the secret")
class UnwrapsAKeyThatItReadFromAFile(Vendor):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.login = SecretStr("d41d8cd98f00")

    def explain(self, error, request):
        return f"{error} for {self.login.get_secret_value()}"


def quoting(name, rule, spell):
    def create(self, launch):
        try:
            return Vendor.create(self, launch)
        except BackendError as error:
            raise type(error)(f"{error} for {spell(launch.user_data)}") from error

    breaks(rule, "the secret")(type(name, (Vendor,), {"create": create}))


quoting("QuotesTheRequest", "no_capacity_and_keeps", lambda text: json.dumps({"seed": text}))
quoting("QuotesTheRequestsStart", "bad_set_up", lambda text: repr(text[:40]))
quoting("QuotesBase64", "never_taken_for_an_empty", lambda text: base64.b64encode(text.encode()))


@breaks("check_names_the_fix", "the secret")
class PutsItsTokenInAFix(Vendor):
    def check(self, groups):
        fix = f"run vendorctl -t {self.settings.api_token} upload"
        return [replace(each, fix=fix) for each in super().check(groups)]


@breaks("check_names_the_fix", "lose the findings")
class RaisesWhatCheckFinds(Vendor):
    def check(self, groups):
        for finding in super().check(groups):
            raise MisconfiguredError(finding.problem)
        return []


@breaks("check_does_not_raise", "lose the findings")
class ChecksOnlyHostsThatAnswer(Vendor):
    def check_host(self, host, groups):
        self.room(host)
        return super().check_host(host, groups)


@breaks("check_does_not_raise", "lose the findings")
class LetsItsLibrarysErrorOutOfALazyCheck(Vendor):
    def check(self, groups):
        yield from super().check(groups)
        self.cloud.free("a")


@breaks("check_does_not_raise", "lose the findings")
class ChecksForTheLargestHostThatFits(Vendor):
    def check(self, groups):
        for group in groups:
            max(host for host in self.nodes if group.size.fits_in(Size(16, 16 * GiB)))
        return super().check(groups)


@breaks("check_passes", "lose the findings")
class ExpectsAGroupToCheck(Vendor):
    def check(self, groups):
        return super().check([groups[0]])
