# Runs inside the image, once the user's files are in place.
set -eu

for script in /etc/hotnode/build.d/*; do
    [ -f "$script" ] || continue
    [ -x "$script" ] || { echo "$script is not executable: chmod +x its source" >&2; exit 1; }
    "$script" >&2 || { echo "$script ended with status $?" >&2; exit 1; }
done
rm -rf /etc/hotnode/build.d

if [ -n "$(ls /usr/local/share/ca-certificates)" ]; then
    update-ca-certificates
fi
# An extra package may have put another initramfs builder in its place.
if command -v mktirfs; then
    for kernel in $(ls /lib/modules); do
        mktirfs -o "/boot/initrd.img-$kernel" "$kernel"
    done
fi

# Work that the first boot would otherwise do.
ldconfig
systemd-sysusers
touch /etc/.updated /var/.updated
