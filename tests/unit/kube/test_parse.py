import pytest

from cloudprovider.fleet.k8s.pods import HostPort, Needs, Pod
from cloudprovider.fleet.k8s.selectors import NODE_NAME, Toleration
from cloudprovider.kube import parse, parse_storage

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ZONE, OLD_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
NO_ROOM = "Node didn't have enough capacity: cpu, requested: 4000, capacity: 2000"
WEB = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "zone"}


def asking(cpu, **more):
    return {"resources": {"requests": {"cpu": str(cpu), **more}}}


def container(cpu=1, name="main", **fields):
    return {"name": name, **asking(cpu), **fields}


def pod(status=(), metadata=(), **spec):
    metadata = {"namespace": "shop", "name": "p", "uid": "u", "generation": 2, **dict(metadata)}
    spec = {"containers": [container()], **spec}
    return parse.pod({"metadata": metadata, "spec": spec, "status": dict(status)})


def resizing(reason, asks=4, has=1, allocated=1, **condition):
    state = {"name": "main", **asking(has), "allocatedResources": {"cpu": str(allocated)}}
    pending = {"type": "PodResizePending", "status": "True", "reason": reason, "message": NO_ROOM}
    status = {"containerStatuses": [state], "conditions": [pending | condition] if reason else []}
    return pod(status, nodeName="a", containers=[container(asks)])


def matches(selector, labels):
    return any(all(each.accepts(labels.get(each.key)) for each in term) for term in selector)


def test_an_init_container_counts_beside_the_sidecars_before_it_and_overhead_on_top():
    first, last = (container(1, name, restartPolicy="Always") for name in ("first", "last"))
    counted = pod(initContainers=[first, container(5, "init"), last], overhead={"cpu": "250m"})
    assert counted.requests == {"cpu": 6250}


def test_pod_level_requests_replace_only_the_resources_that_they_name_and_support():
    main = {"name": "main", **asking(1, memory="1Ki", **{"ephemeral-storage": "5"})}
    counted = pod(containers=[main], **asking(3, **{"ephemeral-storage": "9"}))
    assert counted.requests == {"cpu": 3000, "memory": 1024, "ephemeral-storage": 5}


def test_a_pod_level_shrink_counts_as_what_the_pod_still_has():
    assert pod(asking(5), nodeName="a", **asking(3)).requests == {"cpu": 5000}


@pytest.mark.parametrize(("reason", "counted"), [("Deferred", 4000), ("Infeasible", 1000)])
def test_a_pending_resize_is_stuck_and_counts_as_the_scheduler_counts_it(reason, counted):
    parsed = resizing(reason, observedGeneration=2)
    assert parsed.stuck
    assert (parsed.requests, parsed.wanted) == ({"cpu": counted}, {"cpu": 4000})
    assert (parsed.resize.allocated, parsed.resize.refusal) == ({"cpu": 1000}, "")


def test_a_shrink_in_progress_counts_as_what_the_pod_still_has():
    parsed = resizing(None, asks=1, has=3)
    assert (parsed.requests, parsed.stuck) == ({"cpu": 3000}, False)


def test_a_verdict_on_an_older_spec_is_not_acted_on():
    assert not resizing("Infeasible", observedGeneration=1).stuck
    assert resizing("Infeasible").stuck


def test_a_refusal_for_another_reason_than_room_is_kept():
    assert resizing("Infeasible", message="no swap").resize.refusal == "no swap"


def test_only_a_live_unbound_pod_that_the_scheduler_refused_is_stuck():
    refused = {"conditions": [UNSCHEDULABLE]}
    assert pod(refused).stuck
    assert not pod().stuck
    assert not pod(refused, nodeName="a").stuck
    assert not pod(refused, {"deletionTimestamp": "2026-01-01T00:00:00Z"}).stuck
    assert not pod({"conditions": [UNSCHEDULABLE | {"reason": "SchedulingGated"}]}).stuck


@pytest.mark.parametrize(
    "fields",
    [
        {"resourceClaims": [{"name": "gpu"}]},
        {"schedulingGates": [{"name": "quota"}]},
        {"schedulingGroup": {"podGroupName": "gang"}},
        {"schedulerName": "batch"},
        {"status": {"nominatedNodeName": "a"}},
        {"volumes": [{"name": "disk", "iscsi": {}}]},
    ],
)
def test_a_hard_rule_that_is_not_modelled_is_noted(fields):
    assert len(pod(**fields).needs.unmodelled) == 1


def test_preferences_are_no_needs():
    soft = {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": WEB}]}
    parsed = pod(
        affinity={"podAntiAffinity": soft},
        topologySpreadConstraints=[{"whenUnsatisfiable": "ScheduleAnyway"}],
        schedulerName="default-scheduler",
    )
    assert (parsed.needs, parsed.repels, parsed.spreads) == (Needs(), (), ())


def test_tolerations_and_claims_are_read():
    parsed = pod(
        tolerations=[{"key": "team", "value": "a", "tolerationSeconds": 5}],
        volumes=[
            {"name": "data", "persistentVolumeClaim": {"claimName": "db"}},
            {"name": "scratch", "ephemeral": {}},
        ],
    )
    assert parsed.needs.tolerations == (Toleration("team", "Equal", "a"),)
    assert (parsed.claims, parsed.needs.ephemeral_claims) == (("db", "p-scratch"), ("p-scratch",))


def test_host_ports_of_sidecars_count_and_those_of_other_init_containers_do_not():
    parsed = pod(
        containers=[container(ports=[{"containerPort": 1}, {"hostPort": 2, "hostIP": "::1"}])],
        initContainers=[
            container(name="init", ports=[{"hostPort": 3}]),
            container(name="side", ports=[{"hostPort": 4}], restartPolicy="Always"),
        ],
    )
    assert parsed.ports == (HostPort(2, address="::1"), HostPort(4))


@pytest.mark.parametrize(
    ("term", "matching"),
    [
        ({}, False),
        ({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}, True),
        ({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["a"]}]}, False),
        ({"matchExpressions": [{"key": "disk", "operator": "NotIn", "values": ["ssd"]}]}, True),
        ({"matchExpressions": [{"key": "disk", "operator": "NotIn", "values": ["s d"]}]}, False),
    ],
)
def test_a_node_affinity_term_matches_unless_it_is_empty_or_malformed(term, matching):
    needs = pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}).needs
    assert matches(needs.node_affinity, {NODE_NAME: "a"}) == matching


@pytest.mark.parametrize(
    ("term", "namespaces"),
    [
        (WEB, ["shop"]),
        (WEB | {"namespaces": ["other"]}, ["other"]),
        (WEB | {"namespaceSelector": {}}, ["shop", "other"]),
        (WEB | {"namespaceSelector": {"matchLabels": {"team": "a"}}}, ["other"]),
        (WEB | {"labelSelector": {}}, ["shop"]),
        (WEB | {"labelSelector": {"matchLabels": {"app": "db"}}}, []),
        ({"topologyKey": "zone"}, []),
    ],
)
def test_anti_affinity_repels_the_pods_that_it_selects(term, namespaces):
    (repelled,) = pod(nodeName="a", affinity={"podAntiAffinity": {REQUIRED: [term]}}).repels
    labels_of = {"shop": {}, "other": {"team": "a"}}.get
    pods = [
        Pod(namespace=ns, name="p", labels={"app": "web"}, requests={}) for ns in ("shop", "other")
    ]
    assert [p.namespace for p in pods if p.is_chosen_by([repelled.pods], labels_of)] == namespaces


def test_bound_pods_share_equal_values_and_keep_no_needs():
    first, second = (
        pod(
            metadata={"labels": {"app": "web"}},
            nodeName="a",
            containers=[container(ports=[{"hostPort": 80}])],
            affinity={"podAntiAffinity": {REQUIRED: [WEB]}},
        )
        for _ in range(2)
    )
    assert first.needs == Needs()
    for field in ("requests", "labels", "ports", "repels", "needs"):
        assert getattr(first, field) is getattr(second, field)


def test_a_claim_has_its_volume_only_while_the_binding_is_complete():
    spec = {"volumeName": "v", "accessModes": ["ReadWriteOncePod"]}
    metadata = {
        "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
        "ownerReferences": [{"uid": "other"}, {"uid": "u", "controller": True}],
    }
    bound = {"metadata": metadata, "spec": spec}
    claim = parse_storage.claim(bound)
    assert (claim.volume, claim.owner, claim.single_pod) == ("v", "u", True)
    assert not parse_storage.claim(bound | {"metadata": {}}).volume
    assert not parse_storage.claim(bound | {"status": {"phase": "Lost"}}).volume


@pytest.mark.parametrize(
    ("volume_labels", "node_labels", "reachable"),
    [
        ({ZONE: "a__b"}, {ZONE: "b"}, True),
        ({ZONE: "a"}, {ZONE: "b"}, False),
        ({ZONE: "a"}, {}, True),
        ({ZONE: "a"}, {"topology.kubernetes.io/region": "r"}, False),
        ({ZONE: "a"}, {OLD_ZONE: "a"}, False),
        ({OLD_ZONE: "a"}, {ZONE: "a"}, True),
        ({OLD_ZONE: "a"}, {OLD_ZONE: "b", ZONE: "a"}, False),
    ],
)
def test_a_volumes_zone_labels_bind_nodes_that_have_any(volume_labels, node_labels, reachable):
    volume = parse_storage.volume({"metadata": {"name": "v", "labels": volume_labels}, "spec": {}})
    assert all(matches(each, node_labels) for each in volume.reachable_from) == reachable


def test_a_volumes_node_affinity_ignores_fields_as_the_scheduler_does():
    term = {
        "matchExpressions": [{"key": "disk", "operator": "Exists"}],
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}],
    }
    spec = {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    (selector,) = parse_storage.volume({"metadata": {"name": "v"}, "spec": spec}).reachable_from
    assert matches(selector, {NODE_NAME: "a", "disk": "ssd"})
    assert not matches(selector, {NODE_NAME: "b"})
