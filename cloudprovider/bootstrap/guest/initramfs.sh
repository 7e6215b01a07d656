#!/bin/sh
# An initramfs that loads virtio_mem must have the setting for it too. ROOT is for tests.
set -e
if command -v dracut > /dev/null; then
    mkdir -p "$ROOT/etc/dracut.conf.d"
    echo 'install_items+=" /etc/modprobe.d/hotnode-memory.conf "' \
        > "$ROOT/etc/dracut.conf.d/hotnode.conf"
    if lsinitrd | grep -q 'virtio_mem\.ko'; then dracut --force; fi
elif command -v update-initramfs > /dev/null; then
    kernel=$(uname -r)
    if lsinitramfs "/boot/initrd.img-$kernel" | grep -q 'virtio_mem\.ko'; then
        update-initramfs -u -k "$kernel"
    fi
fi
touch "$ROOT/etc/hotnode/initramfs-done"
