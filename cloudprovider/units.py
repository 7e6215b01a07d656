"""Quantities and durations, written as in Kubernetes."""

import re
from decimal import Decimal

KiB = 1024
MiB = 1024 * KiB
GiB = 1024 * MiB

_BINARY = {unit: 1024**power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_QUANTITY = re.compile(rf"([+-]?{_NUMBER}(?:[eE][+-]?[0-9]{{1,2}})?)([KMGTPE]i|[numkMGTPE]?)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"({_NUMBER})(ms|s|m|h)")

# For JSON Schema.
QUANTITY = f"^{_QUANTITY.pattern}$"
DURATION = f"^(0|({_DURATION_PART.pattern})+)$"


def parse_quantity(text: str) -> Decimal:
    """Return the exact value of a quantity such as `500m`, `4Gi` or `1e3`."""
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a quantity{_spelling_hint(text)}")
    number, unit = Decimal(match[1]), match[2]
    return number * _BINARY[unit] if unit in _BINARY else number.scaleb(_DECIMAL[unit])


def _spelling_hint(text: str) -> str:
    if match := re.fullmatch(rf"({_NUMBER}) *([kmgt])i?b?", text.strip(), re.IGNORECASE):
        return f": write {match[1]}{match[2].upper()}i"
    return " such as 2, 500m or 4Gi"


def parse_bytes(text: str) -> int:
    """Parse an amount of memory or disk that a person typed, catching a forgotten unit."""
    value = parse_quantity(text)
    if value < 0:
        raise ValueError(f"{text!r} is negative")
    if value >= 2**63:
        raise ValueError(f"{text!r} is too large")
    if text.endswith("m"):
        raise ValueError(f"{text!r} means thousandths of a byte: write {text[:-1]}Mi")
    if 0 < value < MiB and re.fullmatch(_NUMBER, text):
        raise ValueError(f"{text!r} has no unit, so it means bytes: write {text}Gi or {text}Mi")
    return int(value.to_integral_value(rounding="ROUND_CEILING"))


def format_bytes(amount: int) -> str:
    """Write `amount` exactly, in the largest binary unit that divides it."""
    for unit, factor in reversed(_BINARY.items()):
        if amount and amount % factor == 0:
            return f"{amount // factor}{unit}"
    return str(amount)


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as `90s` or `1h30m`."""
    if text == "0":
        return 0.0
    if not text or _DURATION_PART.sub("", text):
        hint = f"write {text}s or {text}m" if text.isdigit() else "write it like 90s or 1h30m"
        raise ValueError(f"{text!r} is not a duration: {hint}")
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
