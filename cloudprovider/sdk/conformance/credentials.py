"""Finds the secrets that a backend holds, so that the kit can look for them in its messages."""

import base64
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass

from pydantic import AnyUrl, BaseModel, SecretStr

from cloudprovider.sdk.conformance.subject import AnyBackend

_SECRET_NAME = re.compile(
    r"(?i)(pass(word|wd|phrase)|secret|token|credentials?|(api|secret|access|private)[-_]?key)$"
)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
_SHORTEST = 6
_DEEPEST = 5


def held_by(backend: AnyBackend) -> set[str]:
    """Leaves out a value that an innocent message could have, such as a password of `password`."""
    secret, plain = set[str](), set[str]()
    for name, value in _leaves("", vars(backend), _DEEPEST):
        if isinstance(value, SecretStr):
            secret.add(value.get_secret_value())
        elif isinstance(value, str | AnyUrl):
            text = str(value)
            secret.update(_URL_PASSWORD.findall(text))
            is_secret = _SECRET_NAME.search(name) and not text.startswith(("/", "~", "./"))
            (secret if is_secret else plain).add(text)
    return {
        each
        for each in secret - plain
        if len(each) >= _SHORTEST and not _SECRET_NAME.fullmatch(each)
    }


def spellings(secret: str) -> list[str]:
    """As it is, and in base64 at each offset, which is how most APIs take user-data."""
    data = secret.encode()
    whole = (data[start:][: (len(data) - start) // 3 * 3] for start in range(3))
    return [secret, *(base64.b64encode(each).decode() for each in whole if len(each) >= _SHORTEST)]


def _leaves(name: str, value: object, depth: int) -> Iterator[tuple[str, object]]:
    if isinstance(value, BaseModel | Mapping):
        parts = list(dict(value).items())
    elif is_dataclass(value) and not isinstance(value, AnyUrl):
        parts = [(each.name, getattr(value, each.name, None)) for each in fields(value)]
    elif isinstance(value, list | tuple):
        parts = [(name, each) for each in value]
    else:
        yield name, value
        return
    for key, part in parts if depth else ():
        yield from _leaves(str(key), part, depth - 1)
