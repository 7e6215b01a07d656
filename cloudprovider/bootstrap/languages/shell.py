"""Shell scripts, the here-documents in them, and systemd's settings, which are quoted alike."""

import json
import re
from dataclasses import replace

from cloudprovider.bootstrap.languages.text import Language, bare, code, plain, quoted
from cloudprovider.bootstrap.placeholders import PLACEHOLDER, Values

SHELL = r"\b(?:ba|da|a|k|z)?sh\b"

_EITHER = rf"""(?P<placeholder>{PLACEHOLDER.pattern})|\\.|\$\(|["`]"""
_IN_QUOTES = re.compile(_EITHER, re.DOTALL)
_IN_COMMANDS = re.compile(
    rf"{_EITHER}|(?P<literal>'[^']*'|\$'(?:\\.|[^'\\])*')|(?<![^\s;])#[^\n]*|[()\n]|<<<"
    r"""|<<-?[ \t]*(?P<quote>["'\\]?)(?P<delimiter>[A-Za-z_][\w.-]*)["']?""",
    re.DOTALL,
)
_RUNS_WHAT_FOLLOWS = re.compile(rf"(?:(?:{SHELL}|\bsu\b).* -[a-z]*c|\beval) +$")
_ASSIGNS = re.compile(r"(?<![^\s;(])[\w-]+\+?=[^\s(]*$")
_UNIT_SETTING = re.compile(r"^([ \t]*(?:Environment|Exec[A-Z]\w+) *=(?:\\\n|.)*)", re.MULTILINE)


def shell(text: str, values: Values) -> str:
    return _Script(text, values).filled() if PLACEHOLDER.search(text) else text


def any_file(text: str, values: Values) -> str:
    """Of unknown kind, so perhaps a systemd unit, where % is a specifier and $(...) is not run."""
    words = {name: [w.replace("%", "%%") for w in each] for name, each in values.words.items()}
    in_unit = replace(values, words=words, substitutions={})
    return "".join(
        shell(piece, in_unit) if index % 2 else plain(piece, values)
        for index, piece in enumerate(_UNIT_SETTING.split(text))
    )


def by_content(name: str, text: str) -> Language:
    """The language of a file, by its first line or else its name."""
    if text.startswith("#!"):
        return shell if re.search(SHELL, text.partition("\n")[0]) else code
    if re.search(r"\.(toml|json|py)\b|\bpython", name):
        return code
    if re.search(r"\.(ini|properties)\b", name):
        return bare
    return shell if re.search(SHELL, name) else any_file


class _Script:
    def __init__(self, text: str, values: Values) -> None:
        self._text, self._values = text, values
        self._at = 0
        self._open: list[str] = []
        """Quotes and brackets. `-c"` is a quoted command, as for sh -c."""
        self._here_documents: list[re.Match[str]] = []
        """Those that begin after this line."""

    def filled(self) -> str:
        pieces = []
        while token := self._next_token():
            pieces.append(self._text[self._at : token.start()])
            self._at = token.end()
            pieces.append(self._read(token))
        return "".join(pieces) + self._text[self._at :]

    @property
    def _innermost(self) -> str:
        return self._open[-1] if self._open else ""

    def _next_token(self) -> re.Match[str] | None:
        pattern = _IN_QUOTES if self._innermost.endswith('"') else _IN_COMMANDS
        return pattern.search(self._text, self._at)

    def _read(self, token: re.Match[str]) -> str:
        if token.lastgroup == "placeholder":
            return self._values.for_shell(self._placeholder(token))
        if token.lastgroup == "literal":
            return self._literal(token)
        if token.lastgroup == "delimiter":
            self._here_documents.append(token)
        elif token[0] == "\n":
            starts, self._here_documents = self._here_documents, []
            return "\n" + "".join(map(self._here_document, starts))
        elif (self._innermost[-1:], token[0]) in (('"', '"'), ("`", "`"), ("(", ")")):
            self._open.pop()
        elif token[0] in ('"', "`", "(", "$("):
            is_command = token[0] == '"' and _RUNS_WHAT_FOLLOWS.search(self._before(token))
            self._open.append('-c"' if is_command else token[0])
        return token[0]

    def _before(self, token: re.Match[str]) -> str:
        return self._text[self._text.rfind("\n", 0, token.start()) + 1 : token.start()]

    def _placeholder(self, token: re.Match[str]) -> str:
        words = self._values.of(token[0])
        if self._innermost == '-c"':
            return quoted(words).replace('"', r"\"")
        if self._innermost == '"':
            return " ".join(words)
        is_one_word = _ASSIGNS.search(self._before(token))
        return json.dumps(" ".join(words)) if is_one_word else quoted(words)

    def _literal(self, token: re.Match[str]) -> str:
        if token[0].startswith("$"):
            filled = self._in_single_quotes(token, token[0][2:-1].replace(r"\'", "'"))
            return "$'" + filled.replace("'", r"\'") + "'"
        return f"'{self._in_single_quotes(token, token[0][1:-1])}'"

    def _in_single_quotes(self, token: re.Match[str], content: str) -> str:
        if _RUNS_WHAT_FOLLOWS.search(self._before(token)):
            return shell(content, self._values)
        is_a_file = "\n" in content or content.lstrip().startswith(("{", "["))
        return (any_file if is_a_file else bare)(content, self._values)

    def _here_document(self, start: re.Match[str]) -> str:
        end = re.compile(rf"^\t*{re.escape(start['delimiter'])}$", re.MULTILINE)
        if not (last := end.search(self._text, self._at)):
            return ""  # It was a shift, as in $((1 << n)).
        body, self._at = self._text[self._at : last.start()], last.end()
        command = self._before(start) + self._text[start.end() :].partition("\n")[0]
        filled = by_content(command, body)(body, self._values)
        return (filled if start["quote"] else self._values.for_shell(filled)) + last[0]
