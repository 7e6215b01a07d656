#!/bin/sh
# mmdebstrap's setup hook. Downloads what $CACHE lacks, and gives the new system in $1 a copy.
# A wrong name stops it here, before anything is installed.
set -euf
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"

cached() {
    apt-get --yes -o APT::Cmd::Pattern-Only=true -o APT::Sandbox::User=root \
        -o Dir::State::lists="$CACHE/lists" -o Dir::Cache::archives="$CACHE/archives" "$@"
}

mkdir -p "$CACHE/lists/partial" "$CACHE/archives/partial" "$1/var/cache/apt" "$1/var/lib/apt"
cached update --error-on=any
cached install --download-only '?essential' '?priority(required)' $PACKAGES
cached autoclean
cp -a "$CACHE/lists" "$1/var/lib/apt"
cp -a "$CACHE/archives" "$1/var/cache/apt"
