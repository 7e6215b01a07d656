"""Reads the EventBridge events that warn about instances."""

import json
from dataclasses import dataclass

from cloudprovider.sdk import NoticeKind
from providers.ec2.instances import INSTANCE_ID

_LONGEST_MESSAGE = 200


@dataclass(frozen=True)
class Event:
    kind: NoticeKind
    message: str
    instance_ids: frozenset[str]


def parse(body: str) -> Event | None:
    """Return None for anything else, however malformed."""
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return None
    match document:
        case {
            "source": "aws.ec2",
            "detail-type": "EC2 Spot Instance Interruption Warning",
            "detail": {"instance-id": str(identity)},
        }:
            message = "EC2 reclaims this spot instance within two minutes"
            return _event(NoticeKind.INTERRUPTION, message, [identity])
        case {
            "source": "aws.ec2",
            "detail-type": "EC2 Instance Rebalance Recommendation",
            "detail": {"instance-id": str(identity)},
        }:
            message = "EC2 says that this spot instance is at a raised risk of interruption"
            return _event(NoticeKind.ADVICE, message, [identity])
        case {
            "source": "aws.health",
            "detail": {
                "service": "EC2",
                "eventTypeCategory": "scheduledChange",
                "eventTypeCode": str(code),
                "affectedEntities": list(entities),
            } as detail,
        } if detail.get("statusCode") != "closed":
            when = f" for {detail['startTime']}" if "startTime" in detail else ""
            named = [str(each.get("entityValue")) for each in entities if isinstance(each, dict)]
            return _event(NoticeKind.ADVICE, f"AWS has scheduled {code}{when}", named)
    return None


def _event(kind: NoticeKind, message: str, named: list[str]) -> Event:
    one_line = " ".join(message.split())[:_LONGEST_MESSAGE]
    return Event(kind, one_line, frozenset(filter(INSTANCE_ID.fullmatch, named)))
