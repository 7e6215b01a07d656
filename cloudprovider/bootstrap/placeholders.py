"""The `${hotnode.NAME}` placeholders in a user's file, and what they stand for.

A shell rejects that spelling and jinja ignores it, so neither one's syntax needs escaping. No value
has a space, a quote, a backslash or a `$`, so inside quotes none needs escaping either.
"""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

NAMES = ("cluster", "group", "name", "providerID", "labels", "taints", "kubeletArgs")
PLACEHOLDER = re.compile(rf"\$\{{hotnode\.({'|'.join(NAMES)})\}}")
ATTEMPT = re.compile(r"[\\$]?\$\{+ *hotnode\.([\w.-]*) *\}?", re.IGNORECASE)
"""Whatever was meant for a placeholder."""

# Stand-ins, for a backend that picks the name and the provider ID at launch.
LATE_NAME = "hotnode.late.name"
LATE_PROVIDER_ID = "hotnode.late.providerID"


class Mistake(NamedTuple):
    line: int
    problem: str
    """With its fix, after a colon. It quotes nothing of the file but a placeholder."""
    is_fatal: bool = True
    """Otherwise cloud-init would pass over a piece of the file, and the rest may do."""


@dataclass(frozen=True)
class Values:
    words: Mapping[str, Sequence[str]]
    """Only kubeletArgs has more than one."""
    substitutions: Mapping[str, str] = field(default_factory=dict)
    """For each stand-in, what a shell in the guest expands to the real value."""
    used: set[str] = field(default_factory=set)

    def of(self, placeholder: str) -> Sequence[str]:
        name = placeholder.removeprefix("${hotnode.").removesuffix("}")
        self.used.add(name)
        return self.words[name]

    def for_shell(self, text: str) -> str:
        """Only for text in which a shell expands `$(...)`."""
        for stand_in, substitution in self.substitutions.items():
            text = text.replace(stand_in, substitution)
        return text


def misspellings(text: str) -> Iterator[Mistake]:
    for number, line in enumerate(text.split("\n"), 1):
        for attempt in ATTEMPT.finditer(line):
            if not PLACEHOLDER.fullmatch(attempt[0]):
                yield Mistake(number, f"{attempt[0].strip()} is not a placeholder: {_fix(attempt)}")


def _fix(attempt: re.Match[str]) -> str:
    names = {name.lower(): name for name in NAMES}
    near = difflib.get_close_matches(attempt[1].lower(), names, n=1)
    return f"write ${{hotnode.{names[near[0]]}}}" if near else f"use one of {', '.join(NAMES)}"
