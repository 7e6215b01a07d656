"""Rules across the keys of a section.

They are not pydantic's model validators, which run only once every key is sound, and stop at the
first mistake. The config's loader runs them, if need be on a section that lacks its unsound keys.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel

Mistakes = Iterator[tuple[tuple[str | int, ...], str]]
"""Each with the key to blame, from the section down."""
RuleT = TypeVar("RuleT", bound=Callable[[Any], Mistakes])

_RULES: list[object] = []


def rule(method: RuleT) -> RuleT:
    """A rule ends at the first unsound key that it reads, so give each concern its own."""
    _RULES.append(method)
    return method


def broken(section: BaseModel, *, is_whole: bool) -> Mistakes:
    """Its own rules, and those of the sections in it."""
    for method in vars(type(section)).values():
        if method in _RULES:
            yield from as_far_as_sound(method(section), is_whole=is_whole)
    for name, field in type(section).model_fields.items():
        if isinstance(inner := vars(section).get(name), BaseModel):
            for key, problem in broken(inner, is_whole=is_whole):
                yield (field.alias or name, *key), problem


def as_far_as_sound(mistakes: Mistakes, *, is_whole: bool) -> Mistakes:
    try:
        yield from mistakes
    except AttributeError:
        if is_whole:
            raise
