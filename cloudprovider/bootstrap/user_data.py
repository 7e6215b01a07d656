"""Puts a machine's user-data together. The same arguments always give the same text."""

import shlex
from typing import Any

import yaml

from cloudprovider.bootstrap import kubeadm, kubelet_flags, parts, rancher, scripts
from cloudprovider.bootstrap.joining import IDENTITY_SCRIPT, JOIN_SCRIPT, Join
from cloudprovider.bootstrap.parts import Kind, Part
from cloudprovider.bootstrap.placeholders import LATE_NAME, LATE_PROVIDER_ID, Values
from cloudprovider.bootstrap.template import Filler
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.sdk import MisconfiguredError, Shape

# By default a later cloud-config replaces the lists of an earlier one.
_APPEND = "list(append)+dict(no_replace,recurse_list)+str()"


def render_user_data(
    group: Group, shape: Shape, *, cluster: str, name: str, provider_id: str, join: Join | None
) -> str:
    """Return the user-data for one machine. A group that joins by token needs `join`.

    Raises MisconfiguredError for a placeholder that cannot be filled on this backend.
    """
    bootstrap, own = group.settings.bootstrap, group.user_data_template
    if bootstrap is None and shape.has_user_data:
        return ""
    join_files = _join_files(group, shape, name, provider_id, join)
    if bootstrap is None or bootstrap.file is None or own is None:
        return _built_in(group, shape, name, join_files)
    filler = _filler(group, shape, cluster, name, provider_id)
    try:
        if bootstrap.raw:
            return filler.raw(bootstrap.file.name, own)
        return _with_our_parts(filler.parts_of(own), group, shape, join_files)
    except MisconfiguredError as error:
        raise MisconfiguredError(f"{bootstrap.file}: {error}") from error


def _filler(group: Group, shape: Shape, cluster: str, name: str, provider_id: str) -> Filler:
    substitutions = {}
    if shape.identity_script:
        name, provider_id = LATE_NAME, LATE_PROVIDER_ID
        substitutions[name] = f"$(cat {scripts.NODE_NAME_FILE})"
        substitutions[provider_id] = f"$(cat {scripts.PROVIDER_ID_FILE})"
    cluster, group_name = group.stands_for or (cluster, group.name)
    flags = kubelet_flags.kubelet_flags(group, shape, provider_id)
    words = {
        "cluster": [cluster],
        "group": [group_name],
        "name": [name],
        "providerID": [provider_id],
        "labels": [kubelet_flags.labels(group, shape)],
        "taints": [kubelet_flags.taints(group)],
        "kubeletArgs": [f"--{flag}={value}" for flag, value in flags.items()],
    }
    return Filler(Values(words, substitutions), shape.identity_template)


def _join_files(
    group: Group, shape: Shape, name: str, provider_id: str, join: Join | None
) -> dict[str, str]:
    if not group.joins_by_token:
        return {}
    if join is None:
        raise ValueError(f"group {group.name} joins with {group.distribution}, which needs a token")
    distribution = kubeadm if group.distribution == "kubeadm" else rancher
    identity = f"NODE_NAME={shlex.quote(name)}\nPROVIDER_ID={shlex.quote(provider_id)}\n"
    files: dict[str, str] = distribution.join_files(group, shape, join)
    return files | {IDENTITY_SCRIPT: shape.identity_script or identity}


def _built_in(group: Group, shape: Shape, name: str, join_files: dict[str, str]) -> str:
    config: dict[str, Any] = {} if shape.identity_script else {"hostname": name}
    hooks = {f"/etc/hotnode/install-{hook}-hook.sh": text for hook, text in _hooks(group).items()}
    if files := hooks | join_files:
        config["write_files"] = [
            {"path": path, "permissions": "0600", "content": content}
            for path, content in files.items()
        ]
        config["runcmd"] = [["sh", path] for path in (*hooks, JOIN_SCRIPT) if path in files]
    return _cloud_config(config | _ssh_keys(group))


def _with_our_parts(own: list[Part], group: Group, shape: Shape, join_files: dict[str, str]) -> str:
    # Scripts, not cloud-config, which the user's runcmd and write_files would replace. By their
    # names, the hooks run before any script of the user's, and the join after.
    before, after = [], []
    if shape.identity_script:
        recorder = scripts.identity_recorder(shape.identity_script)
        before.append(Part(Kind.BOOTHOOK, recorder).named("00-hotnode-identity"))
    for hook, installer in _hooks(group).items():
        before.append(Part(Kind.SCRIPT, installer).named(f"00-hotnode-{hook}"))
    if keys := _ssh_keys(group):
        config = _cloud_config(keys | {"merge_how": _APPEND})
        after.append(Part(Kind.CLOUD_CONFIG, config).named("hotnode-ssh-keys"))
    if join_files:
        joiner = scripts.joiner(join_files)
        after.append(Part(Kind.SCRIPT, joiner).named("zz-hotnode-join"))
    if (before or after) and len(own) == 1 and not own[0].headers:
        own = [own[0].named("user-data")]
    return parts.join([*before, *own, *after])


def _hooks(group: Group) -> dict[str, str]:
    """The script that installs each of those that the machine needs."""
    hooks = {}
    if group.huge_pages:
        hooks["huge-pages"] = scripts.huge_page_allocator(group.huge_pages)
    if (policy := group.settings.resize) and group.settings.mode.has_guest_hook:
        hooks["resize"] = scripts.hook_installer(policy)
    if group.for_standby:
        hooks["wake"] = scripts.wake_hook_installer()
    return hooks


def _ssh_keys(group: Group) -> dict[str, Any]:
    bootstrap = group.settings.bootstrap
    keys = list(bootstrap.ssh_keys) if bootstrap else []
    return {"ssh_authorized_keys": keys} if keys else {}


class _Dumper(yaml.CSafeDumper):
    """Writes scripts as literal blocks, which are shorter and can be read on the machine."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _cloud_config(config: dict[str, Any]) -> str:
    return "#cloud-config\n" + yaml.dump(config, Dumper=_Dumper, sort_keys=False, width=-1)
