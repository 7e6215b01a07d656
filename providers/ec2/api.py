"""The one way to AWS: a client that never retries, and its errors as the SDK's."""

import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config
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
_PASSING = {
    "ExpiredToken",
    "IncorrectInstanceState",
    "IncorrectState",
    "InvalidInstanceID.NotFound",
    "RequestExpired",
    "RequestLimitExceeded",
    "RequestResourceCountExceeded",
    "Throttling",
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


class Api:
    def __init__(self, settings: Ec2Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._client: Any = None

    def call(self, action: str, **parameters: Any) -> Json:
        """Make one request, such as `run_instances`."""
        try:
            reply: Json = getattr(self._connect(), action)(**parameters)
        except exceptions.ClientError as error:
            raise _translate(error) from error
        except _LOCAL_FAULTS as error:
            self.close()  # A client looks for credentials only when it is made.
            fix = "correct the AWS credentials or settings of the provider's process"
            raise SetupError(_one_line(error), fix) from error
        except (exceptions.BotoCoreError, ResponseParserError) as error:
            raise TryAgainError(f"no usable answer from EC2: {_one_line(error)}") from error
        return reply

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
            client, self._client = self._client, None
        if client:
            client.close()

    def _connect(self) -> Any:
        # Not in __init__, because finding credentials can itself need the network.
        with self._lock:
            if self._client is None:
                session = boto3.Session(profile_name=self._settings.profile)
                try:
                    self._client = session.client("ec2", self._settings.region, config=_CONFIG)
                except ValueError as error:
                    raise SetupError(_one_line(error), "correct AWS_ENDPOINT_URL") from error
            return self._client


def _translate(error: exceptions.ClientError) -> BackendError:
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
    if code == "UnauthorizedOperation":
        return SetupError(problem, f"allow ec2:{action}, as examples/ec2-iam-policy.json does")
    if code == "TagLimitExceeded":
        return SetupError(problem, "remove some of the instance's own tags")
    if code in ("AuthFailure", "InvalidClientTokenId", "SignatureDoesNotMatch"):
        return SetupError(problem, "correct the provider's AWS credentials and its clock")
    return SetupError(problem, "correct the group's machine section or the backend's region")


def _one_line(message: object) -> str:
    text = str(message).partition("Encoded authorization failure message")[0]
    return " ".join(text.split())[:400]
