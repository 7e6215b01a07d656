"""The chart, beside the Kustomize files and the code that says what a config needs."""

import base64
import re

import pytest
import yaml

from cloudprovider import config, preflight
from cloudprovider.rpc import tls
from tests.support import deployment
from tests.support.chart import CHART, IMAGE, HelmError, Release
from tests.support.deployment import DEPLOY, FEATURES, find, granted_by, remove_workloads
from tests.support.sim import WORKERS
from tests.support.waiting import until

# Making keys would be most of the time that rendering takes.
QUICK = {"tls": {"source": "cert-manager"}}
AUTOSCALER = {"autoscaler": {"enabled": True}}
NIGHT = {"cron": "0 2 * * *", "duration": "1h"}
TEXT = """\
# Helm would read these as 1.1 and true.
cluster: main
backends: {sim: {type: sim}}
groups:
  workers: {backend: sim, maxSize: 1, cpu: 2, memory: 4Gi, labels: {version: 1.10, fast: yes}}"""


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path)


def with_groups(*changes, **keys):
    groups = {f"group-{n}": WORKERS | each for n, each in enumerate(changes)}
    backends = {"sim": {"type": "sim"}}
    return {"config": {"cluster": "main", "backends": backends, "groups": groups, **keys}}


def config_in(objects):
    text = find(objects, "ConfigMap", "hotnode")["data"]["hotnode.yaml"]
    return config.parse(text.encode(), "hotnode.yaml", DEPLOY)


def pod_of(objects, name="hotnode"):
    return find(objects, "Deployment", name)["spec"]["template"]["spec"]


@pytest.mark.parametrize("component", FEATURES)
def test_a_feature_gets_the_rights_of_its_kustomize_component(release, control_plane, component):
    objects = release.render(QUICK | with_groups({}, FEATURES[component]))
    kustomized = deployment.render(control_plane, sorted({"upkeep", component}))
    assert granted_by(objects) == granted_by(kustomized)


def test_it_runs_hotnode_as_the_kustomize_files_do(release, control_plane):
    secrets = {"libvirt": {"sshSecret": "libvirt-ssh", "tlsSecret": "libvirt-tls"}}
    ours = release.render(QUICK | secrets | {"config": (DEPLOY / "hotnode.yaml").read_text()})
    theirs = deployment.render(control_plane, ["libvirt-ssh", "libvirt-tls"])

    def essence(objects):
        pod = pod_of(objects)
        (container,) = pod["containers"]
        same = (
            "env",
            "ports",
            "securityContext",
            "startupProbe",
            "livenessProbe",
            "readinessProbe",
        )
        return [
            {key: container[key] for key in same},
            {mount["mountPath"] for mount in container["volumeMounts"]},
            {key: pod[key] for key in ("affinity", "tolerations", "securityContext")},
            find(objects, "Deployment", "hotnode")["spec"]["strategy"],
            find(objects, "Service", "hotnode")["spec"]["selector"]["hotnode/leader"],
            config_in(objects).root,
        ]

    assert essence(ours) == essence(theirs)
    for holder in ("ca", "server", "autoscaler", "operator"):
        certificate = find(ours, "Certificate", f"hotnode-{holder}")["spec"]
        expected = find(theirs, "Certificate", holder)["spec"]
        expected["secretName"] = f"hotnode-{expected['secretName']}"
        expected["issuerRef"]["name"] = f"hotnode-{expected['issuerRef']['name']}"
        assert certificate == expected
        assert find(ours, "Issuer", certificate["issuerRef"]["name"])


@pytest.mark.parametrize(
    "values",
    [
        with_groups({"joinTimeout": "14m59s", "minSize": 0}),
        with_groups({"joinTimeout": "1h30s"}, {"minSize": 1, "joinTimeout": "15m"}),
        with_groups(
            {"standby": {"count": 2}, "schedules": [NIGHT | {"standby": 1}], "hostLabel": True},
            {"schedules": [NIGHT | {"minSize": 1}, NIGHT | {"standby": 4}]},
            FEATURES["balloon"],
            growth={"startupTaints": ["a/b", "c"]},
        ),
    ],
)
def test_the_autoscaler_is_given_what_check_would_print(release, values):
    objects = release.render(QUICK | AUTOSCALER | values, "--kube-version=1.33.5-eks-1")
    (container,) = pod_of(objects, "hotnode-autoscaler")["containers"]
    arguments = [re.sub("=/.*/", "=", each) for each in container["args"][2:]]
    assert arguments == preflight.autoscaler_flags(config_in(objects), {})
    assert container["image"].endswith(":v1.33.0")


@pytest.mark.parametrize("text", [TEXT, "\ufeff---\r\n" + TEXT.replace("\n", "\r\n") + "\r\n"])
def test_a_config_file_and_the_files_that_it_names_keep_their_text(release, tmp_path, text):
    (tmp_path / "hotnode.yaml").write_bytes(text.encode())
    files = {"join.sh": "  #!/bin/sh\n\techo '{{ .Values }}' ü\n\n"}
    objects = release.render(
        QUICK | {"configFiles": files}, f"--set-file=config={tmp_path}/hotnode.yaml"
    )
    loaded = config_in(objects)
    assert loaded.groups["workers"].settings.labels == {"version": "1.10", "fast": "yes"}
    assert (loaded.root.elects_leader, loaded.root.admin.clients) == (True, ("operator",))
    assert files.items() <= find(objects, "ConfigMap", "hotnode")["data"].items()


def with_kvm(uri="qemu:///system", group=None):
    backend = {"type": "libvirt", "hosts": [{"uri": uri}]}
    return {"cluster": "main", "backends": {"kvm": backend}, "groups": {"g": group or {}}}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"config": None}, "add --set-file config="),
        ({"config": "hotnode.yaml"}, "for a file, use --set-file"),
        ({"config": {"cluster": "main"}}, "config has no backends"),
        ({"config": f"{TEXT}\nkubernetes: {{kubeconfig: a}}"}, "remove kubernetes from config"),
        ({"config": f"{TEXT}\n---\n"}, "give one YAML document"),
        ({"image": {"repository": ""}}, "image.repository is not set"),
        ({"image": {"repository": "example.com:5000/hotnode:0.2.0"}}, "image.tag"),
        ({"config": with_kvm(group={"bootstrap": "kubeadm"})}, "groups.g.bootstrap needs keys"),
        ({"config": with_kvm("qemu+ssh://h/system"), "libvirt": {"sshSecret": ""}}, "sshSecret"),
        (
            {
                "config": with_kvm("qemu+ssh://h/system?keyfile=/root/key"),
                "libvirt": {"sshSecret": "s"},
            },
            "which no pod has",
        ),
        ({"tls": {"source": "none"}}, "cert-manager"),
        ({"replicaCount": 2}, "replicaCount"),
    ],
)
def test_a_mistake_is_named_before_anything_is_installed(release, values, complaint):
    with pytest.raises(HelmError, match=complaint):
        release.render(QUICK | {"config": TEXT} | values)


def test_the_alerts_and_the_dashboard_are_the_shipped_files(release):
    manual = "https://example.com/hotnode/alerts"
    wanted = {"serviceMonitor": True, "prometheusRule": True, "dashboard": True}
    monitoring = wanted | {"runbookUrl": manual, "labels": {"release": "prometheus"}}
    values = QUICK | {"config": TEXT, "monitoring": monitoring}
    release.helm("lint", CHART, "--strict", values=IMAGE | values)
    objects = release.render(values)
    rules = find(objects, "PrometheusRule", "hotnode")
    alerts = (DEPLOY / "alerts.yaml").read_text().replace("docs/alerts.md", manual)
    assert rules["spec"] == yaml.safe_load(alerts)
    assert rules["metadata"]["labels"]["release"] == "prometheus"
    dashboard = find(objects, "ConfigMap", "hotnode-dashboard")["data"]["hotnode.json"]
    assert dashboard == (CHART / "files/dashboard.json").read_text()
    selected = find(objects, "ServiceMonitor", "hotnode")["spec"]["selector"]["matchLabels"]
    assert selected.items() <= find(objects, "Service", "hotnode")["metadata"]["labels"].items()


def test_the_chart_and_the_kustomize_files_name_one_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    (image,) = yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())["images"]
    assert chart["version"] == chart["appVersion"] == image["newTag"]


def test_certificates_outlast_an_upgrade_and_are_all_made_anew_if_one_is_deleted(cluster, tmp_path):
    release = Release(tmp_path, cluster.plane, name="lab", namespace="charted")
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.api.create(
        "/api/v1/namespaces", {"metadata": {"name": "charted", "labels": restricted}}
    )
    values = AUTOSCALER | with_groups(*FEATURES.values())

    def after_installing(**changes):
        release.install(values | changes)
        secrets = release.get("secrets").items()
        autoscaler = cluster.api.get(
            "/apis/apps/v1/namespaces/charted/deployments/lab-hotnode-autoscaler"
        )
        keys = {name: secret["data"] for name, secret in secrets if name.endswith("-tls")}
        return keys, autoscaler["metadata"]["generation"]

    try:
        first, _ = after_installing()
        until(lambda: len(release.get("pods")) == 3, "the namespace to admit the pods")
        assert after_installing(logLevel="debug") == (first, 1)
        cluster.api.delete("/api/v1/namespaces/charted/secrets/lab-hotnode-operator-tls")
        second, restarts = after_installing()
    finally:
        release.uninstall()
        remove_workloads(cluster, "charted")
    assert restarts == 2
    (authority,) = {data["ca.crt"] for data in second.values()}
    assert len(second) == 3
    assert authority not in {data["ca.crt"] for data in first.values()}
    for name, content in second["lab-hotnode-server-tls"].items():
        (tmp_path / name).write_bytes(base64.b64decode(content))
    for host in ("lab-hotnode.charted.svc", "localhost"):
        assert tls.is_valid_for(tmp_path / "tls.crt", tmp_path / "tls.key", host)
