"""Bugs in Notices."""

from dataclasses import replace

from cloudprovider.sdk import (
    Notice,
    NoticeKind,
)
from tests.support.broken_backends.catalogue import breaks
from tests.support.sound_backend import Sound


@breaks("nothing_threatens", "healthy node")
class TakesAnyEventForAnInterruption(Sound):
    def receive_notices(self):
        kind, machines = NoticeKind.INTERRUPTION, self.list_machines("a").machines
        return [Notice(provider_id=m.provider_id, kind=kind, message="started") for m in machines]


@breaks("until_it_is_acknowledged", "takes it away")
class NamesTheMachineByItsOwnId(Sound):
    def receive_notices(self):
        return [replace(each, provider_id="vm-100") for each in super().receive_notices()]


@breaks("until_it_is_acknowledged", "takes it away")
class CallsAnInterruptionAdvice(Sound):
    def receive_notices(self):
        return [replace(each, kind=NoticeKind.ADVICE) for each in super().receive_notices()]


@breaks("until_it_is_acknowledged", "lose a warning")
class DeletesANoticeAsItReadsIt(Sound):
    def receive_notices(self):
        notices = super().receive_notices()
        self.settings.notices.clear()
        return notices


@breaks("until_it_is_acknowledged", "again and again")
class IgnoresAnAcknowledgement(Sound):
    def acknowledge(self, notice):
        pass


@breaks("gets_no_notice", "other clusters")
class PassesOnEverybodysNotices(Sound):
    def receive_notices(self):
        return self.settings.notices
