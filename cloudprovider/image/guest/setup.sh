# Runs inside the image, before the user's files are added.
set -eu

if ! kubelet --version || ! kubeadm version; then
    echo "kubelet and kubeadm must be programs that run on Debian 12: take yours off PATH" >&2
    exit 1
fi

# A node has no use for these, and each makes it slower to boot.
systemctl --quiet disable ssh.service e2scrub_reap.service e2scrub_all.timer apt-daily.timer \
    apt-daily-upgrade.timer dpkg-db-backup.timer getty@tty1.service systemd-pstore.service \
    cloud-config.service cloud-init-hotplugd.socket
systemctl --quiet mask modprobe@drm.service modprobe@dm_mod.service modprobe@loop.service \
    sys-fs-fuse-connections.mount sys-kernel-config.mount systemd-binfmt.service \
    systemd-update-utmp.service systemd-update-utmp-runlevel.service getty-static.service \
    cloud-config.service
mkdir -p /etc/systemd/system-generators
for generator in /lib/systemd/system-generators/*; do
    case $generator in
        *-fstab-* | *-getty-* | *-debug-*) ;;
        *) ln -s /dev/null "/etc/systemd/system-generators/${generator##*/}" ;;
    esac
done

systemctl --quiet add-wants multi-user.target cloud-init.target
systemctl --quiet enable systemd-networkd.service ssh.socket kubelet.service

# Network add-ons expect the standard plugins here, and put their own beside them.
mkdir -p /opt/cni/bin /etc/kubernetes/manifests
cp -l /usr/lib/cni/* /opt/cni/bin

# Nothing that tells one machine from another, and nothing of the machine that built it.
rm -f /etc/ssh/ssh_host_* /etc/hostname /var/lib/dbus/machine-id /etc/apt/apt.conf.d/99mmdebstrap \
    /etc/dpkg/dpkg.cfg.d/99mmdebstrap
: > /etc/machine-id
echo "127.0.0.1 localhost
::1 localhost" > /etc/hosts
