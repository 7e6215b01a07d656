"""The EC2 backend's part of the config file."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from cloudprovider.sdk import GroupSpec, Seconds, Settings

# EC2 allows 50. hotnode needs up to 21, and a launch template may add some.
_MAX_TAGS = 25
# In a shortage, a launch makes a request for each type in each subnet and market.
_MAX_TYPES = 20


def _like(pattern: str, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {what}")
        return text

    return AfterValidator(check)


Region = Annotated[str, _like(r"[a-z]+(-[a-z]+)+-\d+", "a region such as eu-west-1")]
TypeName = Annotated[str, _like(r"[a-z0-9-]+\.[a-z0-9-]+", "an instance type such as m5.large")]
ImageId = Annotated[str, _like(r"ami-[0-9a-f]+", "an image ID such as ami-0abc")]
SubnetId = Annotated[str, _like(r"subnet-[0-9a-f]+", "a subnet ID such as subnet-0abc")]
GroupId = Annotated[str, _like(r"sg-[0-9a-f]+", "a security group ID such as sg-0abc")]
Version = Annotated[str, _like(r"[1-9]\d*|\$Default|\$Latest", "a number, $Default or $Latest")]
# Not a FIFO queue, where a message that has to wait would hold up those behind it.
QueueName = Annotated[
    str, _like(r"(https?://[^/\s]+/\d+/)?[\w-]{1,80}", "the name or URL of a standard SQS queue")
]


class Ec2Settings(Settings):
    region: Region
    profile: str | None = None
    lag: Seconds = Field(default=5 * 60, ge=0)
    launch_rate: float = Field(default=2, ge=0.1)
    interruption_queue: QueueName | None = None

    @model_validator(mode="after")
    def _queue_is_in_the_region(self) -> Self:
        named = re.match(r"https://sqs\.([\w-]+)\.amazonaws\.", self.interruption_queue or "")
        if named and named[1] != self.region:
            raise ValueError(f"interruptionQueue is in {named[1]}: use a queue in {self.region}")
        return self


class Ec2Machine(Settings):
    instance_type: TypeName | None = None
    instance_types: tuple[TypeName, ...] = Field(default=(), max_length=_MAX_TYPES)
    image: ImageId | None = None
    subnets: tuple[SubnetId, ...] = ()
    launch_template: str | None = Field(default=None, min_length=1)
    launch_template_version: Version = "$Default"
    market: Literal["on-demand", "spot", "spot-or-on-demand"] = "on-demand"
    security_groups: tuple[GroupId, ...] = ()
    instance_profile: str | None = None
    key_name: str | None = None
    tags: dict[str, str] = Field(default_factory=dict, max_length=_MAX_TAGS)

    @property
    def types(self) -> tuple[str, ...]:
        """In order of preference. Empty where the launch template names the type."""
        return (self.instance_type,) if self.instance_type else self.instance_types

    @property
    def markets(self) -> list[str]:
        """In order of preference."""
        return self.market.split("-or-")

    @field_validator("subnets", "instance_types")
    @classmethod
    def _each_once(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names))

    @field_validator("tags")
    @classmethod
    def _acceptable_to_ec2(cls, tags: dict[str, str]) -> dict[str, str]:
        for key, value in tags.items():
            if key.lower().startswith(("aws:", "hotnode:")):
                raise ValueError(f"{key!r} has a reserved prefix: choose another key")
            if not 0 < len(key) < 128 or len(value) > 256:
                raise ValueError(f"{key!r}: a key has 1 to 127 characters, and a value up to 256")
        return tags

    @model_validator(mode="after")
    def _enough_to_launch(self) -> Self:
        if self.instance_type and self.instance_types:
            raise ValueError("give instanceType or instanceTypes, not both")
        if self.launch_template:
            return self
        needed = {"instanceType": self.types, "image": self.image, "subnets": self.subnets}
        if missing := [key for key, value in needed.items() if not value]:
            raise ValueError(f"give {' and '.join(missing)}, or a launchTemplate")
        if self.launch_template_version != "$Default":
            raise ValueError("launchTemplateVersion needs a launchTemplate")
        return self


Ec2Group = GroupSpec[Ec2Machine]
