"""Makes moto refuse what AWS documents that it refuses, and be slow where AWS is slow."""

import base64
import copy
import os
import re
import time
import uuid
from collections import namedtuple
from contextlib import contextmanager
from urllib.parse import urlencode

from werkzeug.test import Client
from werkzeug.wrappers import Response

os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"  # They take seconds to load on each reset.

from moto.core import DEFAULT_ACCOUNT_ID
from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami
from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS, INSTANCE_TYPES
from moto.ec2.models.instances import InstanceState, Reservation, StateReason
from moto.ec2.utils import random_instance_id, random_reservation_id
from moto.moto_server.werkzeug_app import create_backend_app

from tests.support import ec2_iam

REGION = "eu-west-1"
ZONES = [f"{REGION}{letter}" for letter in "abc"]
IMAGE, ARM_IMAGE = "ami-0abc", "ami-0a64"

_CODES = {"pending": 0, "running": 16, "shutting-down": 32, "terminated": 48}
_CODES |= {"stopping": 64, "stopped": 80}
_OFFERED = {
    (each["InstanceType"], each["Location"])
    for each in INSTANCE_TYPE_OFFERINGS["availability-zone"][REGION]
}
_SHORTAGE = "InsufficientInstanceCapacity"
_SHUTDOWN = "Client.UserInitiatedShutdown"

Seen = namedtuple("Seen", "id state type size zone market tags user_data address")


class AwsError(Exception):
    def __init__(self, code, message, status=400):
        self.code, self.message, self.status = code, message, status


def _refuse(condition, code, message, status=400):
    if condition:
        raise AwsError(code, message, status)


def _values(parameters, pattern):
    return [value for key, value in parameters.items() if re.fullmatch(pattern, key)]


def _tags_in(parameters):
    keys = [key for key in parameters if re.fullmatch(r"Tag\.\d+\.Key", key)]
    return {parameters[key]: parameters.get(key.replace("Key", "Value")) for key in keys}


class StrictEc2:
    """One region. Tests set the attributes in `reset`, and use the public methods."""

    def __init__(self, lock):
        self._lock = lock
        self._server = Client(create_backend_app("ec2"))

    def reset(self):
        self.hide_new = False
        """New instances are missing from every request until `reveal()`."""
        self.hold_tags = False
        """CreateTags takes effect only at `reveal()`."""
        self.stale_tags = {}
        """By instance ID, what DescribeInstances shows and filters on instead of its tags."""
        self.policy = None
        """IAM statements that bind all but the bystander, in requests that name an instance."""
        self.transition_time = 0.05
        """Seconds spent pending, stopping or shutting down."""
        self.is_full = lambda kind, zone, market: False
        self.starts_fail_late = False
        """A start without capacity is accepted, and then falls back to stopped."""
        self.page_limit = 1000
        """AWS may return fewer results than were asked for."""
        self.spot_keeps_token = True
        """Otherwise reads show a spot instance with a client token of the spot service's own."""
        self.next_address = None
        self._hidden, self._held_tags, self._tokens, self._transitions = set(), [], {}, {}

        self.moto = ec2_backends[DEFAULT_ACCOUNT_ID][REGION]
        self.moto.reset()
        self.moto.describe_tags = self._indexed(self.moto.describe_tags)
        for image, architecture in (IMAGE, "x86_64"), (ARM_IMAGE, "arm64"):
            facts = {"virtualization_type": "hvm", "root_device_type": "ebs"}
            self.moto.amis[image] = Ami(self.moto, image, architecture=architecture, **facts)
        vpc = self.moto.create_vpc("10.0.0.0/16").id
        self.subnets = [
            self.moto.create_subnet(vpc, f"10.0.{16 * index}.0/20", availability_zone=zone).id
            for index, zone in enumerate(ZONES)
        ]
        self.security_group = self.moto.create_security_group("nodes", "nodes", vpc).id

    def _indexed(self, describe_tags):
        """moto scans every tag in the region for each instance, which rules out large fleets."""

        def indexed(filters=None):
            if list(filters or ()) != ["resource-id"]:
                return describe_tags(filters)
            return [
                {"resource_id": resource, "key": key, "value": value}
                for resource in filters["resource-id"]
                for key, value in self.moto.tags.get(resource, {}).items()
            ]

        return indexed

    def instances(self):
        """The truth, hidden instances included, less terminated ones."""
        with self._lock:
            self._advance()
            return [
                Seen(
                    each.id,
                    each.state,
                    each.instance_type,
                    _size(each.instance_type),
                    each.availability_zone,
                    each.lifecycle or "on-demand",
                    dict(self.moto.tags.get(each.id, {})),
                    base64.b64decode(str(each.user_data or "")),
                    each.private_ip,
                )
                for each in self.moto.all_instances()
                if each.state not in ("shutting-down", "terminated")
            ]

    def resources(self):
        with self._lock:
            return {*(each.id for each in self.instances()), *self.moto.volumes, *self.moto.enis}

    def reveal(self):
        with self._lock:
            self.hide_new = self.hold_tags = False
            self._hidden.clear()
            while self._held_tags:
                self._held_tags.pop(0)()

    def alter(self, instance_id, tags=None, **attributes):
        """Set what only AWS can, or what moto does not model."""
        with self._lock:
            vars(self.moto.get_instance(instance_id)).update(attributes)
            self.moto.tags[instance_id].update(tags or {})

    def copy(self, instance_id, client_token, tags):
        """Add a look-alike instance, far faster than moto can launch one."""
        with self._lock:
            twin = copy.copy(self.moto.get_instance(instance_id))
            twin.id, twin.client_token = random_instance_id(), client_token
            twin._private_ips = set()
            reservation = Reservation(random_reservation_id())
            reservation.instances = [twin]
            self.moto.reservations[reservation.id] = reservation
            self.moto.tags[twin.id] = self.moto.tags[instance_id] | tags

    def reclaim(self, instance_id, code="Server.SpotInstanceTermination"):
        with self._lock:
            self._terminate(self.moto.get_instance(instance_id), code)

    def zones_named(self, parameters):
        subnets = _values(parameters, r"(NetworkInterface\.\d+\.)?SubnetId")
        instances = map(self.moto.get_instance_by_id, _values(parameters, r"InstanceId(\.\d+)?"))
        return {
            *(value for value in _values(parameters, r"Filter.*") if value in ZONES),
            *(ZONES[self.subnets.index(each)] for each in subnets if each in self.subnets),
            *(each.availability_zone for each in instances if each),
        }

    def handle(self, parameters, authorization):
        self._advance()
        _refuse(f"/{REGION}/" not in authorization, "AuthFailure", "the wrong region", 401)
        values = _values(parameters, r"Filter\.\d+\.Value\.\d+")
        _refuse(len(values) > 200, "FilterLimitExceeded", "at most 200 filter values")
        named = _values(parameters, r"(Instance|Resource)Id(\.\d+)?")
        _refuse(len(named) > 1000, "InvalidParameterValue", "at most 1000 IDs")
        _refuse(self._hidden & set(named), "InvalidInstanceID.NotFound", f"no such ID in {named}")
        for key in _values(parameters, r".*Tag\.\d+\.Key"):
            _refuse(key.startswith("aws:") or len(key) > 128, "InvalidParameterValue", "tag key")
        for value in _values(parameters, r".*Tag\.\d+\.Value"):
            _refuse(len(value) > 256, "InvalidParameterValue", "a tag value is too long")
        if self.policy is not None and "bystander" not in authorization:
            self._authorize(parameters, named)
        rule = getattr(self, f"_on_{parameters['Action']}", None)
        if rule is None or ("DryRun" in parameters and parameters["Action"] != "RunInstances"):
            return self._forward(parameters, authorization)
        return rule(
            parameters, lambda **changes: self._forward(parameters | changes, authorization)
        )

    def _authorize(self, parameters, instance_ids):
        action, asked = parameters["Action"], _tags_in(parameters)
        for each in instance_ids:
            is_allowed = ec2_iam.allows(self.policy, action, self.moto.tags[each], asked)
            _refuse(not is_allowed, "UnauthorizedOperation", "You are not authorized", 403)

    def _forward(self, parameters, authorization):
        return self._server.post(
            "/",
            data=urlencode(parameters),
            content_type="application/x-www-form-urlencoded",
            headers={"Authorization": authorization},
        )

    def _on_RunInstances(self, parameters, forward):
        template = self._template(parameters)
        kind = parameters.get("InstanceType") or template.get("InstanceType")
        image = self.moto.amis.get(parameters.get("ImageId") or template.get("ImageId"))
        zone = next(iter(self.zones_named(parameters)), ZONES[0])
        self._check_launch(parameters, template, kind, image)
        _refuse((kind, zone) not in _OFFERED, "Unsupported", f"{kind} is not offered in {zone}")
        if "DryRun" in parameters:
            return forward()

        # A token holds within one zone, and binds its parameters even if the launch fails.
        memory = self._tokens.setdefault((parameters["ClientToken"], zone), {"asked": parameters})
        _refuse(memory["asked"] != parameters, "IdempotentParameterMismatch", "they differ")
        if "reply" in memory:
            is_gone = any(each.state == "terminated" for each in memory["instances"])
            _refuse(is_gone, "IdempotentInstanceTerminated", "its instance is terminated")
            return memory["reply"]
        market = parameters.get("InstanceMarketOptions.MarketType", "on-demand")
        _refuse(self.is_full(kind, zone, market), _SHORTAGE, f"no {kind} in {zone}", 500)

        address = {"PrivateIpAddress": self.next_address} if self.next_address else {}
        reply = forward(MinCount=parameters["MaxCount"], **address)
        if reply.status_code == 200:
            reservation = next(reversed(self.moto.reservations.values()))
            memory.update(reply=reply, instances=list(reservation.instances))
            reply.set_data(reply.get_data().replace(b">running<", b">pending<"))
            for instance in reservation.instances:
                instance.ena_support, instance.current_instance_boot_mode = True, "uefi"
                instance.nics[0].delete_on_termination = True
                instance.disable_api_termination = parameters.get("DisableApiTermination") == "true"
                if market == "spot" and not self.spot_keeps_token:
                    instance.client_token = str(uuid.uuid4())
                self._move(instance, "pending", "running")
                if self.hide_new:
                    self._hidden.add(instance.id)
        return reply

    def _template(self, parameters):
        prefix = "LaunchTemplate."
        named = {key.removeprefix(prefix): parameters[key] for key in parameters if prefix in key}
        return self.moto._get_template_from_args(named).data if named else {}

    def _check_launch(self, parameters, template, kind, image):
        invalid, clash = "InvalidParameterValue", "InvalidParameterCombination"
        _refuse(len(parameters["ClientToken"]) > 64, invalid, "the client token is too long")
        user_data = base64.b64decode(parameters.get("UserData", ""))
        _refuse(len(user_data) > 16384, invalid, "user data is limited to 16384 bytes")
        _refuse(kind not in INSTANCE_TYPES, invalid, f"no instance type {kind}")
        _refuse(image is None, "InvalidAMIID.NotFound", "no such image")
        _refuse(image.architecture not in _architectures(kind), invalid, "architectures differ")
        if template.get("NetworkInterfaces") or _values(parameters, r"NetworkInterface\..*"):
            outside = _values(parameters, r"SubnetId|SecurityGroupId\.\d+")
            _refuse(outside, clash, "interfaces exclude an instance-level subnet or group")
        if template.get("MetadataOptions", {}).get("InstanceMetadataTags") == "enabled":
            for key in _values(parameters, r".*Tag\.\d+\.Key"):
                _refuse(re.search(r"[^\w+=,.@:-]", key), invalid, f"{key} is not a valid tag key")

    def _on_DescribeInstances(self, parameters, forward):
        size = int(parameters.get("MaxResults", 1000))
        _refuse(not 5 <= size <= 1000, "InvalidParameterValue", "MaxResults is out of range")
        with self._without_hidden(), self._with_stale_tags():
            if _values(parameters, r"InstanceId\.\d+"):
                return forward()
            return forward(MaxResults=min(size, self.page_limit))

    @contextmanager
    def _without_hidden(self):
        everything = self.moto.reservations
        self.moto.reservations = {
            key: each
            for key, each in everything.items()
            if each.instances[0].id not in self._hidden
        }
        try:
            yield
        finally:
            self.moto.reservations = everything

    @contextmanager
    def _with_stale_tags(self):
        truth = {each: self.moto.tags[each] for each in self.stale_tags}
        self.moto.tags.update(self.stale_tags)
        try:
            yield
        finally:
            self.moto.tags.update(truth)

    def _on_CreateTags(self, parameters, forward):
        """Not moto's, which counts the aws: tags towards the limit."""
        asked = {key: value or "" for key, value in _tags_in(parameters).items()}
        resources = _values(parameters, r"ResourceId\.\d+")
        for each in resources:
            counted = [key for key in self.moto.tags[each] | asked if not key.startswith("aws:")]
            _refuse(len(counted) > 50, "TagLimitExceeded", "at most 50 tags")

        def write():
            for each in resources:
                self.moto.tags[each].update(asked)

        if self.hold_tags:
            self._held_tags.append(write)
        else:
            write()
        return Response("<CreateTagsResponse><return>true</return></CreateTagsResponse>")

    def _on_DeleteTags(self, parameters, forward):
        if not _tags_in(parameters):
            for each in _values(parameters, r"ResourceId\.\d+"):
                tags = self.moto.tags[each]
                self.moto.tags[each] = {key: tags[key] for key in tags if key.startswith("aws:")}
        return forward()

    def _on_StopInstances(self, parameters, forward):
        instances = self._named(parameters, "running", "stopping", "stopped")
        for each in instances:
            cannot = each.lifecycle == "spot" or each.root_device_type != "ebs"
            _refuse(cannot, "UnsupportedOperation", f"{each.id} cannot be stopped")
        with self._moving(instances, "running", "stopping", "stopped", _SHUTDOWN):
            return forward()

    def _on_StartInstances(self, parameters, forward):
        instances = self._named(parameters, "stopped", "pending", "running")
        is_full = any(
            each.state == "stopped"
            and self.is_full(each.instance_type, each.availability_zone, "on-demand")
            for each in instances
        )
        _refuse(is_full and not self.starts_fail_late, _SHORTAGE, "no capacity", 500)
        outcome = ("stopped", f"Server.{_SHORTAGE}") if is_full else ("running",)
        with self._moving(instances, "stopped", "pending", *outcome):
            return forward()

    def _on_RebootInstances(self, parameters, forward):
        self._named(parameters, "running")
        return forward()

    def _on_TerminateInstances(self, parameters, forward):
        instances = self._named(parameters, *_CODES)
        for each in instances:
            _refuse(each.disable_api_termination, "OperationNotPermitted", "it is protected")
        for each in instances:
            if each.state not in ("shutting-down", "terminated"):
                self._terminate(each, _SHUTDOWN)
        return Response("<TerminateInstancesResponse/>")

    def _on_ModifyInstanceAttribute(self, parameters, forward):
        if kind := parameters.get("InstanceType.Value"):
            for each in self._named(parameters, "stopped"):
                _refuse(kind not in INSTANCE_TYPES, "InvalidInstanceAttributeValue", "no such type")
                fits = each.architecture in _architectures(kind)
                _refuse(not fits, "InvalidInstanceAttributeValue", "architectures differ")
                hibernates = (each.hibernation_options or {}).get("Configured")
                _refuse(hibernates, "UnsupportedOperation", "it is set up to hibernate")
        return forward()

    def _on_GetConsoleOutput(self, parameters, forward):
        for each in self._named(parameters, *_CODES):
            is_xen = INSTANCE_TYPES[each.instance_type].get("Hypervisor") == "xen"
            is_latest = parameters.get("Latest") == "true"
            _refuse(is_xen and is_latest, "UnsupportedOperation", "Latest needs Nitro")
        return forward()

    def _named(self, parameters, *states):
        ids = _values(parameters, r"InstanceId(\.\d+)?")
        instances = [self.moto.get_instance_by_id(each) for each in ids]
        _refuse(None in instances, "InvalidInstanceID.NotFound", f"no such ID in {ids}")
        for each in instances:
            _refuse(each.state not in states, "IncorrectInstanceState", f"it is {each.state}")
        return instances

    def _terminate(self, instance, reason):
        instance.terminate()
        instance.__del__()  # Frees its address.
        instance._private_ips.clear()
        self._move(instance, "shutting-down", "terminated", reason)
        instance.state_reason = StateReason(f"{reason}: terminated", reason)

    @contextmanager
    def _moving(self, instances, start, *transition):
        """moto changes state at once. Put back what it did, and go through the state between."""
        before = [(each, each.state) for each in instances]
        yield
        for instance, state in before:
            if state == start and instance.state != start:
                self._move(instance, *transition)
            else:
                instance._state = InstanceState(state, _CODES[state])

    def _move(self, instance, now, later, reason=""):
        instance._state = InstanceState(now, _CODES[now])
        self._transitions[instance.id] = instance, later, reason, time.monotonic()

    def _advance(self):
        for instance, state, reason, since in list(self._transitions.values()):
            if time.monotonic() - since >= self.transition_time:
                instance._state = InstanceState(state, _CODES[state])
                instance.state_reason = StateReason(reason and f"{reason}: {state}", reason)
                del self._transitions[instance.id]


def _size(kind):
    facts = INSTANCE_TYPES[kind]
    return facts["VCpuInfo"]["DefaultVCpus"], facts["MemoryInfo"]["SizeInMiB"] * 2**20


def _architectures(kind):
    return INSTANCE_TYPES[kind]["ProcessorInfo"]["SupportedArchitectures"]
