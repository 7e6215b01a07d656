"""What the provider relies on of the API server, asked of the simulated one and a real one."""

import base64
import time
from datetime import datetime

import pytest

from cloudprovider.kube import Api, KubeError
from tests.simulation.kubernetes.client import NAMESPACE, Client, connect
from tests.simulation.kubernetes.server import Server
from tests.simulation.kubernetes.store import Store
from tests.support.cluster import BUDGETS, NODES, PODS, pod_spec

CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"
DAEMON_SETS = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets"
SECRETS = "/api/v1/namespaces/kube-system/secrets"
EVENTS = "/api/v1/namespaces/default/events"
ALL_PODS = "/api/v1/pods"


class Simulated:
    def __init__(self):
        self._store = Store()
        self.api = connect(Client(Server(self._store)))

    def set_phase(self, pod, phase):
        self._store.patch("pods", pod, {"status": {"phase": phase}})

    def forbid_evictions(self, labels):
        spec = {"selector": {"matchLabels": labels}, "maxUnavailable": 0}
        self.api.create(BUDGETS, {"metadata": {"name": "budget"}, "spec": spec})

    def forget_history(self):
        self._store.compact()


class Real:
    def __init__(self, cluster):
        self._cluster = cluster
        self.api = Api(cluster.kubeconfig, NAMESPACE)

    def set_phase(self, pod, phase):
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
        self.api.patch(f"{PODS}/{pod['metadata']['name']}/status", {"status": status})

    def forbid_evictions(self, labels):
        self._cluster.create_budget("budget", labels, maxUnavailable=0)

    def forget_history(self):
        self._cluster.plane.stop_api_server()
        self._cluster.plane.start_api_server()


@pytest.fixture(params=["simulated", "real"])
def server(request):
    return Real(request.getfixturevalue("cluster")) if request.param == "real" else Simulated()


@pytest.fixture
def api(server):
    return server.api


def named(name, labels=None, **fields):
    return {"metadata": {"name": name, "labels": labels}, **fields}


def version_of(item):
    return item["metadata"]["resourceVersion"]


def names_in(items):
    return sorted(item["metadata"]["name"] for item in items)


def status_of(call, *arguments):
    with pytest.raises(KubeError) as raised:
        call(*arguments)
    return raised.value.status


def present_version(api, path):
    return version_of(next(api.pages(path)))


def create_pod(api, name, node=None, labels=None):
    # No scheduler has this name, so nothing else writes to the pod.
    spec = pod_spec(nodeName=node, schedulerName="none")
    return api.create(PODS, named(name, labels, spec=spec))


def evict(api, name, uid):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    options = {"deleteOptions": {"preconditions": {"uid": uid}}}
    api.create(f"{PODS}/{name}/eviction", eviction | options)


def test_a_name_is_created_once_and_gets_a_new_uid_after_a_delete(api):
    first = api.create(CONFIG_MAPS, named("a", data={"key": "value"}))
    assert api.get(f"{CONFIG_MAPS}/a") == first
    assert first["metadata"]["namespace"] == NAMESPACE
    assert "labels" not in first["metadata"]
    assert status_of(api.create, CONFIG_MAPS, named("a")) == 409
    api.delete(f"{CONFIG_MAPS}/a")
    assert api.get(f"{CONFIG_MAPS}/a") is None
    assert api.create(CONFIG_MAPS, named("a"))["metadata"]["uid"] != first["metadata"]["uid"]


def test_a_replace_must_name_the_present_version(api):
    first = api.create(CONFIG_MAPS, named("a", data={"old": "1"}))
    second = api.replace(CONFIG_MAPS, first | {"data": {"new": "2"}})
    assert second["data"] == {"new": "2"}
    assert version_of(second) != version_of(first)
    assert status_of(api.replace, CONFIG_MAPS, first | {"data": {"late": "3"}}) == 409


def test_a_write_that_changes_nothing_keeps_the_version(api):
    first = api.create(CONFIG_MAPS, named("a", data={"key": "value"}))
    assert version_of(api.replace(CONFIG_MAPS, first)) == version_of(first)
    patched = api.patch(f"{CONFIG_MAPS}/a", {"data": {"key": "value"}})
    assert version_of(patched) == version_of(first)


def test_what_is_gone_cannot_be_replaced_or_patched(api):
    gone = api.create(CONFIG_MAPS, named("a"))
    api.delete(f"{CONFIG_MAPS}/a")
    by_version = {"metadata": {"name": "a", "resourceVersion": version_of(gone)}}
    assert status_of(api.replace, CONFIG_MAPS, by_version) == 404
    assert status_of(api.patch, f"{NODES}/gone", {"spec": {"unschedulable": True}}) == 404


def test_a_deleted_lease_is_not_renewed_by_its_old_uid(api):
    lease = api.create(LEASES, named("lease", spec={"holderIdentity": "a"}))
    api.delete(f"{LEASES}/lease")
    assert status_of(api.replace, LEASES, lease) == 409


def test_a_daemon_set_is_saved_without_its_version(api):
    labels = {"app": "balloon"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(nodeSelector={"no": "node"})}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    first = api.save(DAEMON_SETS, named("balloon", spec=spec))
    second = api.save(DAEMON_SETS, named("balloon", labels, spec=spec))
    assert second["metadata"]["uid"] == first["metadata"]["uid"]
    assert second["metadata"]["labels"] == labels


def test_a_config_map_holds_one_mebibyte(api):
    def of_size(name, size):
        return named(name, binaryData={"key": base64.b64encode(bytes(size)).decode()})

    api.create(CONFIG_MAPS, of_size("fits", 2**20))
    assert status_of(api.create, CONFIG_MAPS, of_size("overflows", 2**20 + 1)) == 422


def test_a_secret_is_read_back_encoded(api):
    token = named("token", type="bootstrap.kubernetes.io/token", stringData={"key": "value"})
    stored = api.create(SECRETS, token)
    assert (stored["data"], "stringData" in stored) == ({"key": "dmFsdWU="}, False)


def test_events_get_names_of_their_own(api):
    event = {"metadata": {"generateName": "a-"}, "involvedObject": {"kind": "Node", "name": "a"}}
    first, second = names_in(api.create(EVENTS, event) for _ in range(2))
    assert first != second
    assert first.startswith("a-")


def test_a_patch_merges_maps_replaces_lists_and_removes_nulls(api):
    old, new = ({"key": key, "effect": "NoSchedule"} for key in ("old", "new"))
    api.create(NODES, named("a", {"kept": "1", "dropped": "2"}, spec={"taints": [old]}))
    patch = {"metadata": {"labels": {"dropped": None, "added": "3"}}, "spec": {"taints": [new]}}
    node = api.patch(f"{NODES}/a", patch)
    assert node["metadata"]["labels"] == {"kept": "1", "added": "3"}
    assert node["spec"]["taints"] == [new]


def test_a_patch_for_an_old_version_conflicts(api):
    old = api.create(NODES, named("a"))
    api.patch(f"{NODES}/a", {"metadata": {"labels": {"key": "1"}}})
    patch = {"metadata": {"resourceVersion": version_of(old), "labels": {"key": "2"}}}
    assert status_of(api.patch, f"{NODES}/a", patch) == 409


def test_a_patch_for_an_earlier_node_of_that_name_is_refused(api):
    old = api.create(NODES, named("a"))
    api.delete(f"{NODES}/a")
    api.create(NODES, named("a"))
    metadata = {"uid": old["metadata"]["uid"], "labels": {"key": "1"}}
    assert status_of(api.patch, f"{NODES}/a", {"metadata": metadata}) == 422
    metadata["resourceVersion"] = version_of(old)
    assert status_of(api.patch, f"{NODES}/a", {"metadata": metadata}) == 409


def test_a_delete_keeps_to_its_preconditions(api):
    node = api.create(NODES, named("a"))
    api.delete(f"{NODES}/a", uid="another")
    api.delete(f"{NODES}/a", version="1")
    assert api.get(f"{NODES}/a")
    api.delete(f"{NODES}/a", node["metadata"]["uid"], version_of(node))
    assert api.get(f"{NODES}/a") is None


def test_a_list_selects_by_namespace_label_and_field(server, api):
    create_pod(api, "here", "a", {"app": "web", "tier": "1"})
    create_pod(api, "there", "b", {"app": "web"})
    server.set_phase(create_pod(api, "done", "a"), "Succeeded")
    unfinished = "spec.nodeName=a,status.phase!=Succeeded,status.phase!=Failed"
    assert names_in(api.items(ALL_PODS, fieldSelector=unfinished)) == ["here"]
    assert names_in(api.items(PODS, fieldSelector="metadata.name=there")) == ["there"]
    assert names_in(api.items(PODS, labelSelector="app=web")) == ["here", "there"]
    assert names_in(api.items(PODS, labelSelector="app=web,tier=1")) == ["here"]
    assert names_in(api.items(f"/api/v1/namespaces/{NAMESPACE}/pods")) == []


def test_a_watch_sends_what_has_happened_since_a_list_and_then_ends(api):
    api.create(NODES, named("before"))
    listed = present_version(api, NODES)
    created = api.create(NODES, named("a"))
    patched = api.patch(f"{NODES}/a", {"spec": {"unschedulable": True}})
    api.delete(f"{NODES}/a")
    events = [event for event in api.watch(NODES, listed, 1) if event["type"] != "BOOKMARK"]
    assert [event["type"] for event in events] == ["ADDED", "MODIFIED", "DELETED"]
    first, second, last = (int(version_of(event["object"])) for event in events)
    assert [first, second] == [int(version_of(created)), int(version_of(patched))]
    assert last > second


def test_an_object_enters_and_leaves_a_watch_with_its_selector(api):
    listed = present_version(api, NODES)
    api.create(NODES, named("a"))
    for value in ("yes", "no"):
        api.patch(f"{NODES}/a", {"metadata": {"labels": {"ours": value}}})
    events = api.watch(NODES, listed, 1, labelSelector="ours=yes")
    assert [each["type"] for each in events if each["type"] != "BOOKMARK"] == ["ADDED", "DELETED"]


def test_a_watch_from_a_forgotten_version_gets_410(server, api):
    old = version_of(api.create(NODES, named("a")))
    api.create(NODES, named("b"))
    server.forget_history()
    assert status_of(list, api.watch(NODES, old, 5)) == 410


def test_a_version_from_the_future_is_refused_to_a_list_and_met_with_silence_by_a_watch(api):
    present = present_version(api, NODES)
    future = str(int(present) + 1_000_000)
    api.require_version(NODES, present)
    assert status_of(api.require_version, NODES, future) == 504
    api.create(NODES, named("a"))
    assert [each for each in api.watch(NODES, future, 1) if each["type"] != "BOOKMARK"] == []


def test_an_evicted_pod_stays_for_its_grace_period_unless_it_has_no_node(server, api):
    pods = [create_pod(api, "bound", "a"), create_pod(api, "unbound")]
    server.set_phase(pods[0], "Running")
    before = time.time()
    for pod in pods:
        evict(api, pod["metadata"]["name"], pod["metadata"]["uid"])
    (left,) = api.items(PODS)
    assert left["metadata"]["name"] == "bound"
    assert datetime.fromisoformat(left["metadata"]["deletionTimestamp"]).timestamp() > before + 28


def test_an_eviction_is_refused_for_another_pod_of_that_name_or_for_none(server, api):
    server.set_phase(create_pod(api, "web", "a"), "Running")
    assert status_of(evict, api, "web", "another") == 409
    assert status_of(evict, api, "gone", "any") == 404


def test_a_budget_refuses_the_eviction_of_a_running_pod_only(server, api):
    running, pending = (create_pod(api, name, "a", {"app": "web"}) for name in ("run", "pend"))
    server.set_phase(running, "Running")
    server.forbid_evictions({"app": "web"})
    assert status_of(evict, api, "run", running["metadata"]["uid"]) == 429
    evict(api, "pend", pending["metadata"]["uid"])
    assert "deletionTimestamp" in api.get(f"{PODS}/pend")["metadata"]


def test_a_pod_resize_changes_only_the_requests_that_it_names(api):
    create_pod(api, "balloon", "a")
    patch = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}]}}
    (container,) = api.patch(f"{PODS}/balloon/resize", patch, "strategic-merge")["spec"][
        "containers"
    ]
    assert container["resources"]["requests"] == {"cpu": "2", "memory": "16Mi"}
    assert container["image"] == "pause"


def test_a_condition_is_set_beside_those_of_other_types(api):
    def conditions(**statuses):
        return {"conditions": [{"type": kind, "status": each} for kind, each in statuses.items()]}

    api.create(NODES, named("a", status=conditions(Ready="True")))
    for value in ("True", "False"):
        patch = {"status": conditions(Suspended=value)}
        found = api.patch(f"{NODES}/a/status", patch, "strategic-merge")["status"]["conditions"]
        assert {c["type"]: c["status"] for c in found} == {"Ready": "True", "Suspended": value}
    assert status_of(api.patch, f"{NODES}/b/status", patch, "strategic-merge") == 404
