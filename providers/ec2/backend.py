"""The backend contract on EC2. Its hosts are the region's availability zones."""

import threading
import time
from collections.abc import Iterator, Sequence

from cloudprovider.sdk import (
    Adoptee,
    Backend,
    Finding,
    Inquiry,
    Launch,
    Listing,
    Machine,
    MachineRef,
    MachineState,
    MachineType,
    NoCapacityError,
    Notice,
    Proposal,
    Record,
    RefusedError,
    ResizeMode,
    Shape,
    SleepMode,
    TryAgainError,
)
from providers.ec2 import discovery, preflight, tags
from providers.ec2.adoption import Adopter
from providers.ec2.api import Api, Json, is_shortage
from providers.ec2.catalog import Catalog
from providers.ec2.instances import Instances, reason_of, state_of
from providers.ec2.interruptions.notices import Inbox
from providers.ec2.interruptions.queue import Queue
from providers.ec2.launch.launching import Launcher
from providers.ec2.launch.shortages import Shortages
from providers.ec2.retyping import suitable_types
from providers.ec2.settings import Ec2Group, Ec2Machine, Ec2Settings

_WAIT_LIMIT = 120
"""Seconds that `stop` and `start` wait, before they let the core look at its own deadline."""
_STALE_STATE_LIMIT = 30
_CONSOLE_TAIL = 8192


class Ec2Backend(Backend[Ec2Settings, Ec2Machine]):
    """Also a `RestartResize`, `Adoption`, `Reboot`, `Sleep`, `Notices`, `Lookup` and `Console`."""

    settings_model = Ec2Settings
    machine_model = Ec2Machine
    inventory_interval = 60  # botocore takes over a second of CPU to parse 1,000 instances.

    def __init__(self, cluster: str, settings: Ec2Settings) -> None:
        super().__init__(cluster, settings)
        self._api = Api(settings)
        self._catalog = Catalog(self._api)
        self._instances = Instances(self._api, self._catalog, cluster, settings.lag)
        self._adopter = Adopter(self._api, self._instances, cluster, settings)
        self._closed = threading.Event()
        shortages = Shortages()
        self._launcher = Launcher(
            self._api, self._catalog, self._instances, shortages, cluster, settings, self._closed
        )
        name = settings.interruption_queue
        self._queue = Queue(Api(settings, "sqs"), name) if name else None
        self._inbox = self._queue and Inbox(
            self._queue, self._instances, shortages, cluster, settings.lag
        )

    @classmethod
    def validate_group(cls, group: Ec2Group) -> None:
        if group.resize and group.resize.mode is ResizeMode.HOTPLUG:
            raise ValueError(
                "EC2 cannot add vCPUs or memory to a running instance: use resize: {mode: restart, "
                "types: [...]}, which stops it, or mode: balloon, which pays for a large one"
            )
        if group.size:
            raise ValueError(
                "on EC2 the instance type sets the size: remove cpu and memory "
                "(with mode: balloon, keep those and remove maxCpu and maxMemory)"
            )
        if group.resize and group.machine.market == "spot":
            raise ValueError("a spot instance cannot change type: remove resize, or market: spot")
        if group.standby is SleepMode.PAUSED:
            raise ValueError("EC2 cannot pause an instance, only stop it: set standby.mode: saved")
        if group.standby and "spot" in group.machine.markets:
            raise ValueError("a spot instance cannot be stopped for standby: set market: on-demand")

    @classmethod
    def discover(cls, inquiry: Inquiry) -> Proposal:
        return discovery.propose(inquiry)

    def hosts(self) -> Sequence[str]:
        return self._catalog.zones()

    def describe(self, group: Ec2Group) -> Shape:
        return self._launcher.describe(group).shape(self.settings.region)

    def list_machines(self, host: str) -> Listing:
        return self._listing(self._instances.find(host))

    def look_up(self, machines: Sequence[MachineRef]) -> Listing:
        return self._listing(self._instances.look_up(machines))

    def create(self, launch: Launch[Ec2Machine]) -> Machine:
        return self._instances.as_machine(self._launcher.launch(launch))

    def delete(self, machine: MachineRef) -> None:
        self._launcher.abandon(machine.name)
        if machine.provider_id:
            found = self._instances.look_up([machine])
        else:
            found = self._instances.find(machine.host, machine.name)
        for instance in found:
            if state_of(instance) is not MachineState.TERMINATED:
                if not tags.is_launched(instance, self.cluster):
                    raise RefusedError(f"{machine.name} is adopted: use hotnode release")
                # One ID a request: in a batch, one protected instance would fail the others.
                self._api.call("terminate_instances", InstanceIds=[instance["InstanceId"]])

    def save_record(self, machine: Machine, record: Record) -> None:
        self._instances.save_record(machine, record)

    def check(self, groups: Sequence[Ec2Group]) -> Sequence[Finding]:
        found = preflight.findings(self._api, self._catalog, self._instances, self.cluster, groups)
        return [*found, *(preflight.queue_findings(self._queue) if self._queue else ())]

    def close(self) -> None:
        self._closed.set()
        self._api.close()
        if self._queue:
            self._queue.close()

    def types_for(self, machine: Machine, names: Sequence[str]) -> Sequence[MachineType]:
        return suitable_types(self._api, self._catalog, self._consenting(machine), names)

    def stop(self, machine: Machine) -> None:
        self._api.call("stop_instances", InstanceIds=[self._instances.get(machine)["InstanceId"]])
        for instance in self._watch(machine):
            if instance["State"]["Name"] == "stopped":
                return
        raise TryAgainError(f"{machine.name} is still stopping")

    def retype(self, machine: Machine, type_name: str) -> None:
        instance = self._instances.get(machine)
        # A stopped instance is always told, because the type that we read may be stale.
        if state_of(instance) is MachineState.STOPPED or instance["InstanceType"] != type_name:
            self._api.call(
                "modify_instance_attribute",
                InstanceId=instance["InstanceId"],
                InstanceType={"Value": type_name},
            )

    def start(self, machine: Machine) -> None:
        self._api.call("start_instances", InstanceIds=[self._instances.get(machine)["InstanceId"]])
        # An accepted start can fall back to stopped, but a stale read looks just the same.
        trusted_from = time.monotonic() + min(self.settings.lag, _STALE_STATE_LIMIT)
        for instance in self._watch(machine):
            if state_of(instance) is MachineState.RUNNING:
                return
            if state_of(instance) is MachineState.STARTING:
                trusted_from = 0
            elif instance["State"]["Name"] == "stopped" and time.monotonic() >= trusted_from:
                is_full = is_shortage(instance.get("StateReason", {}).get("Code", ""))
                problem = f"{machine.name} did not start: {reason_of(instance)}"
                raise NoCapacityError(problem) if is_full else RefusedError(problem)
        raise TryAgainError(f"{machine.name} is still starting")

    def reboot(self, machine: Machine) -> None:
        instance = self._consenting(machine)
        state, identities = instance["State"]["Name"], [instance["InstanceId"]]
        if state == "stopping":
            raise TryAgainError(f"{machine.name} is still stopping")
        if state == "stopped":
            self._api.call("start_instances", InstanceIds=identities)
        elif state == "running":
            # EC2 resets a guest that has not shut down within a few minutes.
            self._api.call("reboot_instances", InstanceIds=identities)

    def sleep(self, machine: Machine, mode: SleepMode) -> None:
        self._api.call("stop_instances", InstanceIds=[self._launched(machine)["InstanceId"]])

    def wake(self, machine: Machine) -> None:
        self._launched(machine)
        # EC2 refuses a start until the stop has ended, which can outlast the core's retries.
        if all(instance["State"]["Name"] == "stopping" for instance in self._watch(machine)):
            raise TryAgainError(f"{machine.name} is still stopping")
        # Also if it seems to run, as that may be a stale read. A shortage can show only later.
        self.start(machine)

    def receive_notices(self) -> Sequence[Notice]:
        return self._inbox.receive() if self._inbox else ()

    def acknowledge(self, notice: Notice) -> None:
        if self._inbox:
            self._inbox.acknowledge(notice)

    def find_adoptee(self, host: str, name: str, group: Ec2Group) -> Adoptee | None:
        return self._adopter.find(host, name)

    def adopt(self, machine: Machine, record: Record) -> None:
        self._adopter.adopt(machine, record)

    def release(self, machine: Machine) -> None:
        self._adopter.release(machine)

    def console_tail(self, machine: Machine) -> str:
        instance = self._instances.get(machine)
        is_nitro = self._catalog.type(instance["InstanceType"]).facts.get("Hypervisor") == "nitro"
        reply = self._api.call(
            "get_console_output", InstanceId=instance["InstanceId"], Latest=is_nitro
        )
        return str(reply.get("Output", ""))[-_CONSOLE_TAIL:]

    def _watch(self, machine: Machine) -> Iterator[Json]:
        deadline, pause = time.monotonic() + _WAIT_LIMIT, 0.1
        while time.monotonic() < deadline:
            yield self._instances.get(machine)
            if self._closed.wait(pause):
                return
            pause = min(2 * pause, 5)

    def _consenting(self, machine: Machine) -> Json:
        """Return its instance, unless that is adopted and its owner has withdrawn consent."""
        instance = self._instances.get(machine)
        if tags.is_adopted(instance, self.cluster):
            self._adopter.require_consent(instance)
        return instance

    def _launched(self, machine: Machine) -> Json:
        instance = self._instances.get(machine)
        if tags.is_adopted(instance, self.cluster):
            raise RefusedError(f"{machine.name} is adopted, and never sleeps")
        return instance

    def _listing(self, instances: list[Json]) -> Listing:
        machines = tuple(map(self._instances.as_machine, instances))
        return Listing(machines=machines, lag=self.settings.lag)
