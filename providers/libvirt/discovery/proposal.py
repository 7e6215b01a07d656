"""From what the hosts have to a config."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from cloudprovider.sdk import (
    Commented,
    GiB,
    Inquiry,
    MisconfiguredError,
    Proposal,
    Size,
    TryAgainError,
    format_bytes,
)
from providers.libvirt.connections.connection import in_background
from providers.libvirt.discovery.survey import Survey, survey
from providers.libvirt.host import Host
from providers.libvirt.settings import LibvirtSettings
from providers.libvirt.settings.hosts import Reserved

_USUAL, _CEILING, _DISK, _MAX_SIZE = Size(2, 4 * GiB), Size(8, 16 * GiB), 20 * GiB, 10
_DEFAULT = "default"
_NODE_IMAGE = re.compile(r"node-.*\.qcow2")


@dataclass(frozen=True)
class _Choice:
    """What to use on one host."""

    host: Survey
    pool: str
    way_out: tuple[str, str]
    """`bridge` or `network`, and its name."""


def propose(inquiry: Inquiry) -> Proposal:
    inquiry.allow_choices("pool", "bridge", "network")
    if inquiry.choices.keys() >= {"bridge", "network"}:
        raise MisconfiguredError("set either bridge or network, not both")
    hosts = _survey_all(inquiry.places)
    chosen = [_Choice(h, _pool(h, inquiry), _way_out(h, inquiry.choices)) for h in hosts]
    image = inquiry.image or _image(chosen, inquiry.kubernetes_version)
    sizes = [v.size for c in chosen if (v := c.host.pools.get(c.pool, {}).get(image))]
    return Proposal(
        backend=_backend(inquiry.places, chosen),
        group={
            **_sizes(hosts, disk=math.ceil(max([_DISK, *sizes]) / GiB) * GiB),
            "machine": {"image": Commented(image, "A volume in the pool, on every host.")},
        },
        steps=[*_host_steps(chosen), *_image_steps(inquiry, image, len(chosen), len(sizes))],
    )


def _survey_all(uris: Sequence[str]) -> list[Survey]:
    if not uris:
        raise MisconfiguredError("name the hosts, as in qemu:///system or qemu+ssh://kvm1/system")
    try:
        keys = {"hosts": [{"uri": uri} for uri in uris], "network": _DEFAULT}
        settings = LibvirtSettings.model_validate(keys)
    except ValidationError as invalid:
        raise MisconfiguredError(f"hosts: {invalid.errors()[0]['ctx']['error']}") from None
    with ExitStack() as stack:
        hosts = [stack.enter_context(closing(Host("", settings, own))) for own in settings.hosts]
        pending = {in_background(partial(survey, host)): host.name for host in hosts}
        if late := wait(pending, 2 * settings.timeout).not_done:
            raise TryAgainError(f"{', '.join(map(pending.__getitem__, late))} did not answer")
        return [work.result() for work in pending]


def _pool(host: Survey, inquiry: Inquiry) -> str:
    if wanted := inquiry.choices.get("pool"):
        if wanted not in host.pools:
            has = ", ".join(host.pools) or "none"
            raise MisconfiguredError(f"{host.name} has no started pool {wanted}; it has {has}")
        return wanted

    def merit(pool: str) -> tuple[bool, bool]:
        names = host.pools[pool]
        has = inquiry.image in names if inquiry.image else any(map(_NODE_IMAGE.fullmatch, names))
        return has, pool == _DEFAULT

    return max(host.pools, key=merit, default=_DEFAULT)


def _way_out(host: Survey, choices: Mapping[str, str]) -> tuple[str, str]:
    for key in choices.keys() & {"bridge", "network"}:
        return key, choices[key]
    # A bridge is the likelier to reach the cluster, and the other hosts' guests.
    if host.bridges:
        return "bridge", host.bridges[0]
    return "network", next(iter(host.networks), _DEFAULT)


def _image(chosen: Sequence[_Choice], version: str | None) -> str:
    """One that every host has, or else the name that `hotnode image build` will give one."""
    spare = (
        {name for name, v in c.host.pools.get(c.pool, {}).items() if v.is_spare_qcow2}
        for c in chosen
    )
    wanted = f"node-{version}.qcow2" if version else "node.qcow2"

    def merit(name: str) -> tuple[object, ...]:
        numbers = [int(number) for number in re.findall("[0-9]+", name)]
        return name == wanted, bool(_NODE_IMAGE.fullmatch(name)), numbers, name

    return max(set.intersection(*spare), key=merit, default=wanted)


def _backend(uris: Sequence[str], chosen: Sequence[_Choice]) -> dict[str, object]:
    first = chosen[0]

    def entry(uri: str, own: _Choice) -> dict[str, object]:
        host = own.host
        has = f"{host.hardware.cpu} threads and {host.hardware.memory / GiB:.1f}Gi."
        keys: dict[str, object] = {"uri": Commented(uri, has)}
        keys |= {"pool": own.pool} if own.pool != first.pool else {}
        return keys | (dict([own.way_out]) if own.way_out != first.way_out else {})

    key, name = first.way_out
    ways = [("bridge", each) for each in first.host.bridges]
    ways += [("network", each) for each in first.host.networks]
    other_ways = _others(" ".join(way) for way in ways if way != first.way_out)
    other_pools = _others(pool for pool in first.host.pools if pool != first.pool)
    keys = {
        "hosts": list(map(entry, uris, chosen)),
        "pool": Commented(first.pool, f"Holds the image and the machines' disks.{other_pools}"),
        key: Commented(name, f"It needs DHCP, and a way to the API server.{other_ways}"),
        "reserved": Commented(
            {"memory": format_bytes(Reserved().memory)}, "What each host keeps for itself."
        ),
    }
    without_kvm = [each.host.name for each in chosen if not each.host.has_kvm]
    if len(without_kvm) == len(chosen):
        keys["virtualization"] = Commented("tcg", "There is no KVM, so guests are emulated: slow.")
    elif without_kvm:
        names = ", ".join(without_kvm)
        raise MisconfiguredError(f"there is no KVM on {names}: enable it, or leave that out")
    return keys


def _others(names: Iterable[str]) -> str:
    return f" Also found: {listed}." if (listed := ", ".join(names)) else ""


def _sizes(hosts: Sequence[Survey], disk: int) -> dict[str, object]:
    reserved = Reserved()
    threads = min(host.hardware.cpu for host in hosts)
    usable = (min(host.hardware.memory for host in hosts) - reserved.memory) // GiB
    size = Size(min(_USUAL.cpu, threads), min(_USUAL.memory, max(usable // 2, 1) * GiB))
    most = Size(min(_CEILING.cpu, threads), min(_CEILING.memory, usable * GiB)).at_least(size)
    each = size.memory + reserved.memory_per_machine
    fit = sum(max(min(h.room.cpu // size.cpu, h.room.memory // each), 0) for h in hosts)
    return {
        "maxSize": Commented(min(max(fit, 1), _MAX_SIZE), f"There is room for {fit} at present."),
        "cpu": size.cpu,
        "memory": format_bytes(size.memory),
        "disk": format_bytes(disk),
        "resize": {
            "maxCpu": Commented(most.cpu, "A running node can grow this far. That claims no room."),
            "maxMemory": format_bytes(most.memory),
        },
    }


def _host_steps(chosen: Sequence[_Choice]) -> Iterator[str]:
    for each in chosen:
        host, (key, name) = each.host, each.way_out
        lacks = ["started storage pool"] * (not host.pools)
        lacks += [f"network {name}"] * (key == "network" and name not in host.networks)
        if lacks:
            yield (
                f"{host.name} has no {' and no '.join(lacks)}. "
                "For the commands that mend that: hotnode check --config $CONFIG"
            )


def _image_steps(inquiry: Inquiry, image: str, hosts: int, having: int) -> Iterator[str]:
    version = inquiry.kubernetes_version
    if having < hosts and inquiry.image:
        yield f"Upload {image}: hotnode image push --config $CONFIG --name {image} FILE"
    elif having < hosts:
        build = f"hotnode image build --kubernetes {version or 'VERSION'} --output {image}"
        yield f"Build a node image, as root: {build}"
        yield f"Upload it: hotnode image push --config $CONFIG {image}"
    elif not inquiry.image and image != f"node-{version}.qcow2":
        yield (
            f"Make sure that {image} has cloud-init and your cluster's kubelet, or make an image "
            "with hotnode image build."
        )
