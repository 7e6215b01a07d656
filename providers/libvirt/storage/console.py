"""A machine's serial console, from its log in the pool."""

import re

from cloudprovider.sdk import KiB
from providers.libvirt.storage.pool import Pool

_TAIL = 16 * KiB
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[0-~])|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def tail(pool: Pool, name: str) -> str:
    if not (log := pool.find(name)):
        return ""
    start = max(0, pool.length(log) - _TAIL)
    text = b"".join(pool.read(log, start, _TAIL)).decode(errors="replace")
    # Half a line could hold half a secret, which the core would not recognise.
    return _TERMINAL_CODES.sub("", text.partition("\n")[2] if start else text)
