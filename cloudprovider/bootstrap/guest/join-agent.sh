#!/bin/sh
# Starts the agent of k3s or RKE2, which keeps trying to join by itself. ROOT is for tests.
set -e
cd "$(dirname "$0")"
. ./identity.sh
. ./agent.sh

configs=$ROOT/etc/rancher/$PROGRAM/config.yaml.d
mkdir -p "$configs"
sed -i "s|@NODE_NAME@|${NODE_NAME:?}|; s|@PROVIDER_ID@|${PROVIDER_ID:?}|" agent.json
install -m 600 agent.json "$configs/90-hotnode.yaml"

install_release() {
    curl -fsSL --max-time 60 -o install.sh "https://get.$PROGRAM.io" || return
    case $PROGRAM in
        k3s) INSTALL_K3S_VERSION=$RELEASE INSTALL_K3S_SKIP_START=true sh install.sh agent ;;
        rke2) INSTALL_RKE2_VERSION=$RELEASE INSTALL_RKE2_TYPE=agent sh install.sh ;;
    esac
}

if [ "$RELEASE" ]; then
    for attempt in $(seq 10); do
        install_release && break
        echo "hotnode: attempt $attempt to install $PROGRAM $RELEASE failed"
        sleep $((attempt * 3))
    done
fi
if ! systemctl enable --quiet "$PROGRAM-agent.service"; then
    echo "hotnode: $PROGRAM-agent.service is not installed"
    exit 1
fi
# The image may have started it before there was a config.
systemctl restart --no-block "$PROGRAM-agent.service"
