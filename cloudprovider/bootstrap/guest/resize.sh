#!/bin/bash
# Restarts kubelet, which reads the machine's size only at start, once for each resize.
# It polls, because virtio-mem raises no event for a change within a memory block. While nothing
# changes it runs only builtins. ROOT is for tests.
shopt -s nullglob
sys=$ROOT/sys/devices/system
state=$ROOT/var/lib/kubelet
known=$ROOT/run/hotnode-size # the size that kubelet has seen
exec {never}<> <(:)

pause() { read -rt 0.2 -u "$never" || :; }

measure() {
    read -r present < "$sys/cpu/present"
    read -r cpus < "$sys/cpu/online"
    read -r _ memory _ < "$ROOT/proc/meminfo"
    size="$present $cpus $memory"
}

# One resize arrives in pieces. Wait for 0.4 s of quiet; 5 s for a shrink, which stalls as the
# kernel moves pages; 10 s while a new CPU is still offline.
settle() {
    local quiet=0 last limit=2
    while ((quiet++ < limit)); do
        last=$size
        pause
        measure
        [[ $size == "$last" ]] || quiet=0
        limit=$((memory < ${old_memory:-0} ? 25 : 2))
        [[ $present == "$cpus" || $present == "${old_present:-$present}" ]] || limit=50
    done
}

# Movable memory can be unplugged again. auto-movable also leaves the kernel enough of its own.
online_memory() {
    local policy=$ROOT/sys/module/memory_hotplug/parameters/online_policy how=online_movable
    local block now
    [[ -e $sys/memory/auto_online_blocks ]] || return
    [[ -e $policy ]] && echo auto-movable > "$policy" && how=online
    echo $how > "$sys/memory/auto_online_blocks"
    for block in "$sys"/memory/memory*/state; do
        read -r now < "$block"
        [[ $now == offline ]] && echo $how > "$block"
    done
}

static_state() { grep -lsi '"policyName":"static"' "$state/$1_manager_state"; }

# A kubelet that sets up its iptables chains may report NotReady meanwhile, and takes 10 s to
# correct that. The chains are there already, so this one start goes without.
start_quickly() {
    [[ $units ]] || return
    sed 's/^KUBELET_KUBEADM_ARGS="/&--make-iptables-util-chains=false /' \
        "$state/kubeadm-flags.env" > "$ROOT/run/hotnode-kubelet.env" 2> /dev/null
    systemctl "$1" $units
    rm "$ROOT/run/hotnode-kubelet.env"
}

restart_kubelet() {
    local listing unit units= stale=()
    # systemd answers while the size settles.
    exec {listing}< <(systemctl list-units --plain --no-legend --state=active,activating \
        kubelet.service k3s.service k3s-agent.service rke2-agent.service)
    settle
    while read -r -u "$listing" unit _; do units+=${units:+ }$unit; done
    exec {listing}<&-
    [[ $cpus == "$old_cpus" && $memory == "$old_memory" ]] && return
    [[ $cpus != "$old_cpus" ]] && stale+=($(static_state cpu))
    [[ $memory != "$old_memory" ]] && stale+=($(static_state memory))
    if [[ ! $stale ]]; then
        start_quickly restart
    elif [[ $RESET_MANAGER_STATE == true ]]; then
        [[ $units ]] && systemctl stop $units
        rm -f "${stale[@]}"
        # A static kubelet never widens the set of CPUs that it gave pods while all were reserved.
        grep -qs . "$ROOT/sys/fs/cgroup/kubepods.slice/cpuset.cpus" &&
            systemctl set-property --runtime kubepods.slice "AllowedCPUs=$cpus"
        start_quickly start
    else
        echo "kubelet left running: its static CPU or memory manager would reject the new size"
        return
    fi
    echo "$size" > "$known"
    [[ $units ]] && echo "restarted" $units "for CPUs $cpus and $memory KiB"
}

# Runs before kubelet starts, so that a machine that boots at a grown size needs no restart.
prepare() {
    [[ -e $known ]] && return
    online_memory
    measure
    settle
    [[ $RESET_MANAGER_STATE == true ]] && rm -f "$state"/{cpu,memory}_manager_state
    echo "$size" > "$known"
}

watch() {
    local handled
    read -r handled < "$known"
    while [[ $RESTART_KUBELET == true ]]; do
        measure
        if [[ $size != "$handled" ]]; then
            read -r old_present old_cpus old_memory < "$known"
            restart_kubelet
            handled=$size
        fi
        pause
    done
}

"$1"
