"""What the provider makes of an API server that is away, still starting, or refuses it."""

from contextlib import contextmanager

import pytest
import yaml

from cloudprovider.kube import Api, KubeError
from tests.support.balloons import BALLOONED
from tests.support.cluster import NODES
from tests.support.growth import AUTO
from tests.support.provider import Provider
from tests.support.waiting import until

RBAC = "/apis/rbac.authorization.k8s.io/v1"
CLUSTER_WIDE = f"{RBAC}/clusterrolebindings"
IN_NAMESPACE = f"{RBAC}/namespaces/hotnode/rolebindings"
VOLUMES = "/api/v1/persistentvolumes"
DAEMON_SETS = "/apis/apps/v1/namespaces/hotnode/daemonsets"
JOURNAL = "/api/v1/namespaces/hotnode/configmaps/hotnode-test-journal-head"


@contextmanager
def unbound(cluster, subject, *roles, paths=(CLUSTER_WIDE, IN_NAMESPACE)):
    """Take away a subject's rights, or some roles', in the whole cluster and in our namespace."""
    bindings = [
        (path, binding)
        for path in paths
        for binding in cluster.api.items(path)
        if any(each["name"] == subject for each in binding.get("subjects", ()))
        if not roles or binding["roleRef"]["name"] in roles
    ]
    try:
        for path, binding in bindings:
            cluster.api.delete(f"{path}/{binding['metadata']['name']}")
        yield
    finally:
        for path, binding in bindings:
            del binding["metadata"]["resourceVersion"]
            cluster.api.create(path, binding)


def refusal(site, path=JOURNAL):
    try:
        Api(site.kubernetes["kubeconfig"]).get(path)
    except KubeError as error:
        return str(error)
    return ""


@contextmanager
def forbidding_everything(site):
    """As a starting API server does for a moment, which is too short for a test to aim at."""
    with unbound(site.cluster, "system:authenticated"):
        with unbound(site.cluster, "hotnode"):
            until(lambda: "is not ready" in refusal(site))
            yield
        until(lambda: not refusal(site))


def begin(site, **kubernetes):
    site.kubernetes |= kubernetes
    provider = Provider(site.directory, site.config())
    site.stack.push(provider)
    return provider.start(wait=False)


@pytest.mark.parametrize("elects", [False, True])
def test_it_waits_for_an_api_server_that_has_not_read_its_rbac_rules_yet(site, elects):
    with forbidding_everything(site):
        provider = begin(site, leaderElection=elects)
        until(lambda: "forbidden" in provider.log())
        assert "is not ready" in provider.log()
    until(provider.is_serving)


@pytest.mark.parametrize("elects", [False, True])
def test_it_exits_when_a_ready_api_server_refuses_it(site, cluster, elects):
    nobody = cluster.plane.service_account_kubeconfig("nobody")
    provider = begin(site, kubeconfig=nobody, leaderElection=elects)
    assert provider.process.wait(90) == 1
    assert "is forbidden" in provider.log().splitlines()[-1]


def test_it_exits_when_its_token_is_not_accepted(site):
    settings = yaml.safe_load(site.kubernetes["kubeconfig"].read_text())
    settings["users"][0]["user"]["token"] = "stale"
    (file := site.directory / "stale.conf").write_text(yaml.safe_dump(settings))
    provider = begin(site, kubeconfig=file)
    assert provider.process.wait(90) == 1
    assert "does not accept our credentials" in provider.log()


@pytest.mark.parametrize(
    ("roles", "group", "path", "work"),
    [
        (
            ["hotnode-growth", "hotnode-upkeep", "hotnode-standby"],
            {"resize": AUTO},
            "/api/v1/persistentvolumes",
            "growth",
        ),
        (["hotnode-balloon"], BALLOONED, DAEMON_SETS, "BalloonKeeper"),
    ],
)
def test_status_names_a_missing_right_until_it_is_granted(site, roles, group, path, work):
    with unbound(site.cluster, "hotnode", *roles):
        until(lambda: refusal(site, path))
        provider = site.start(**group)
        until(lambda: provider.warns_of(f"{work} is stalled"))
        assert provider.warns_of("is forbidden")
    until(lambda: not provider.status()["warnings"])


def test_no_resize_begins_while_nodes_cannot_be_watched(site, cluster):
    provider = site.start(resize=AUTO)
    (name,) = site.add()
    with unbound(cluster, "hotnode", paths=[CLUSTER_WIDE]):
        # A watch outlives its right. The first restart leaves a stale Node, and the second none.
        cluster.plane.stop_api_server()
        for restart in (cluster.plane.start_api_server, provider.restart):
            restart()
            until(lambda: provider.warns_of("nodes is forbidden"))
            refused = provider.cli("resize", name, "--cpu", 3, check=False)
            assert "cannot be resized" in refused.stderr
    assert site.size_of(name).cpu == 2
    until(lambda: not refusal(site, NODES))


def test_it_waits_for_an_api_server_that_is_away(site, cluster):
    cluster.plane.stop_api_server()
    provider = begin(site)
    until(lambda: "waiting for the Kubernetes API" in provider.log())
    cluster.plane.start_api_server()
    until(provider.is_serving)
