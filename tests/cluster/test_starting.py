"""What the provider makes of an API server that is away, still starting, or refuses it."""

from contextlib import contextmanager

import pytest
import yaml

from cloudprovider.kube import Api, KubeError
from tests.support.provider import Provider
from tests.support.waiting import until

RBAC = "/apis/rbac.authorization.k8s.io/v1"
JOURNAL = "/api/v1/namespaces/hotnode/configmaps/hotnode-test-journal-head"


@contextmanager
def unbound(cluster, subject):
    """Take away a subject's rights, in the whole cluster and in our namespace."""
    bindings = [
        (path, binding)
        for path in (f"{RBAC}/clusterrolebindings", f"{RBAC}/namespaces/hotnode/rolebindings")
        for binding in cluster.api.items(path)
        if any(each["name"] == subject for each in binding.get("subjects", ()))
    ]
    try:
        for path, binding in bindings:
            cluster.api.delete(f"{path}/{binding['metadata']['name']}")
        yield
    finally:
        for path, binding in bindings:
            del binding["metadata"]["resourceVersion"]
            cluster.api.create(path, binding)


@contextmanager
def forbidding_everything(site):
    """As a starting API server does for a moment, which is too short for a test to aim at."""
    api = Api(site.kubernetes["kubeconfig"])

    def refusal():
        try:
            api.get(JOURNAL)
        except KubeError as error:
            return str(error)
        return ""

    with unbound(site.cluster, "system:authenticated"):
        with unbound(site.cluster, "hotnode"):
            until(lambda: "is not ready" in refusal())
            yield
        until(lambda: not refusal())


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


def test_it_waits_for_an_api_server_that_is_away(site, cluster):
    cluster.plane.stop_api_server()
    provider = begin(site)
    until(lambda: "waiting for the Kubernetes API" in provider.log())
    cluster.plane.start_api_server()
    until(provider.is_serving)
