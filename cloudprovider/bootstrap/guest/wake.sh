#!/bin/bash
# Catches up after a sleep, which nothing announces: every clock but the hardware's stood still.
# Until then it runs only builtins. ROOT is for tests.
shopt -s nullglob
exec {never}<> <(:)

# The time of boot, which seems to move forward by the length of each sleep. Without a hardware
# clock that shows once the guest agent or NTP has set the time.
measure() {
    local uptime
    read -r uptime _ < "$ROOT/proc/uptime"
    { read -r now < "$ROOT/sys/class/rtc/rtc0/since_epoch"; } 2> /dev/null || printf -v now '%(%s)T'
    booted=$((now - ${uptime%.*}))
}

# Or new certificates and tokens would not be valid yet. The guest agent may have been quicker.
set_clock() {
    local system
    printf -v system '%(%s)T'
    ((now > system + 1)) && date --set "@$now" > /dev/null
}

# The API server has dropped them. Behind a load balancer or a firewall, kubelet could take 45 s to
# find that out. An agent of k3s or RKE2 goes through a proxy of its own, which lists its servers.
reset_connections() {
    local key value file line port=6443
    local -a ports=()
    while read -r key value; do
        [[ $key == server: && $value =~ :([0-9]+)/?$ ]] && port=${BASH_REMATCH[1]}
    done 2> /dev/null < "$ROOT/etc/kubernetes/kubelet.conf"
    for file in "$ROOT"/var/lib/rancher/*/agent/etc/*-load-balancer.json; do
        while read -r line; do
            [[ $line =~ :([1-9][0-9]*)/?\" ]] && ports[BASH_REMATCH[1]]=1
        done < "$file"
    done
    ((${#ports[@]})) || ports[port]=1
    for port in "${!ports[@]}"; do
        ss --kill --tcp dport = ":$port" > /dev/null
    done
}

# They may have run out, unknown to the DHCP client.
renew_leases() {
    local leases=("$ROOT"/run/systemd/netif/leases/*)
    [[ $leases ]] && networkctl renew "${leases[@]##*/}"
}

measure
echo "waiting for a sleep"
while :; do
    before=$booted
    read -rt 0.5 -u "$never"
    measure
    if ((booted > before + 3)); then
        set_clock
        reset_connections
        renew_leases
        echo "woke after $((booted - before)) s"
    fi
done
