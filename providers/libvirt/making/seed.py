"""The NoCloud disk from which cloud-init learns who a machine is."""

import io
from collections.abc import Sequence
from typing import Any
from uuid import UUID

import pycdlib
import yaml

from providers.libvirt.making.links import Link
from providers.libvirt.mark import Mark

# As vendor data, a boothook runs whatever the user data says. systemd-networkd derives its DHCP
# identity from the machine id, and only netplan passes `dhcp-identifier` on to it.
_OWN_MACHINE_ID = """\
#cloud-boothook
#!/bin/sh
# Replace a machine id that came with the image. One made during this boot is unique already.
done=/var/lib/cloud/instance/hotnode-machine-id
[ -e $done ] && exit 0
if [ "$(stat -c %Y /etc/machine-id)" -lt "$(sed -n 's/^btime //p' /proc/stat)" ]; then
    echo {machine_id} >/etc/machine-id
    [ -f /var/lib/dbus/machine-id ] && ln -sf /etc/machine-id /var/lib/dbus/machine-id
    systemctl try-restart systemd-journald systemd-networkd systemd-networkd-wait-online
fi
touch $done
"""


def network_config(links: Sequence[Link]) -> dict[str, Any]:
    ethernets = {f"eth{number}": _ethernet(link, number) for number, link in enumerate(links)}
    return {"version": 2, "ethernets": ethernets}


def _ethernet(link: Link, number: int) -> dict[str, Any]:
    config: dict[str, Any] = {"match": {"macaddress": link.mac}, "set-name": f"eth{number}"}
    spans = [span for _, span in link.static]
    if link.interface.dhcp:
        config |= {"dhcp4": True, "dhcp-identifier": "mac"}
    if spans:
        config["addresses"] = [f"{address}/{span.prefix}" for address, span in link.static]
    # Not as routes: cloud-init 22.4 rejects `to: default`, and reads ::/0 as ::/64.
    config |= {f"gateway{span.version}": span.gateway for span in spans if span.gateway}
    if servers := list(dict.fromkeys(server for span in spans for server in span.dns)):
        config["nameservers"] = {"addresses": servers}
    if number or any(span.version == 6 and span.gateway for span in spans):
        # A router's advertisement would add an address and a default route of its own.
        config["accept-ra"] = False
    if number:
        config["optional"] = True
    if number and link.interface.dhcp:
        config["dhcp4-overrides"] = {"use-routes": False, "use-dns": False}
    if link.interface.mtu:
        config["mtu"] = link.interface.mtu
    return config


def seed_image(mark: Mark, links: Sequence[Link], user_data: str) -> bytes:
    files = {
        "meta-data": yaml.safe_dump({"instance-id": mark.uuid, "local-hostname": mark.name}),
        "network-config": yaml.safe_dump(network_config(links)),
        "vendor-data": _OWN_MACHINE_ID.format(machine_id=UUID(mark.uuid).hex),
        "user-data": user_data,
    }
    iso = pycdlib.PyCdlib()
    iso.new(vol_ident="cidata", joliet=3, rock_ridge="1.09")
    for name, text in files.items():
        data, short_name = text.encode(), f"/{name[:4].upper()}.;1"
        iso.add_fp(io.BytesIO(data), len(data), short_name, rr_name=name, joliet_path=f"/{name}")
    image = io.BytesIO()
    iso.write_fp(image)
    iso.close()
    return image.getvalue()
