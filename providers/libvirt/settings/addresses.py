"""Static addresses for one interface. The core hands them out."""

from collections import Counter
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cloudprovider.sdk import AddressRange, Settings

IP = IPv4Address | IPv6Address


def _address(text: str) -> str:
    try:
        if "%" not in text:
            return str(ip_address(text.strip()))
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not an IP address such as 10.0.5.20 or fd00:5::20")


def _range(text: str) -> str:
    if "/" in text or text.count("-") > 1:
        raise ValueError("give the first and the last address, such as 10.0.5.20-10.0.5.99")
    ends = [ip_address(_address(end)) for end in text.split("-")]
    first, last = ends[0], ends[-1]
    if first.version != last.version:
        raise ValueError("one end is IPv4 and the other IPv6: for both, list two ranges")
    if int(first) > int(last):
        raise ValueError(f"it ends before it starts: write {last}-{first}")
    return f"{first}-{last}"


Address = Annotated[str, AfterValidator(_address)]


class Addresses(Settings):
    # Left out of the group's digest, so that a wider range outdates no machine.
    range: Annotated[str, AfterValidator(_range)] = Field(exclude=True)
    prefix: int = Field(ge=1, le=128)
    gateway: Address | None = None
    dns: tuple[Address, ...] = ()

    @property
    def span(self) -> AddressRange:
        return AddressRange(*self.range.split("-"))

    @property
    def version(self) -> int:
        return ip_address(self.span.first).version

    def overlaps(self, first: str, last: str) -> bool:
        if ip_address(first).version != self.version:
            return False
        own = [int(ip_address(end)) for end in (self.span.first, self.span.last)]
        return int(ip_address(first)) <= own[1] and own[0] <= int(ip_address(last))

    def holds(self, address: IP | str) -> bool:
        return self.overlaps(str(address), str(address))

    @model_validator(mode="after")
    def _fits_its_network(self) -> Self:
        first, last = ip_address(self.span.first), ip_address(self.span.last)
        if self.prefix > first.max_prefixlen:
            raise ValueError("an IPv4 prefix is at most 32")
        if first.is_multicast or first.is_loopback or first.is_link_local or first.is_unspecified:
            raise ValueError(f"a node cannot have the address {first}: use a range of your LAN")
        network = ip_network((self.span.first, self.prefix), strict=False)
        if last not in network:
            raise ValueError(f"{last} is outside {network}: shorten the range or the prefix")
        taken = {"gateway": self.gateway and ip_address(self.gateway)}
        # A network of one or two addresses sets none aside.
        if network.num_addresses > 2:
            taken["network address"] = network.network_address
            taken["broadcast address"] = network.broadcast_address if first.version == 4 else None
        for role, address in [*taken.items(), *(("DNS server", ip_address(a)) for a in self.dns)]:
            if address and self.holds(address):
                raise ValueError(f"the range holds the {role}, {address}: leave it out")
        if self.gateway and (gateway := ip_address(self.gateway)) not in network:
            on_link = gateway.version == first.version == 6 and gateway.is_link_local
            if not on_link:
                raise ValueError(f"the gateway is outside {network}: correct it or the prefix")
        return self


def _as_list(value: object) -> object:
    return [value] if isinstance(value, dict | Addresses) else value


def _one_of_each(ranges: tuple[Addresses, ...]) -> tuple[Addresses, ...]:
    if any(count > 1 for count in Counter(each.version for each in ranges).values()):
        raise ValueError("an interface takes one IPv4 range and one IPv6 range at most")
    return ranges


DualStack = Annotated[
    tuple[Addresses, ...],
    BeforeValidator(_as_list, json_schema_input_type=Addresses | list[Addresses]),
    AfterValidator(_one_of_each),
]
