"""Validates a section against its model, and puts pydantic's complaints in a user's terms."""

import difflib
import typing
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from cloudprovider.config.document import ConfigError, Document, KeyPath
from cloudprovider.fleet.settings import rules

ModelT = TypeVar("ModelT", bound=BaseModel)

_CLOSE_ENOUGH = 0.65
# A backend's model may refer to itself.
_DEEPEST_HOME = 3
_WORDING = {
    "missing": "this key is required",
    "dict_type": "expected keys and values",
    "model_type": "expected keys and values",
    "tuple_type": "expected a list, such as [a, b]",
    "list_type": "expected a list, such as [a, b]",
    "string_type": "expected a single value",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
}


class Validator:
    def __init__(self, document: Document, directory: Path) -> None:
        self._document, self._directory = document, directory
        self.sections: dict[str, set[type[BaseModel]]] = defaultdict(set)
        """The models by their place, such as `groups.NAME`, to say where a stray key belongs."""
        self._unsound: set[KeyPath] = set()
        """The keys that have a mistake, or one inside, or that a misspelt key was meant for."""

    def with_rules(self, model: type[ModelT], data: object, path: KeyPath) -> tuple[ModelT, bool]:
        """Also says whether it is sound. If not, it lacks the attributes of its unsound keys."""
        try:
            section, is_whole = self.validate(model, data, path), True
        except ConfigError:
            section, is_whole = self._sound_part(model, data, path), False
        broken = list(rules.broken(section, is_whole=is_whole))
        for key, problem in broken:
            self._document.note((*path, *key), problem)
        return section, is_whole and not broken

    def _sound_part(self, model: type[ModelT], data: Any, path: KeyPath) -> ModelT:
        section = model.model_construct()
        values = vars(section)
        for name, field in model.model_fields.items():
            key = field.alias or name
            is_unsound, inner = (*path, key) in self._unsound, _model_in(field.annotation)
            if is_unsound or key in data:
                values.pop(name, None)
            if not is_unsound and key in data:
                with suppress(ValidationError):
                    values[name] = _adapter(model, name).validate_python(
                        data[key], context={"directory": self._directory}
                    )
            elif inner and isinstance(data.get(key), dict) and not _is_many(field.annotation):
                values[name] = self._sound_part(inner, data[key], (*path, key))
        return section

    def validate(
        self, model: type[ModelT], data: object, path: KeyPath, other_keys: Iterable[str] = ()
    ) -> ModelT:
        """`other_keys` are valid at `path` too, and were taken out of `data` for another model."""
        try:
            return model.model_validate(data, context={"directory": self._directory}, by_name=False)
        except ValidationError as invalid:
            errors = [(_where(error), error) for error in invalid.errors()]
        # A misspelt key also shows up as a missing one, and a bad item as a list that is too short.
        implied = {where[:length] for where, _ in errors for length in range(len(where))}
        for where, error in errors:
            if error["type"] == "extra_forbidden":
                valid = [*keys_at(model, where[:-1]), *(other_keys if len(where) == 1 else ())]
                implied.add((*where[:-1], _close_to(str(where[-1]), valid)))
                self._document.note((*path, *where), self._unknown(str(where[-1]), valid))
        self._unsound |= {(*path, *where) for where in implied | {each for each, _ in errors}}
        for where, error in errors:
            is_echo = where in implied and error["type"] in ("missing", "too_short")
            if not (is_echo or error["type"] == "extra_forbidden"):
                self._document.note((*path, *where), _problem(error))
        raise self._document.error()

    def _unknown(self, key: str, valid: list[str]) -> str:
        homes = {
            home
            for place, models in self.sections.items()
            for model in models
            for home in _homes_of(key, model, place)
        }
        is_misspelt = _folded(_close_to(key, valid)) == _folded(key)
        if homes and not is_misspelt:
            return f"this key belongs {' or '.join(sorted(homes))}"
        return f"unknown key{nearest(key, valid)}"


@cache
def _adapter(model: type[BaseModel], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(model.model_fields[name].rebuild_annotation())


def _is_many(annotation: Any) -> bool:
    return typing.get_origin(annotation) in (dict, tuple)


def nearest(word: str, valid: Collection[str]) -> str:
    if close := _close_to(word, valid):
        return f"; did you mean {close}?"
    return f"; use one of {', '.join(valid)}" if valid else ""


def _close_to(word: str, valid: Iterable[str]) -> str:
    by_folded = {_folded(option): option for option in valid}
    close = difflib.get_close_matches(_folded(word), by_folded, n=1, cutoff=_CLOSE_ENOUGH)
    return by_folded[close[0]] if close else ""


def _folded(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")


def _where(error: ErrorDetails) -> KeyPath:
    return tuple(part for part in error["loc"] if part != "[key]")


def _homes_of(key: str, model: type[BaseModel], place: str, depth: int = 0) -> Iterator[str]:
    for name, field in model.model_fields.items():
        if (alias := field.alias or name) == key:
            yield f"under {place}" if place else "at the top level"
        if (inner := _model_in(field.annotation)) and depth < _DEEPEST_HOME:
            keyed = ".NAME" if typing.get_origin(field.annotation) is dict else ""
            yield from _homes_of(key, inner, f"{place}.{alias}{keyed}".lstrip("."), depth + 1)


def keys_at(model: type[BaseModel], path: KeyPath = ()) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for index, part in enumerate(path):
        if part in fields and (inner := _model_in(fields[str(part)].annotation)):
            keyed = typing.get_origin(fields[str(part)].annotation) is dict
            return keys_at(inner, path[index + 1 + keyed :])
    return list(fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)


def _problem(error: ErrorDetails) -> str:
    given = error["input"]
    if error["type"] in ("value_error", "assertion_error"):
        return str(error["ctx"]["error"])
    if given is None:
        return "has no value: give one (quote it if it is the word null), or remove the key"
    if error["type"] == "string_pattern_mismatch":
        return f"{given!r} is not of the form {error['ctx']['pattern']}"
    message = error["msg"].replace("Input should be", "must be").split(", unable to")[0]
    problem = _WORDING.get(error["type"], message)
    # Several lines are a file that was pasted in, and may hold secrets.
    return f"{problem}, not {given!r}" if isinstance(given, str) and "\n" not in given else problem
