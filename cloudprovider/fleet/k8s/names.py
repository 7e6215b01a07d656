"""Kubernetes' syntax for names, and the keys that hotnode writes on Nodes."""

import re
import secrets
from typing import Annotated

from pydantic import AfterValidator

GROUP_LABEL = "hotnode/group"
HOST_LABEL = "hotnode/host"
HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"
GPU_LABEL = "hotnode/gpu"
BALLOON_NODE_LABEL = "hotnode/ballooned"
BALLOON_POD_LABEL = "hotnode/balloon"
# The autoscaler takes a node with this prefix for not ready, and never copies it.
STARTUP_TAINT_PREFIX = "startup-taint.cluster-autoscaler.kubernetes.io/"
BALLOON_TAINT = STARTUP_TAINT_PREFIX + "hotnode-balloon"
RESIZING_TAINT = "hotnode/resizing"
STANDBY_TAINT = "hotnode/standby"
SUSPENDED_CONDITION = "Suspended"
MARKS_ANNOTATION = "hotnode/marks"
INITIAL_RESOURCES_ANNOTATION = "hotnode/initial-resources"
DO_NOT_DISRUPT_ANNOTATIONS = ("hotnode/do-not-disrupt", "karpenter.sh/do-not-disrupt")
NO_LOAD_BALANCER_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"
NO_SCALE_DOWN_ANNOTATION = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
KUBELET_INITIAL_CAPACITY_ANNOTATION = "resize.node.kubernetes.io/initial-capacity"
TOPOLOGY_API_GROUP, TOPOLOGY_RESOURCE = "topology.node.k8s.io", "noderesourcetopologies"

_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SEGMENT = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
# Leaves room for a suffix within the 63 characters of a host name or a label value.
_NAME_LIMIT = 40
# No vowels, so that a suffix spells nothing.
_SUFFIX_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


def random_suffix() -> str:
    number, base = secrets.randbits(64), len(_SUFFIX_ALPHABET)
    return "".join(_SUFFIX_ALPHABET[number // base**place % base] for place in range(8))


def as_label_value(text: str) -> str:
    return re.sub(r"[^-A-Za-z0-9_.]", "-", text)[:63].strip("-_.")


def _name(text: str) -> str:
    if len(text) > _NAME_LIMIT or not re.fullmatch(_DNS_LABEL, text):
        raise ValueError(
            f"{text!r} is not a valid name: use up to {_NAME_LIMIT} lower-case letters, digits "
            "and inner dashes"
        )
    return text


def _label_key(text: str) -> str:
    pattern = rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_SEGMENT}"
    if not re.fullmatch(pattern, text):
        raise ValueError(f"{text!r} is not a valid key: write it like pool or example.com/pool")
    return text


def _label_value(text: str) -> str:
    if text and not re.fullmatch(_SEGMENT, text):
        raise ValueError(
            f"{text!r} is not a valid value: use up to 63 letters and digits, with -, _ or . "
            "between them"
        )
    return text


Name = Annotated[str, AfterValidator(_name)]
LabelKey = Annotated[str, AfterValidator(_label_key)]
LabelValue = Annotated[str, AfterValidator(_label_value)]
