"""Puts a machine's user-data together. The same arguments always give the same text."""

import base64
import hashlib
from typing import Any

import yaml

from cloudprovider.bootstrap import scripts, template
from cloudprovider.bootstrap.kubeadm import JOIN_SCRIPT, Join, join_files
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.sdk import Shape

# By default a later cloud-config replaces the lists of an earlier one.
_APPEND = "list(append)+dict(no_replace,recurse_list)+str()"


def render_user_data(
    group: Group, shape: Shape, *, cluster: str, name: str, provider_id: str, join: Join | None
) -> str:
    """Return the user-data for one machine. A kubeadm group needs `join`."""
    if group.user_data_template is None:
        return _built_in(group, shape, name, provider_id, join)
    if shape.identity_script:
        name = f"$(cat {scripts.NODE_NAME_FILE})"
        provider_id = f"$(cat {scripts.PROVIDER_ID_FILE})"
    own = template.fill(
        group.user_data_template, group, shape, cluster=cluster, name=name, provider_id=provider_id
    )
    return _with_our_parts(own, group, shape)


def _built_in(group: Group, shape: Shape, name: str, provider_id: str, join: Join | None) -> str:
    config: dict[str, Any] = {} if shape.identity_script else {"hostname": name}
    files, commands = {}, []
    for hook, installer in _hooks(group).items():
        path = f"/etc/hotnode/install-{hook}-hook.sh"
        files[path] = installer
        commands.append(["sh", path])
    if (bootstrap := group.settings.bootstrap) and bootstrap.api_server:
        if join is None:
            raise ValueError(f"group {group.name} joins with kubeadm, which needs a token")
        files |= join_files(
            group,
            shape,
            name=name,
            provider_id=provider_id,
            api_server=bootstrap.api_server,
            join=join,
        )
        commands.append(["sh", JOIN_SCRIPT])
    if files:
        config["write_files"] = [
            {"path": path, "permissions": "0600", "content": content}
            for path, content in files.items()
        ]
        config["runcmd"] = commands
    return _cloud_config(config | _ssh_keys(group))


def _with_our_parts(own: str, group: Group, shape: Shape) -> str:
    # Scripts, not cloud-config, which the user's runcmd and write_files would replace. cloud-init
    # runs them in the order of their names, so these come before any of the user's.
    parts = []
    if shape.identity_script:
        parts.append(_part("00-hotnode-identity", scripts.identity_recorder(shape.identity_script)))
    parts += (_part(f"00-hotnode-{hook}", installer) for hook, installer in _hooks(group).items())
    parts.append(own if template.is_mime(own) else _part("user-data", own))
    if keys := _ssh_keys(group):
        parts.append(_part("hotnode-ssh-keys", _cloud_config(keys | {"merge_how": _APPEND})))
    if len(parts) == 1:
        return own
    boundary = "hotnode-" + hashlib.sha256("".join(parts).encode()).hexdigest()[:16]
    return (
        f'Content-Type: multipart/mixed; boundary="{boundary}"\nMIME-Version: 1.0\n\n'
        + "".join(f"--{boundary}\n{part}\n" for part in parts)
        + f"--{boundary}--\n"
    )


def _part(filename: str, text: str) -> str:
    """As text/plain, whose real type cloud-init takes from the first line."""
    headers = (
        'Content-Type: text/plain; charset="utf-8"\n'
        f'Content-Disposition: attachment; filename="{filename}"\n'
    )
    if text.isascii():
        return f"{headers}\n{text}"
    encoded = base64.encodebytes(text.encode()).decode()
    return f"{headers}Content-Transfer-Encoding: base64\n\n{encoded}"


def _hooks(group: Group) -> dict[str, str]:
    """The script that installs each of those that the machine needs."""
    hooks = {}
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
