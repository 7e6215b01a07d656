"""What the core does to move a machine, and what the tests then look at."""

import re

from tests.support.libvirt_hosts import contents, listed

LIB = "/var/lib/libvirt"


def move(backend, machine, target):
    """Returns the machine as its new host lists it."""
    backend.migrate(machine, target)
    assert listed(backend, machine.name, machine.host) is None
    moved = listed(backend, machine.name, target)
    backend.clear_after_migration(moved, machine.host)
    return moved


def autostarts(host):
    return host.virsh("list", "--all", "--autostart", "--name").split()


def parts_on(host):
    """Its domains, and whatever is there for one of hotnode's machines."""
    return {
        *host.domains(),
        *(name for name in contents(host) if re.search("workers|hotnode", name)),
    }


def files_in(directory):
    return {file.name for file in directory.iterdir()}


def made_in(directory):
    """The kinds of file that hotnode has there."""
    return {name.split(".", 2)[-1] for name in files_in(directory) if "hotnode-" in name}
