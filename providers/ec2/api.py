"""The one way to AWS: a client that never retries, and its errors as the SDK's."""

import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.credentials import Credentials, RefreshableCredentials
from botocore.parsers import ResponseParserError

from cloudprovider.sdk import (
    BackendError,
    MisconfiguredError,
    NoCapacityError,
    RefusedError,
    TryAgainError,
)
from providers.ec2.settings import Ec2Settings

Json = dict[str, Any]

_CONFIG = Config(
    # A shortage is an HTTP 500, which botocore would repeat instead of letting us move on.
    retries={"total_max_attempts": 1},
    connect_timeout=5,
    read_timeout=30,
    max_pool_connections=50,
    user_agent_extra="hotnode",
)

_SHORTAGE = re.compile(
    r"(Server\.)?Insufficient\w*Capacity\w*|InsufficientFreeAddressesInSubnet|UnfulfillableCapacity"
    r"|(Client\.)?(Vcpu|Instance|Volume|NetworkInterface|PrivateIpAddress)LimitExceeded"
    r"|MaxSpotInstanceCountExceeded|MaxIOPSLimitExceeded|ReservationCapacityExceeded"
    r"|SpotMaxPriceTooLow|Unsupported"
)
NO_SPOT_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
_BAD_KEYS = {
    "AuthFailure",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}
_EXPIRED = {"ExpiredToken", "ExpiredTokenException", "RequestExpired"}
_DENIED = {"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}
_PASSING = {
    *_EXPIRED,
    "IncorrectInstanceState",
    "IncorrectState",
    "InvalidInstanceID.NotFound",
    "RequestLimitExceeded",
    "RequestResourceCountExceeded",
    "RequestThrottled",
    "Throttling",
    "ThrottlingException",
}
_REFUSALS = {
    "IdempotentInstanceTerminated",
    "InvalidInstanceAttributeValue",
    "OperationNotPermitted",
    "UnsupportedOperation",
}
_LOCAL_FAULTS = (
    exceptions.ConfigParseError,
    exceptions.NoCredentialsError,
    exceptions.ParamValidationError,
    exceptions.PartialCredentialsError,
    exceptions.ProfileNotFound,
    exceptions.SSOError,
)


class SetupError(MisconfiguredError):
    """Keeps the problem and its fix apart, for `check`."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem}: {fix}")
        self.problem = problem
        self.fix = fix


def is_shortage(code: str) -> bool:
    return bool(_SHORTAGE.fullmatch(code))


def code_of(error: Exception) -> str:
    """Return the AWS error code behind `error`, if there is one."""
    cause = error.__cause__
    if isinstance(cause, exceptions.ClientError):
        return cause.response.get("Error", {}).get("Code", "")
    return ""


def filters(wanted: Mapping[str, str | list[str]]) -> list[Json]:
    """Every name must match one of its values. Wildcards in those are taken literally."""
    lists = {name: [each] if isinstance(each, str) else each for name, each in wanted.items()}
    return [
        {"Name": name, "Values": [re.sub(r"[*?\\]", r"\\\g<0>", value) for value in values]}
        for name, values in lists.items()
    ]


class _Connection(NamedTuple):
    client: Any
    credentials: Credentials | None


class Api:
    def __init__(self, settings: Ec2Settings, service: Literal["ec2", "sqs"] = "ec2") -> None:
        self._settings = settings
        self._service = service
        self._lock = threading.Lock()
        self._connection: _Connection | None = None

    def call(self, action: str, **parameters: Any) -> Json:
        """Make one request, such as `run_instances`."""
        try:
            return self._send(self._connect(), action, parameters)
        except _LOCAL_FAULTS as error:
            self.close()  # A client looks for credentials only when it is made.
            fix = "correct the AWS credentials or settings of the provider's process"
            raise SetupError(_one_line(error), fix) from error
        except (exceptions.BotoCoreError, ResponseParserError) as error:
            problem = f"no usable answer from {self._service.upper()}: {_one_line(error)}"
            raise TryAgainError(problem) from error

    def pages(self, action: str, key: str, **parameters: Any) -> Iterator[Json]:
        """Yield the items under `key` from every page. An empty page need not be the last."""
        while True:
            page = self.call(action, **parameters)
            yield from page[key]
            if not page.get("NextToken"):
                return
            parameters["NextToken"] = page["NextToken"]

    def rehearse(self, action: str, **parameters: Any) -> None:
        """Raise what a dry run of the request finds wrong."""
        try:
            self.call(action, DryRun=True, **parameters)
        except BackendError as error:
            if code_of(error) != "DryRunOperation":
                raise

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
        if connection:
            connection.client.close()

    def _send(self, connection: _Connection, action: str, parameters: Json) -> Json:
        try:
            reply: Json = getattr(connection.client, action)(**parameters)
        except exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            may_be_the_keys = code in _BAD_KEYS | _EXPIRED | _DENIED
            if may_be_the_keys and self._are_replaced(connection.credentials):
                self.close()
                raise TryAgainError(f"{code}: the AWS keys have been replaced since") from error
            raise _translate(error, self._service) from error
        return reply

    def _are_replaced(self, used: Credentials | None) -> bool:
        """botocore renews a role's credentials, but reads static keys only once."""
        if used is None or isinstance(used, RefreshableCredentials):
            return False
        current = boto3.Session(profile_name=self._settings.profile).get_credentials()
        return current is None or current.get_frozen_credentials() != used.get_frozen_credentials()

    def _connect(self) -> _Connection:
        # Not in __init__, because finding credentials can itself need the network.
        with self._lock:
            if self._connection is None:
                session = boto3.Session(profile_name=self._settings.profile)
                try:
                    client = session.client(self._service, self._settings.region, config=_CONFIG)
                except ValueError as error:
                    raise SetupError(_one_line(error), "correct AWS_ENDPOINT_URL") from error
                self._connection = _Connection(client, session.get_credentials())
            return self._connection


def _translate(error: exceptions.ClientError, service: str) -> BackendError:
    details, action = error.response.get("Error", {}), error.operation_name
    code = details.get("Code", "")
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    problem = _one_line(f"{action}: {code}: {details.get('Message', '')}").rstrip(".: ")
    if action in ("RunInstances", "StartInstances") and is_shortage(code):
        return NoCapacityError(problem)
    if code in _PASSING or status >= 500 or status in (408, 429):
        return TryAgainError(problem)
    if code in _REFUSALS:
        return RefusedError(problem)
    return SetupError(problem, _fix(code, service, action))


def _fix(code: str, service: str, action: str) -> str:
    if code in _DENIED:
        return f"allow {service}:{action}, as examples/ec2-iam-policy.json does"
    if code in _BAD_KEYS:
        return "correct the provider's AWS credentials and its clock"
    if code == NO_SPOT_ROLE:
        return "run aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"
    if code == "TagLimitExceeded":
        return "remove some of the instance's own tags"
    if service == "sqs":
        return "create the queue as docs/ec2.md shows, or correct interruptionQueue"
    return "correct the group's machine section or the backend's region"


def _one_line(message: object) -> str:
    text = str(message).partition("Encoded authorization failure message")[0]
    return " ".join(text.split())[:400]
