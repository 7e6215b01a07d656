"""A process that sees what a pod's container would, where there is no kubelet."""

import base64
import shlex
from pathlib import Path

_ACCOUNT = "run/secrets/kubernetes.io/serviceaccount"


def stage(plane, directory, pod, program, hosts=()):
    """Return a script that becomes `program`, with the pod's account, variables and volumes.

    The volumes must be under /etc, and the names in `hosts` lead to loopback.
    """
    namespace, spec = pod["metadata"]["namespace"], pod["spec"]
    (container,) = spec["containers"]
    home = f"/api/v1/namespaces/{namespace}"
    request = f"{home}/serviceaccounts/{spec['serviceAccountName']}/token"
    files = {
        f"{_ACCOUNT}/token": plane.api.create(request, {"spec": {}})["status"]["token"].encode(),
        f"{_ACCOUNT}/ca.crt": plane.authority.cert.read_bytes(),
        f"{_ACCOUNT}/namespace": namespace.encode(),
        "etc/hosts": " ".join(["127.0.0.1 localhost", *hosts]).encode(),
    }
    volumes = {volume["name"]: volume for volume in spec.get("volumes", ())}
    for mount in container.get("volumeMounts", ()):
        for name, content in _files_of(plane.api, home, volumes[mount["name"]]).items():
            files[f"{mount['mountPath'][1:]}/{name}"] = content
    for path, content in files.items():
        Path(directory, path).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, path).write_bytes(content)

    host, port = plane.endpoint.split(":")
    variables = [f"KUBERNETES_SERVICE_HOST={host}", f"KUBERNETES_SERVICE_PORT={port}"]
    for variable in container.get("env", ()):
        _, field = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
        variables.append(f"{variable['name']}={pod['metadata'][field]}")
    inside = (
        'mount --bind "$0/run" /run && mount -t overlay -o "lowerdir=$0/etc:/etc" overlay /etc'
        ' && exec "$@"'
    )
    command = ["unshare", "--mount", "sh", "-c", inside, directory, "env", *variables, program]
    script = Path(directory, "container")
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    return script


def _files_of(api, home, volume):
    if secret := volume.get("secret"):
        data = api.get(f"{home}/secrets/{secret['secretName']}")["data"]
        return {name: base64.b64decode(value) for name, value in data.items()}
    if config_map := volume.get("configMap"):
        data = api.get(f"{home}/configmaps/{config_map['name']}")["data"]
        return {name: text.encode() for name, text in data.items()}
    return {}
