"""The NoCloud disk from which cloud-init learns who a machine is."""

import io
from uuid import UUID

import pycdlib
import yaml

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


def seed_image(mark: Mark, mac: str, user_data: str) -> bytes:
    interface = {
        "match": {"macaddress": mac},
        "set-name": "eth0",
        "dhcp4": True,
        "dhcp-identifier": "mac",
    }
    files = {
        "meta-data": yaml.safe_dump({"instance-id": mark.uuid, "local-hostname": mark.name}),
        "network-config": yaml.safe_dump({"version": 2, "ethernets": {"eth0": interface}}),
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
