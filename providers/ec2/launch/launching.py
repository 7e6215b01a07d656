"""Turns a launch into at most one instance, however often it is repeated."""

import threading
import time

from cloudprovider.sdk import (
    BackendError,
    Launch,
    MachineState,
    MisconfiguredError,
    NoCapacityError,
    RefusedError,
    TryAgainError,
)
from providers.ec2 import tags
from providers.ec2.api import NO_SPOT_ROLE, Api, Json, code_of
from providers.ec2.catalog import Catalog
from providers.ec2.instances import Instances, reason_of, state_of
from providers.ec2.launch.blueprint import Blueprint, resolve
from providers.ec2.launch.pacing import Pacer
from providers.ec2.launch.request import run_request
from providers.ec2.launch.shortages import Shortages
from providers.ec2.recent import Recent
from providers.ec2.settings import Ec2Group, Ec2Machine, Ec2Settings


class Launcher:
    def __init__(
        self,
        api: Api,
        catalog: Catalog,
        instances: Instances,
        shortages: Shortages,
        cluster: str,
        settings: Ec2Settings,
        closed: threading.Event,
    ) -> None:
        self._api = api
        self._catalog = catalog
        self._instances = instances
        self._shortages = shortages
        self._cluster = cluster
        self._lag = settings.lag
        self._closed = closed
        self._pacer = Pacer(settings.launch_rate)
        self._started = time.monotonic()
        self._blueprints: dict[str, Blueprint] = {}
        self._in_doubt_since: dict[str, float] = {}
        self._found_no_room = Recent[bool](settings.lag)
        """By name, how each launch's last attempt ended. Any other end may have made something."""
        self._unsigned: dict[str, str] = {}
        """By name, the IDs of spot instances that do not have `tags.INSTANCE` yet."""

    def describe(self, group: Ec2Group) -> Blueprint:
        blueprint = self._blueprints[group.name] = resolve(self._api, self._catalog, group)
        return blueprint

    def launch(self, launch: Launch[Ec2Machine]) -> Json:
        found_no_room = False
        try:
            instance = self._run(launch)
        except NoCapacityError:
            found_no_room = True
            raise
        except (MisconfiguredError, RefusedError) as error:
            instance = self._earlier_attempt(launch, error)
        finally:
            self._found_no_room.put(launch.name, found_no_room)
        self._in_doubt_since.pop(launch.name, None)
        if state_of(instance) is MachineState.TERMINATED:
            raise RefusedError(f"{instance['InstanceId']} was terminated: {reason_of(instance)}")
        return instance

    def abandon(self, name: str) -> None:
        """Forget a launch, and end an instance of it that no read would take for ours."""
        self._in_doubt_since.pop(name, None)
        if identity := self._unsigned.get(name):
            self._api.call("terminate_instances", InstanceIds=[identity])
            del self._unsigned[name]

    def _run(self, launch: Launch[Ec2Machine]) -> Json:
        group, blueprint = launch.group, self._blueprint(launch.group)
        offer = blueprint.offer(launch.placement)
        choices = map(blueprint.offer, blueprint.placements)
        reason = self._shortages.reason_to_avoid(group.name, offer, choices)
        if reason and self._has_no_instance(launch):
            raise NoCapacityError(f"{reason} (remembered, not tried again)")
        request = run_request(self._cluster, launch, blueprint)
        if self._closed.wait(self._pacer.reserve(time.monotonic())):
            raise TryAgainError("the provider is stopping")
        try:
            instance: Json = self._api.call("run_instances", **request)["Instances"][0]
        except BackendError as error:
            can_fall_back = code_of(error) == NO_SPOT_ROLE and "on-demand" in group.machine.markets
            if not (can_fall_back or isinstance(error, NoCapacityError)):
                raise
            self._shortages.note_refusal(group.name, offer, code_of(error), str(error))
            raise NoCapacityError(str(error)) from error
        if offer.market == "spot" and state_of(instance) is not MachineState.TERMINATED:
            self._sign(launch.name, instance["InstanceId"])
        # The reply need not show the tags yet.
        launched = tags.mark(self._cluster, launch.name) | tags.from_record(launch.record)
        return instance | {"Tags": tags.as_list(launched | tags.of(instance))}

    def _has_no_instance(self, launch: Launch[Ec2Machine]) -> bool:
        """Only then may it be turned away unsent, because the core will launch it elsewhere."""
        if (found_no_room := self._found_no_room.get(launch.name)) is not None:
            return found_no_room
        # The process before this one may have sent it, too lately for a read to show.
        reads_would_show = time.monotonic() >= self._started + self._lag
        return reads_would_show and not self._instances.find(launch.placement.host, launch.name)

    def _sign(self, name: str, identity: str) -> None:
        """The spot service launches the instance, and need not pass our client token on to it."""
        self._unsigned[name] = identity
        signature = tags.as_list({tags.INSTANCE: identity})
        try:
            self._api.call("create_tags", Resources=[identity], Tags=signature)
        except BackendError as error:
            # Any other error would tell the core that nothing was made.
            raise TryAgainError(f"{identity} is launched, but not yet tagged: {error}") from error
        del self._unsigned[name]

    def _earlier_attempt(self, launch: Launch[Ec2Machine], error: Exception) -> Json:
        """The set-up may have changed since an attempt whose answer was lost."""
        if identity := self._unsigned.get(launch.name):
            self._sign(launch.name, identity)
        if found := self._instances.find(launch.placement.host, launch.name):
            return found[0]
        if code_of(error) != "IdempotentParameterMismatch":
            raise error
        # That attempt either failed or made an instance that reads do not show yet.
        since = self._in_doubt_since.setdefault(launch.name, time.monotonic())
        if time.monotonic() - since < self._lag:
            raise TryAgainError("waiting to see whether an earlier attempt made an instance")
        raise RefusedError("the launch changed after an attempt that made no instance")

    def _blueprint(self, group: Ec2Group) -> Blueprint:
        """Launch what was last described, even if the launch template has moved on since."""
        known = self._blueprints.get(group.name)
        return known if known and known.group == group else resolve(self._api, self._catalog, group)
