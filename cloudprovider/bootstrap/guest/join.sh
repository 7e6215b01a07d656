#!/bin/sh
# Joins the cluster. The token stays in discovery.conf, out of arguments and out of the output.
cd "$(dirname "$0")" || exit

join() (
    set -e
    . ./identity.sh
    case $(kubeadm version -o short) in
        v1.2?.* | v1.30.*) api=v1beta3 ;;
        *) api=v1beta4 ;;
    esac
    sed "s|@NODE_NAME@|${NODE_NAME:?}|; s|@PROVIDER_ID@|${PROVIDER_ID:?}|" $api.json > config.json
    kubeadm join --config config.json
    rm discovery.conf
)

for attempt in $(seq 20); do
    join 2>&1 | sed -uE 's/[a-z0-9]{6}\.[a-z0-9]{16}/[token]/g'
    [ -e discovery.conf ] || exec systemctl enable --quiet --no-reload kubelet
    echo "hotnode: attempt $attempt to join failed"
    # What a failed join leaves behind would fail the next one's preflight checks.
    kubeadm reset --force > /dev/null 2>&1
    sleep $((attempt * 3))
done
exit 1
