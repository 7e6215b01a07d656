"""The SQS queue that EventBridge fills."""

import time
from dataclasses import dataclass

from cloudprovider.sdk import MisconfiguredError
from providers.ec2.api import Api, Json, code_of

_HIDDEN_FOR = 10
"""Seconds until a message that was not deleted comes again. A spot warning gives only 120."""


@dataclass(frozen=True)
class Message:
    body: str
    receipt: str
    age: float


class Queue:
    def __init__(self, api: Api, name_or_url: str) -> None:
        self._api = api
        self._url = name_or_url if "/" in name_or_url else None
        self.name = name_or_url.rpartition("/")[2]

    def receive(self, wait: int) -> list[Message]:
        reply = self._call(
            "receive_message",
            MaxNumberOfMessages=10,
            WaitTimeSeconds=wait,
            VisibilityTimeout=_HIDDEN_FOR,
            MessageSystemAttributeNames=["SentTimestamp"],
        )
        return [
            Message(
                body=each["Body"],
                receipt=each["ReceiptHandle"],
                age=max(time.time() - int(each["Attributes"]["SentTimestamp"]) / 1000, 0),
            )
            for each in reply.get("Messages", ())
        ]

    def delete(self, receipt: str) -> None:
        """With a receipt that is out of date, the message is gone already or comes again."""
        try:
            self._call("delete_message", ReceiptHandle=receipt)
        except MisconfiguredError as error:
            if code_of(error) not in ("ReceiptHandleIsInvalid", "InvalidParameterValue"):
                raise

    def policy(self) -> str:
        reply = self._call("get_queue_attributes", AttributeNames=["Policy"])
        return str(reply.get("Attributes", {}).get("Policy", ""))

    def rehearse(self) -> None:
        """SQS has no dry runs. These requests need the same rights, and hide no message."""
        self._call("receive_message", WaitTimeSeconds=0, VisibilityTimeout=0)
        self.delete("hotnode-check")

    def close(self) -> None:
        self._api.close()

    def _call(self, action: str, **parameters: object) -> Json:
        if self._url is None:
            self._url = self._api.call("get_queue_url", QueueName=self.name)["QueueUrl"]
        return self._api.call(action, QueueUrl=self._url, **parameters)
