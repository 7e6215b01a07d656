"""What `hotnode check` looks at. Nothing here changes anything."""

import math
import queue
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cloudprovider import app, clock
from cloudprovider.bootstrap import Join, render_user_data
from cloudprovider.config import Config
from cloudprovider.fleet import templates
from cloudprovider.fleet.k8s.names import GROUP_LABEL, HOST_LABEL
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.state import Fleet
from cloudprovider.journal import (
    ConfigMapStore,
    DirectoryStore,
    Journal,
    JournalError,
    MemoryStore,
    Store,
)
from cloudprovider.kube import KubeError, Tokens, access
from cloudprovider.numa.objects import Topologies
from cloudprovider.preflight import zones
from cloudprovider.rpc import tls
from cloudprovider.sdk import Backend, BackendError, Finding, MisconfiguredError, Shape

_ANY_HOST = "HOTNODE_HOST"
# Only a backstop. A backend keeps to its own timeouts, and then says which host is slow.
_BACKEND_TIMEOUT = 15 * 60
_AUTOSCALER_PROVISION_TIME = 15 * 60
_AUTOSCALER_OK_UNREADY = 3
_FOR_NO_CA = {"kubeadm": "run: kubeadm init phase bootstrap-token, or correct bootstrap.type"}


def findings(config: Config, shapes: dict[str, Shape]) -> Iterator[Finding]:
    """Fills `shapes` with what the backends say of the groups."""
    root = config.root
    yield from config.doubts
    if root.tls:
        yield from _tls(config, root.tls.files)
    if root.kubernetes:
        yield from _kubernetes(config)
    elif not root.state_dir:
        yield Finding(
            "warning", "the journal would be in memory only", "set kubernetes or stateDir"
        )
    else:
        yield from _journal(config)
    for name, backend in app.open_backends(config).items():
        groups = [group for group in config.groups.values() if group.settings.backend == name]
        yield from _bounded(name, backend, groups, shapes)


def autoscaler_flags(config: Config, shapes: Mapping[str, Shape]) -> list[str]:
    flags = ["--cloud-provider=externalgrpc", "--cloud-config=cloud-config.yaml"]
    settings = [group.settings for group in config.groups.values()]
    longest_join = max((group.join_timeout for group in settings), default=0)
    if longest_join >= _AUTOSCALER_PROVISION_TIME:
        # We should time out first: only then does the autoscaler back off, and we keep the reason.
        flags.append(f"--max-node-provision-time={math.ceil(longest_join / 60) + 5}m")
    if any(group.min_size or group.capacity_under(group.schedules).min_size for group in settings):
        flags.append("--enforce-node-group-min-size")
    if sleepers := sum(group.most_standby for group in settings):
        # Before 1.36 it takes a sleeping Node for a broken one.
        flags.append(f"--ok-total-unready-count={_AUTOSCALER_OK_UNREADY + sleepers}")
    flags += [f"--startup-taint={key}" for key in config.root.growth.startup_taints]
    if any(group.balloons for group in settings):
        # Otherwise a balloon counts as use, and an idle node is never scaled down.
        flags.append("--ignore-daemonsets-utilization")
    if zones.has_zonal_twins(config.groups, shapes):
        # Otherwise one of them takes every new node.
        flags.append("--balance-similar-node-groups")
        flags.append(f"--balancing-ignore-label={GROUP_LABEL}")
    if any(group.host_label for group in settings):
        flags.append(f"--balancing-ignore-label={HOST_LABEL}")
    return flags


def cloud_config(config: Config) -> dict[str, str]:
    host, _, port = config.root.listen.rpartition(":")
    address = f"{_ANY_HOST}:{port}" if host in ("0.0.0.0", "[::]") else config.root.listen
    files = {"cert": "client.crt", "key": "client.key", "cacert": "ca.crt"}
    return {"address": address, **(files if config.root.tls else {})}


def _tls(config: Config, files: tuple[Path, Path, Path]) -> Iterator[Finding]:
    try:
        tls.read_pems(*files)
    except tls.TlsError as error:
        yield Finding("error", str(error), "point tls at PEM files that can be read")
        return
    host = cloud_config(config)["address"].rpartition(":")[0].strip("[]")
    if host not in (_ANY_HOST, "unix") and not tls.is_valid_for(*files[:2], host):
        problem = f"{files[0]} has expired, or is not for {host}"
        yield Finding("warning", problem, "renew it, or have clients dial a name that it has")
    if not config.root.admin:
        problem = "any client certificate, the autoscaler's too, can use the admin service"
        yield Finding("warning", problem, "name your operators' certificates in admin.clients")


def stored_fleet(config: Config) -> Fleet:
    """What the journal holds, whether or not a provider is running."""
    root = config.root
    store: Store = MemoryStore()
    if api := app.connect(config):
        store = ConfigMapStore(api, root.cluster)
    elif root.state_dir and root.state_dir.exists():
        store = DirectoryStore(root.state_dir, lock=False)
    return Journal(store).load(Fleet(cluster=root.cluster, groups={}), clock.now())


def _journal(config: Config) -> Iterator[Finding]:
    try:
        stored_fleet(config)
    except (JournalError, KubeError) as error:
        yield Finding("error", str(error), "correct cluster, stateDir or the journal")


def _kubernetes(config: Config) -> Iterator[Finding]:
    try:
        api = app.connect(config)
        assert api
        for warning in api.warnings:
            yield Finding("warning", warning, "correct the kubeconfig")
        lease = config.root.elects_leader
        needed = access.needed(
            api.namespace, config.root.cluster, config.groups.values(), lease=lease
        )
        missing = access.lacking(api, needed)
        wanted = access.wanted(config.groups.values())
        yield from _withheld(access.lacking(api, wanted), wanted)
        publishes = any(group.settings.numa.publish_topology for group in config.groups.values())
        if publishes and not Topologies(api, config.root.cluster).is_installed():
            problem = "the NodeResourceTopology CRD (v1alpha2) is not installed"
            yield Finding("error", problem, "install it, or remove numa.publishTopology")
    except KubeError as error:
        fix = error.fix or "correct kubernetes.kubeconfig, or start the API server"
        yield Finding("error", str(error), fix)
        return
    for right in missing:
        yield Finding("error", f"these credentials may not {right}", "grant that with RBAC")
    if not missing:
        yield from _journal(config)
    for distribution in sorted({g.distribution for g in config.groups.values() if g.distribution}):
        try:
            Tokens(api, config.root.cluster).cluster_ca(distribution)
        except KubeError as error:
            fix = _FOR_NO_CA.get(distribution, "check that the controller manager is running")
            yield Finding("error", str(error), fix)


def _withheld(
    rights: Sequence[access.Right], effects: Mapping[access.Right, str]
) -> Iterator[Finding]:
    for effect in dict.fromkeys(effects[right] for right in rights):
        lacked = ", ".join(str(right) for right in rights if effects[right] == effect)
        problem = f"these credentials may not {lacked}, so {effect}"
        yield Finding("warning", problem, "grant that with RBAC")


def _bounded(
    name: str, backend: Backend[Any, Any], groups: Sequence[Group], shapes: dict[str, Shape]
) -> list[Finding]:
    answer: queue.SimpleQueue[list[Finding]] = queue.SimpleQueue()

    def check() -> None:
        try:
            answer.put(_backend(backend, groups, shapes))
        except Exception as error:
            kind = "" if isinstance(error, BackendError) else f"{type(error).__name__}: "
            answer.put([Finding("error", f"{kind}{error}", f"correct backends.{name}")])

    threading.Thread(target=check, daemon=True).start()
    try:
        found = answer.get(timeout=_BACKEND_TIMEOUT)
    except queue.Empty:
        found = [
            Finding("error", f"no answer in {_BACKEND_TIMEOUT} s", "check that its hosts are up")
        ]
    return [Finding(f.severity, f"backend {name}: {f.problem}", f.fix) for f in found]


def _backend(
    backend: Backend[Any, Any], groups: Sequence[Group], shapes: dict[str, Shape]
) -> list[Finding]:
    hosts = backend.hosts() if any(group.settings.hosts for group in groups) else ()
    found = [
        Finding(
            "error", f"group {group.name} names no such host, {host}", f"use {', '.join(hosts)}"
        )
        for group in groups
        for host in group.settings.hosts
        if host not in hosts
    ]
    groups = [group for group in groups if group.launches]
    found += backend.check([group.spec for group in groups])
    if any(finding.severity == "error" for finding in found):
        return found
    for group in groups:
        shape = shapes[group.name] = group.on_its_hosts(backend.describe(group.spec))
        found += zones.findings(group, shape)
        found += filter(None, [templates.lack_of_room(group, shape)])
        found += _user_data(group, shape)
    return found


def _user_data(group: Group, shape: Shape) -> Iterator[Finding]:
    """What only the backend's answer shows."""
    try:
        render_user_data(group, shape, cluster="x", name="x", provider_id="x", join=Join("", ""))
    except MisconfiguredError as error:
        problem, _, fix = str(error).rpartition(": ")
        yield Finding("error", f"group {group.name}: {problem}", fix)
