"""Names that go into XML."""

from typing import Annotated

from pydantic import AfterValidator


def _text(value: str) -> str:
    if not value.strip() or not value.isprintable():
        raise ValueError("must be one line of text")
    return value


def volume_name(value: str) -> str:
    if "/" in _text(value) or value in (".", ".."):
        raise ValueError(
            f"{value!r} is a path: give the name of a volume in the pool "
            "(`hotnode image push` uploads one)"
        )
    return value


Text = Annotated[str, AfterValidator(_text)]
VolumeName = Annotated[str, AfterValidator(volume_name)]
