"""The EC2 simulator's SQS, and events in the shape that EventBridge delivers.

queue = ec2.sqs.create_queue()          # Give queue.name or queue.url as interruptionQueue.
queue.send(spot_warning(instance_id))
until(lambda: not queue.bodies())       # It has been acknowledged, or dropped.
"""

import json
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime

from werkzeug.test import Client

from tests.support.ec2_rules import REGION, ZONES

# isort: split
# ec2_rules sets moto up, so it goes first.
from moto.core import DEFAULT_ACCOUNT_ID
from moto.moto_server.werkzeug_app import create_backend_app
from moto.sqs.models import sqs_backends

_LONGEST_POLL = 0.3
"""Instead of up to 20 s, so that no test waits long for an empty answer."""
_FROM_EVENTBRIDGE = {
    "Effect": "Allow",
    "Principal": {"Service": "events.amazonaws.com"},
    "Action": "sqs:SendMessage",
    "Resource": "*",
}


def spot_warning(instance_id):
    detail = {"instance-id": instance_id, "instance-action": "terminate"}
    # Unlike other ARNs, this one has the zone and no account.
    arn = f"arn:aws:ec2:{ZONES[0]}:instance/{instance_id}"
    return event("aws.ec2", "EC2 Spot Instance Interruption Warning", detail, [arn])


def rebalance_advice(instance_id):
    arn = f"arn:aws:ec2:{REGION}:{DEFAULT_ACCOUNT_ID}:instance/{instance_id}"
    detail = {"instance-id": instance_id}
    return event("aws.ec2", "EC2 Instance Rebalance Recommendation", detail, [arn])


def scheduled_change(*instance_ids, **changes):
    code = "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED"
    detail = {
        "eventArn": f"arn:aws:health:{REGION}::event/EC2/{code}/{uuid.uuid4()}",
        "service": "EC2",
        "eventTypeCode": code,
        "eventTypeCategory": "scheduledChange",
        "statusCode": "upcoming",
        "startTime": "Sat, 05 Jun 2027 15:00:00 GMT",
        "eventDescription": [{"language": "en_US", "latestDescription": "Its host is degraded."}],
        "affectedEntities": [{"entityValue": each} for each in instance_ids],
    }
    return event("aws.health", "AWS Health Event", detail | changes, instance_ids)


def event(source, detail_type, detail, resources=()):
    return {
        "version": "0",
        "id": str(uuid.uuid4()),
        "detail-type": detail_type,
        "source": source,
        "account": DEFAULT_ACCOUNT_ID,
        "time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "region": REGION,
        "resources": list(resources),
        "detail": detail,
    }


class Queue:
    def __init__(self, sqs, name, url):
        self._sqs, self.name, self.url = sqs, name, url

    def send(self, *events):
        """Text is sent as it is."""
        for each in events:
            body = each if isinstance(each, str) else json.dumps(each)
            self._sqs.client.send_message(QueueUrl=self.url, MessageBody=body)

    def bodies(self):
        """Of all that is not deleted, whether it is hidden or not."""
        return [each.body for each in self._sqs.messages(self.name)]

    def redeliver(self):
        """As if the visibility timeout of every message had passed."""
        for each in self._sqs.messages(self.name):
            each.visible_at = 0


class Sqs:
    """`ec2.sqs`. Its requests are in `ec2.calls`, and `ec2.fail` applies to them."""

    def __init__(self, lock, client):
        self._lock, self.client = lock, client
        self._server = Client(create_backend_app("sqs"))
        self._moto = sqs_backends[DEFAULT_ACCOUNT_ID][REGION]

    def reset(self):
        self._moto.reset()

    def create_queue(self, name="hotnode-lab", *, policy=True):
        document = json.dumps({"Version": "2012-10-17", "Statement": [_FROM_EVENTBRIDGE]})
        attributes = {"MessageRetentionPeriod": "300", **({"Policy": document} if policy else {})}
        self.client.create_queue(QueueName=name, Attributes=attributes)
        endpoint = self.client.meta.endpoint_url
        return Queue(self, name, f"{endpoint}/{DEFAULT_ACCOUNT_ID}/{name}")

    def messages(self, name):
        with self._lock:
            return list(self._moto.queues[name]._messages)

    def long_poll(self, parameters):
        """Waits here, because moto would do so under the simulator's lock."""
        deadline = time.monotonic() + min(parameters.get("WaitTimeSeconds", 0), _LONGEST_POLL)
        name = parameters.get("QueueUrl", "").rpartition("/")[2]
        with suppress(KeyError):
            while time.monotonic() < deadline and not any(m.visible for m in self.messages(name)):
                time.sleep(0.02)

    def handle(self, parameters, authorization):
        action = parameters["Action"]
        body = {key: value for key, value in parameters.items() if key != "Action"}
        if action == "ReceiveMessage":
            body["WaitTimeSeconds"] = 0
        return self._server.post(
            "/",
            base_url=self.client.meta.endpoint_url,
            data=json.dumps(body),
            content_type="application/x-amz-json-1.0",
            headers={"Authorization": authorization, "X-Amz-Target": f"AmazonSQS.{action}"},
        )
