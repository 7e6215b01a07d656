"""An image such as a site brings: Debian's generic cloud image, plus Kubernetes.

It has that image's packages with the settings that they ship, and no file of hotnode's.
"""

from cloudprovider.image import Copy, bootdisk, debian
from cloudprovider.image.commands import inside
from cloudprovider.image.files import copy_in
from cloudprovider.image.workshop import open_workshop
from tests.support import machine

PACKAGES = (
    "linux-image-amd64,initramfs-tools,zstd,grub2-common,grub-pc-bin,grub-efi-amd64-bin,"
    "init,udev,dbus,kmod,libpam-systemd,systemd-resolved,apparmor,netplan.io,iproute2,iptables,"
    "cloud-init,cloud-guest-utils,cloud-initramfs-growroot,e2fsprogs,openssh-server,sudo,procps,"
    "ca-certificates,"
    # The site's own additions.
    "containerd,containernetworking-plugins,conntrack"
)
# These only make emulation faster.
EMULATION = "no_timer_check norandmaps mitigations=off cryptomgr.notests"
CLOUD_IMAGE = f"""
mkdir -p /boot/grub
cat > /boot/grub/grub.cfg <<END
linux /vmlinuz root=UUID={bootdisk.ROOT_UUID} ro console=tty0 console=ttyS0,115200 {EMULATION}
initrd /initrd.img
boot
END
echo "UUID={bootdisk.ROOT_UUID} / ext4 rw,discard,errors=remount-ro,x-systemd.growfs 0 1" \\
    > /etc/fstab
echo "datasource_list: [ NoCloud ]" > /etc/cloud/cloud.cfg.d/90_dpkg.cfg
echo "127.0.0.1 localhost" > /etc/hosts
echo uninitialized > /etc/machine-id
rm -f /etc/ssh/ssh_host_* /etc/hostname
systemctl enable systemd-networkd
systemctl mask apt-daily.timer apt-daily-upgrade.timer
"""
# What kubeadm's installation guide asks for. As with its packages, kubelet fails until the join.
KUBERNETES = """
echo br_netfilter > /etc/modules-load.d/k8s.conf
echo "net.ipv4.ip_forward = 1" > /etc/sysctl.d/k8s.conf
containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' \\
    > /etc/containerd/config.toml
cat > /lib/systemd/system/kubelet.service <<'END'
[Unit]
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0
[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
END
mkdir /lib/systemd/system/kubelet.service.d
cat > /lib/systemd/system/kubelet.service.d/10-kubeadm.conf <<'END'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS \\
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
    --kubeconfig=/etc/kubernetes/kubelet.conf
END
systemctl enable kubelet
"""


def build(output, tools, script=""):
    """`script` runs last, inside the image."""
    with open_workshop(machine.online) as workshop:
        root = debian.unpack(debian.package_names([PACKAGES]), workshop)
        for name in ("kubelet", "kubeadm"):
            copy_in(Copy(tools[name], f"/usr/bin/{name}"), root)
        inside(root, "sh", "-ec", CLOUD_IMAGE + KUBERNETES + script)
        bootdisk.write_disk(root, workshop.scratch, output)
    return output
