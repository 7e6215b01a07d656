"""Validates a section against its model, and puts pydantic's complaint in a user's terms."""

import difflib
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from cloudprovider.config.document import Document, KeyPath

ModelT = TypeVar("ModelT", bound=BaseModel)

_WORDING = {
    "missing": "this key is required",
    "dict_type": "expected keys and values",
    "model_type": "expected keys and values",
    "tuple_type": "expected a list, such as [a, b]",
    "list_type": "expected a list, such as [a, b]",
    "string_type": "expected a single value",
}


def validate(
    model: type[ModelT],
    data: object,
    document: Document,
    path: KeyPath,
    directory: Path,
    other_keys: Iterable[str] = (),
) -> ModelT:
    """`other_keys` are valid at `path` too, and were taken out of `data` for another model."""
    try:
        return model.model_validate(data, context={"directory": directory}, by_name=False)
    except ValidationError as invalid:
        # A misspelt key also shows up as a missing one, and is the better thing to report.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        where = tuple(part for part in error["loc"] if part != "[key]")
        if error["type"] != "extra_forbidden":
            document.fail((*path, *where), _problem(error))
        valid = [*keys_at(model, where[:-1]), *(other_keys if len(where) == 1 else ())]
        document.fail((*path, *where), f"unknown key{nearest(str(where[-1]), valid)}")


def nearest(word: str, valid: Iterable[str]) -> str:
    by_folded = {option.lower(): option for option in valid}
    folded = word.lower().replace("_", "")
    if close := difflib.get_close_matches(folded, by_folded, n=1):
        return f"; did you mean {by_folded[close[0]]}?"
    if closest := difflib.get_close_matches(folded, by_folded, n=1, cutoff=0):
        return f"; the nearest is {by_folded[closest[0]]}, of {', '.join(by_folded.values())}"
    return ""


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
    return f"{problem}, not {given!r}" if isinstance(given, str) else problem
