"""Kubernetes Events, sent in the background: they must never hold up or fail real work."""

import contextlib
import queue
import threading
import time

import structlog

from cloudprovider.kube.api import Api, Json, KubeError, timestamp

log = structlog.get_logger()
_BACKLOG = 1000
_MESSAGE_LIMIT = 1000


class Events:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._queue: queue.Queue[Json] = queue.Queue(_BACKLOG)

    def start(self) -> None:
        threading.Thread(target=self._run, name="events", daemon=True).start()

    def emit(self, about: Json, reason: str, message: str, *, warning: bool = False) -> None:
        now = timestamp(time.time())
        event = {
            "metadata": {"generateName": f"{about['name']}-"},
            "involvedObject": {"apiVersion": "v1", **about},
            "reason": reason,
            "message": message[:_MESSAGE_LIMIT],
            "type": "Warning" if warning else "Normal",
            "source": {"component": "hotnode"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with contextlib.suppress(queue.Full):
            self._queue.put_nowait(event)

    def _run(self) -> None:
        while True:
            event = self._queue.get()
            namespace = event["involvedObject"].get("namespace", "default")
            try:
                self._api.create(f"/api/v1/namespaces/{namespace}/events", event)
            except KubeError as error:
                log.warning("an Event was dropped", reason=event["reason"], error=str(error))
