"""Sorts the queue's messages into notices, those that must wait, and those to drop.

The queue carries events for every instance in the region, and EC2 is asked whose each one is. A
message that is not deleted comes again, so whatever cannot be decided now is simply left there.
"""

import time
from contextlib import suppress

from cloudprovider.sdk import BackendError, MachineState, Notice, NoticeKind, TryAgainError
from providers.ec2 import tags
from providers.ec2.instances import Instances, provider_id_of, state_of
from providers.ec2.interruptions import events
from providers.ec2.interruptions.queue import Message, Queue
from providers.ec2.launch.shortages import Shortages
from providers.ec2.recent import Recent

_LONG_POLL = 20
_RECEIPTS_KEPT_FOR = 10 * 60


class Inbox:
    def __init__(
        self, queue: Queue, instances: Instances, shortages: Shortages, cluster: str, lag: float
    ) -> None:
        self._queue = queue
        self._instances = instances
        self._shortages = shortages
        self._cluster = cluster
        self._lag = lag
        self._outstanding = Recent[set[str]](_RECEIPTS_KEPT_FOR)
        """By receipt, the instances that keep a message on the queue. One can name several."""

    def receive(self) -> list[Notice]:
        """Reads on past other people's messages, so that a flood of them cannot delay ours."""
        deadline, wait = time.monotonic() + _LONG_POLL, _LONG_POLL
        while messages := self._queue.receive(wait):
            notices = [notice for message in messages for notice in self._sort(message)]
            if notices or time.monotonic() >= deadline:
                return notices
            wait = 1  # With 0, SQS would ask only some of its servers.
        return []

    def acknowledge(self, notice: Notice) -> None:
        outstanding = self._outstanding.get(notice.receipt) or set()
        outstanding.discard(notice.provider_id.rpartition("/")[2])
        if not outstanding:
            self._queue.delete(notice.receipt)

    def _sort(self, message: Message) -> list[Notice]:
        if (event := events.parse(message.body)) is None:
            self._drop(message)
            return []
        try:
            shown = self._instances.by_id(event.instance_ids)
        except TryAgainError:
            return []  # Its zone may be down, which must not hold up the rest.
        ours = [each for each in shown if tags.is_ours(each, self._cluster)]
        if event.kind is NoticeKind.INTERRUPTION:
            for each in ours:
                zone = each["Placement"]["AvailabilityZone"]
                self._shortages.note_interruption(each["InstanceType"], zone)
        alive = [each for each in ours if state_of(each) is not MachineState.TERMINATED]
        outstanding = {each["InstanceId"] for each in alive}
        if message.age < self._lag:
            # The rest may be ours, and too new for reads to show that.
            decided = ours + [each for each in shown if not self._instances.may_prove_ours(each)]
            outstanding |= event.instance_ids - {each["InstanceId"] for each in decided}
        if outstanding:
            self._outstanding.put(message.receipt, outstanding)
        else:
            self._drop(message)
        return [
            Notice(
                provider_id=provider_id_of(each),
                kind=event.kind,
                message=event.message,
                receipt=message.receipt,
            )
            for each in alive
        ]

    def _drop(self, message: Message) -> None:
        # It comes again, and a warning that arrived with it cannot wait.
        with suppress(BackendError):
            self._queue.delete(message.receipt)
