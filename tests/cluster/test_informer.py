"""The list-and-watch loop, on a real API server with faults put between it and the informer."""

import pytest

from cloudprovider.kube import Api, Cluster, KubeError, parse
from cloudprovider.kube.informer import Informer
from tests.support.waiting import until


class Interrupted(Api):
    """Ends the watch with `fault`, in place of the first event after that is set."""

    fault, lists = None, 0

    def pages(self, *arguments, **query):
        self.lists += 1
        return super().pages(*arguments, **query)

    def watch(self, *arguments, **query):
        for event in super().watch(*arguments, **query):
            if self.fault:
                fault, self.fault = self.fault, None
                raise fault
            yield event


def test_no_change_is_missed_after_an_expired_version_or_a_dropped_connection(cluster):
    api = Interrupted(cluster.kubeconfig)
    informer = Informer(api, "/api/v1/nodes", parse.node)
    for name in "abc":
        cluster.create_node(name)
    informer.start()
    try:
        until(lambda: len(informer.all()) == 3)
        for name, fault in (("a", KubeError("too old", 410)), ("b", KubeError("reset"))):
            api.fault = fault
            cluster.api.delete(f"/api/v1/nodes/{name}")
            until(lambda name=name: informer.get(name) is None and informer.current_since)
            assert (api.fault, api.lists) == (None, 2), "only an expired version costs a list"

        # Some libraries take this character for the end of a line.
        annotations = {"hotnode/note": "a\u2028b", "other": "dropped"}
        cluster.api.patch("/api/v1/nodes/c", {"metadata": {"annotations": annotations}})
        assert until(lambda: informer.get("c").annotations) == {"hotnode/note": "a\u2028b"}
    finally:
        informer.stop()


def test_a_version_from_before_a_restore_of_etcd_is_not_resumed_from(cluster):
    api = Api(cluster.kubeconfig)
    # From the server's cache, which can lag behind etcd while no Node changes.
    version = cluster.api.get("/api/v1/nodes?resourceVersion=0")["metadata"]["resourceVersion"]
    api.require_version("/api/v1/nodes", version)
    with pytest.raises(KubeError, match="Too large resource version") as refused:
        api.require_version("/api/v1/nodes", version + "000")
    assert refused.value.status


def test_an_object_that_cannot_be_read_hides_no_other(cluster):
    cluster.create_pod("odd", memory="1e300")
    cluster.create_pod("plain")
    informer = Informer(Api(cluster.kubeconfig), "/api/v1/pods", parse.pod)
    informer.start()
    until(lambda: informer.current_since)
    informer.stop()
    assert [pod.name for pod in informer.all()] == ["plain"]


def test_a_first_listing_is_not_taken_for_an_outage(cluster):
    kube = Cluster(Api(cluster.kubeconfig), "test")
    assert (kube.is_current, "still being read" in kube.why_not_current) == (False, True)
    cluster.plane.stop_api_server()
    kube.pods.start()
    until(lambda: "does not answer" in kube.why_not_current)
    cluster.plane.start_api_server()
    until(lambda: kube.pods.is_current)
    kube.pods.stop()
    assert "still being read" in kube.why_not_current, "as the Nodes are"


def test_nor_is_a_missing_right(cluster):
    kube = Cluster(Api(cluster.plane.service_account_kubeconfig("nobody")), "test")
    kube.pods.start()
    until(lambda: "pods is forbidden" in kube.why_not_current)
    kube.pods.stop()
