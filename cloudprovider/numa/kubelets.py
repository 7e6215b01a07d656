"""Learns the topology settings that each kubelet really runs with, where we may ask it."""

import threading
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import structlog

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.kube import Api, KubeError, access
from cloudprovider.numa.objects import kubelet_attributes
from cloudprovider.numa.zones import Attributes
from cloudprovider.runtime.context import Context

log = structlog.get_logger()

# A kubelet that restarts with other settings need not change its Node.
_ASK_EVERY = 60
_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class _Answer:
    node: Node
    at: float
    attributes: Attributes | None
    failed: bool


class KubeletSettings:
    """Asks in the background, so that a hung kubelet holds up no other node."""

    def __init__(self, context: Context, api: Api) -> None:
        self._context, self._api = context, api
        self._lock = threading.Lock()
        self._answers: dict[str, _Answer] = {}
        self._asking: set[str] = set()
        self._review_at = 0.0
        self.permitted = True

    def follow(self, nodes: Collection[Node]) -> None:
        """Ask those that are new, have changed, or were last asked a while ago."""
        now = self._context.now()
        if nodes and now >= self._review_at:
            permitted = not access.lacking(self._api, [access.ASK_KUBELETS])
            if self.permitted and not permitted:
                log.info(f"kubelets are not asked for their settings: no {access.ASK_KUBELETS}")
            self.permitted, self._review_at = permitted, now + _ASK_EVERY
        followed = {node.uid: node for node in nodes if self.permitted}
        with self._lock:
            self._answers = {uid: a for uid, a in self._answers.items() if uid in followed}
            due = [node for node in followed.values() if self._is_due(node, now)]
            due.sort(key=lambda node: last.at if (last := self._answers.get(node.uid)) else 0)
            del due[_AT_ONCE - len(self._asking) :]
            self._asking |= {node.uid for node in due}
        for node in due:
            self._context.runtime.spawn(f"ask {node.name}", partial(self._ask, node))

    def is_awaited(self, node: Node) -> bool:
        return self.permitted and node.ready and node.uid not in self._answers

    @property
    def is_busy(self) -> bool:
        return bool(self._asking)

    def of(self, node: Node) -> Attributes | None:
        """The last that its kubelet said."""
        answer = self._answers.get(node.uid)
        return answer.attributes if answer else None

    def _is_due(self, node: Node, now: float) -> bool:
        last = self._answers.get(node.uid)
        fresh = last and last.node == node and now < last.at + _ASK_EVERY
        return node.ready and not fresh and node.uid not in self._asking

    def _ask(self, node: Node) -> None:
        last, attributes, failed = self._answers.get(node.uid), self.of(node), True
        try:
            attributes, failed = kubelet_attributes(self._api, node), False
        except KubeError as error:
            if not (last and last.failed):
                log.info("kubelet did not give its settings", node=node.name, error=str(error))
        finally:
            with self._lock:
                self._answers[node.uid] = _Answer(node, self._context.now(), attributes, failed)
                self._asking.remove(node.uid)
