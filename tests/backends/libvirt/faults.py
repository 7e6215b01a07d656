"""Faults in the changes that the backend asks of libvirt."""

import errno
from contextlib import contextmanager, suppress

import libvirt
import pytest

from tests.support.libvirt_hosts import libvirt_error

CHANGES = {
    libvirt.virConnect: ["defineXML", "defineXMLFlags"],
    libvirt.virDomain: [
        "create",
        "destroy",
        "managedSave",
        "migrate3",
        "setAutostart",
        "setMetadata",
        "undefineFlags",
    ],
    libvirt.virNetwork: ["update"],
    libvirt.virStoragePool: ["createXML"],
    libvirt.virStorageVol: ["delete", "upload"],
}


class Crash(BaseException):
    """Like kill -9, this lets no handler of the backend's run."""


def fail(call):
    raise libvirt_error("Permission denied", libvirt.VIR_FROM_STORAGE, errno.EACCES)


def lose_the_answer(call):
    call()
    raise libvirt_error("End of file while reading data", libvirt.VIR_FROM_RPC)


def crash(call):
    call()
    raise Crash


@contextmanager
def interrupting(step, fault):
    """Apply `fault` to the change with this number. Yields the names of the changes tried."""
    tried = []

    def wrap(name, original):
        def change(*arguments):
            tried.append(name)
            if len(tried) == step:
                fault(lambda: original(*arguments))
            return original(*arguments)

        return change

    with pytest.MonkeyPatch.context() as patch, suppress(Crash):
        for owner, names in CHANGES.items():
            for name in names:
                patch.setattr(owner, name, wrap(name, getattr(owner, name)))
        yield tried
