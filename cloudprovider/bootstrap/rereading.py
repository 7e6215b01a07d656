"""Warns of the usual ways in which `kubeletArgs` is read a second time, without its quotes.

kubelet has no spelling for an eviction threshold but `a<5%`, and no quoting suits both a string
that is used as it is and one that is parsed again. So this cannot be put right, only pointed out.
"""

import re
from collections.abc import Iterator

from cloudprovider.bootstrap.languages.shell import SHELL
from cloudprovider.bootstrap.placeholders import Mistake

_PLACEHOLDER = "${hotnode.kubeletArgs}"
_FLAGS = f"(?P<flags>{re.escape(_PLACEHOLDER)})"
_ECHO = r"""\becho (?:[^"'\n]*+["'])?[^"'\n]*?"""
_LATER = r"(?s:.*?)"
_HERE = "write that text with a here-document"
_FIXES = {
    rf"{_ECHO}{_FLAGS}.*\| *(?:sudo +)?{SHELL}": "give the shell a here-document",
    rf"{_ECHO}{_FLAGS}.*(?:>|\btee\b).*?(?P<file>[\w.-]+)(?![\w./-])"
    rf"{_LATER}(?<![^\s;])(?:\.|source) +(?:\S*/)?(?P=file)(?![\w./-])": _HERE,
    rf"{_ECHO}\bEnvironment=\w+={_FLAGS}": _HERE,
    r"""\bprintf +["'][^"'\n]*?""" + _FLAGS: _HERE,
    rf"\b(?P<name>\w+)=(?:[\"'][^\"'\n]*?)?{_FLAGS}{_LATER}"
    rf"(?:\beval|{SHELL} +-[a-z]*c) .*\$\{{?(?P=name)\b": "run the command without eval or sh -c",
    rf"""["'][^"'\n]*?{_FLAGS}.*\bshell *= *True""": "make it an item in a list of arguments",
    rf"\bos\.(?:system|popen)\(.*{_FLAGS}": "make it an item in subprocess.run's list of arguments",
}


def doubts(text: str) -> Iterator[Mistake]:
    if _PLACEHOLDER not in text:
        return
    text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    for sign, fix in _FIXES.items():
        for found in re.finditer(sign, text):
            line = text.count("\n", 0, found.start("flags")) + 1
            problem = f"{_PLACEHOLDER} is parsed again, and its spaces, < or % would break: {fix}"
            yield Mistake(line, problem, is_fatal=False)
