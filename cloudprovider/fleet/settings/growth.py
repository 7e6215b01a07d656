"""The top-level `growth` section."""

import re
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, Field

from cloudprovider.fleet.k8s.names import LabelKey
from cloudprovider.sdk import Settings


def _namespace_pattern(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9*]([-a-z0-9*]{0,61}[a-z0-9*])?", text):
        raise ValueError(f"{text!r} is not a namespace, or a pattern such as team-*")
    return text


NamespacePattern = Annotated[str, AfterValidator(_namespace_pattern)]


class GrowthSettings(Settings):
    max_at_once: int = Field(default=20, ge=1)
    namespaces: tuple[NamespacePattern, ...] = Field(default=("*",), min_length=1)
    except_namespaces: tuple[NamespacePattern, ...] = ()
    startup_taints: tuple[LabelKey, ...] = ()
    """Those that the autoscaler is given with `--startup-taint`."""

    def serves(self, namespace: str) -> bool:
        def among(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(namespace, pattern) for pattern in patterns)

        return among(self.namespaces) and not among(self.except_namespaces)
