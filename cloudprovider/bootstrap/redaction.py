"""Makes console output or an error message fit to show."""

import re

_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SECRET_NAME = r"(?:token|passw(?:or)?d|secret|(?:secret|access|api|certificate)[-_]?key|key-data)"
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|\S+)"""
_KEY_EDGE = r"-----{} [A-Z0-9 ]{{0,20}}PRIVATE KEY-----"

# Each pattern's first group is what stays.
_SECRETS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rf"(){_KEY_EDGE.format('BEGIN')}.*?(?:{_KEY_EDGE.format('END')}|\Z)",
        # A console's tail can start in the middle of a key.
        rf"\A().*{_KEY_EDGE.format('END')}",
        r"()K10[0-9a-f]{64}::\S+",
        r"()(?<![a-z0-9])[a-z0-9]{6}\.[a-z0-9]{16}(?![a-z0-9])",
        r"()\beyJ[\w-]+\.[\w-]+\.[\w-]+",
        r"()\$(?:[156y]|2[aby])\$[\w./$=]{20,}",
        r"(://[^\s/:@]*:)[^\s/@]+(?=@)",
        r"(?i)(\bauthorization:[ \t]*(?:bearer|basic) )\S+",
        rf"""(?i)({_SECRET_NAME}["']?[ \t]*[=:][ \t]*){_VALUE}""",
        rf"(?i)(--[a-z-]{{0,30}}{_SECRET_NAME}[ \t]+){_VALUE}",
        r"(Set the following 'random' passwords\n+)(?:[^\s:]+:\S+\n?)+",
    )
]


def redact(text: str) -> str:
    """Remove tokens, private keys, passwords, and control characters but for newline and tab."""
    # Control characters go first: one inside a secret would hide it from the patterns.
    text = _CONTROL.sub("", _ESCAPE.sub("", text))
    for pattern in _SECRETS:
        text = pattern.sub(r"\1[redacted]", text)
    return text
