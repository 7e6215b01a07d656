"""Finding a domain to adopt, and putting the mark on it and taking it off."""

from dataclasses import replace
from uuid import UUID

import libvirt

from cloudprovider.sdk import Adoptee, Machine, Record, RefusedError
from providers.libvirt.adoption import headroom
from providers.libvirt.domains import Domain, Guest, all_domains, guests
from providers.libvirt.errors import ignoring
from providers.libvirt.hardware import Hardware
from providers.libvirt.host import Host
from providers.libvirt.mark import NAMESPACE, Mark, Phase, cluster_of

_SCHEME = "libvirt:///"


def find(host: Host, name: str, group: headroom.Group) -> Adoptee | None:
    with host.connections.use() as connection:
        domains = all_domains(connection)
        ours = guests(domains, host.cluster)
        # A machine keeps the name that it was marked with, even if its domain is renamed.
        uuids = {_as_uuid(name), *(guest.mark.uuid for guest in ours if guest.mark.name == name)}
        found = [each for each in domains if each.handle.name() == name or each.uuid in uuids]
        if len(found) > 1:
            choices = " or ".join(sorted(f"{_SCHEME}{each.uuid}" for each in found))
            raise RefusedError(f"{name} fits {len(found)} domains: say {choices}")
        if not found:
            return None
        domain = found[0]
        guest = _as_adopted(domain, host.cluster, domain.handle.name())
        if any(each.mark.name == guest.mark.name and each.domain is not domain for each in ours):
            raise RefusedError(f"the cluster has another machine that it calls {guest.mark.name}")
        is_new = cluster_of(domain.saved_xml) is None
        if is_new:
            _refuse_two_sizes(domain)
        return Adoptee(
            machine=guest.to_machine(host.name),
            system_uuid=domain.xml.findtext("hwuuid") or domain.uuid,
            changes=("add hotnode's metadata to its definition",) if is_new else (),
            headroom=tuple(_headroom(domain, group)),
        )


def adopt(host: Host, machine: Machine, record: Record) -> None:
    with host.connections.use() as connection:
        if not (domain := _domain(connection, machine)):
            raise RefusedError(f"there is no domain {machine.name} any more")
        guest = _as_adopted(domain, host.cluster, machine.name)
        guest.save(replace(guest.mark, record=record))


def release(host: Host, machine: Machine) -> None:
    with host.connections.use() as connection:
        if not machine.provider_id.startswith(_SCHEME):
            raise RefusedError(f"{machine.name} was made by hotnode, and not adopted")
        domain = _domain(connection, machine)
        if domain and (guest := Guest.of(domain, host.cluster)):
            if not guest.mark.adopted:
                raise RefusedError(f"{machine.name} was made by hotnode, and not adopted")
            domain.handle.setMetadata(
                libvirt.VIR_DOMAIN_METADATA_ELEMENT, None, None, NAMESPACE, guest.definitions()
            )


def _as_uuid(name: str) -> str | None:
    try:
        return str(UUID(name.removeprefix(_SCHEME)))
    except ValueError:
        return None


def _domain(connection: libvirt.virConnect, machine: Machine) -> Domain | None:
    if uuid := _as_uuid(machine.provider_id):
        with ignoring(libvirt.VIR_ERR_NO_DOMAIN):
            return Domain.read(connection.lookupByUUIDString(uuid))
    return None


def _as_adopted(domain: Domain, cluster: str, name: str) -> Guest:
    """With the mark that it has, or the one that it would get."""
    if (owner := cluster_of(domain.saved_xml)) not in (None, cluster):
        raise RefusedError(f"{name} is a machine of cluster {owner}")
    guest = Guest.of(domain, cluster)
    if guest and not guest.mark.adopted:
        raise RefusedError(f"{name} was made by hotnode, and is a machine of the cluster already")
    if not domain.handle.isPersistent():
        raise RefusedError(f"{name} is transient, and would vanish when it stops: define it first")
    # Release 0.1.0 fails a host's listing over a mark that lacks any of these.
    mark = Mark(
        cluster=cluster,
        name=name,
        uuid=domain.uuid,
        provider_id=_SCHEME + domain.uuid,
        pool="",
        phase=Phase.MADE,
        remove_cpus=False,
        record={},
        adopted=True,
    )
    return guest or Guest(domain, mark)


def _refuse_two_sizes(domain: Domain) -> None:
    """Its size is recorded at adoption, and a restart must not change it."""
    now, later = Hardware.read(domain.xml).size, Hardware.read(domain.saved_xml).size
    if now != later:
        raise RefusedError(
            f"{domain.handle.name()} runs with {now}, but would start again with {later}: "
            "make them agree with `virsh edit`, or stop and start it"
        )


def _headroom(domain: Domain, group: headroom.Group) -> list[str]:
    """What is defined but not yet running still takes a restart."""
    name = domain.handle.name()
    changes = headroom.missing(domain.saved_xml, group) or headroom.missing(domain.xml, group)
    if changes and domain.handle.hasManagedSaveImage():
        raise RefusedError(f"{name} is saved, and would wake with its old hardware: start it first")
    if changes and domain.active and domain.xml.findtext("on_poweroff", "destroy") != "destroy":
        raise RefusedError(
            f"{name} starts again when it is shut down: set <on_poweroff> to destroy"
        )
    return changes
