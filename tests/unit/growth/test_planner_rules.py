from dataclasses import replace

import pytest

from cloudprovider.fleet.k8s.nodes import NodeTaint
from cloudprovider.fleet.k8s.pods import HostPort
from cloudprovider.fleet.k8s.selectors import Requirement, Toleration
from cloudprovider.fleet.k8s.volumes import Claim, Volume
from cloudprovider.growth.planner import Volumes
from tests.support.planner import (
    TEAM,
    burst,
    decide,
    machine,
    one_of,
    pod,
    why,
)


class TestRules:
    @pytest.mark.parametrize(
        ("needs", "fields", "reason"),
        [
            ({}, {"ready": False}, "not Ready"),
            ({}, {"unschedulable": True}, "cordoned"),
            ({}, {"terminating": True}, "being deleted"),
            (
                {"tolerations": (Toleration(operator="Exists"),)},
                {"taints": (NodeTaint("ToBeDeletedByClusterAutoscaler", "1", "NoSchedule"),)},
                "being deleted",
            ),
            ({}, {"taints": (TEAM,)}, "taint team is not tolerated"),
            ({"node_selector": (one_of("disk", "ssd"),)}, {}, "the node selector does not match"),
            ({"node_affinity": ()}, {}, "the node affinity does not match"),
            ({}, {"extra": {"pods": 1}, "pods": [pod(0)]}, "too many pods"),
            ({"extra": {"example.com/gpu": 1}}, {}, "not enough example.com/gpu"),
        ],
    )
    def test_a_node_that_lacks_more_than_room_does_not_grow(self, needs, fields, reason):
        assert why(pod(**needs), machine(**fields)) == [f"1 node: {reason}"]

    @pytest.mark.parametrize(
        ("toleration", "tolerated"),
        [
            (Toleration(operator="Exists"), True),
            (Toleration("team", "Exists"), True),
            (Toleration("team", value="a", effect="NoSchedule"), True),
            (Toleration("team", value="b"), False),
            (Toleration("other", "Exists"), False),
            (Toleration(operator="Exists", effect="NoExecute"), False),
            (Toleration("team", "Gt", "a"), False),
        ],
    )
    def test_tolerations(self, toleration, tolerated):
        assert bool(why(pod(tolerations=(toleration,)), machine(taints=(TEAM,)))) != tolerated

    def test_a_soft_taint_bars_nothing(self):
        assert why(pod(), machine(taints=(TEAM._replace(effect="PreferNoSchedule"),))) == []

    @pytest.mark.parametrize(
        ("operator", "values", "matching"),
        [
            ("In", ["4", "many"], "ac"),
            ("NotIn", ["4"], "bcd"),
            ("Exists", [], "abc"),
            ("DoesNotExist", [], "d"),
            ("Gt", ["4"], "b"),
            ("Lt", ["16"], "a"),
            ("Gt", ["few"], ""),
        ],
    )
    def test_node_affinity_operators(self, operator, values, matching):
        labels = {"a": {"cores": "4"}, "b": {"cores": "16"}, "c": {"cores": "many"}, "d": {}}
        subject = pod(node_affinity=((Requirement("cores", operator, frozenset(values)),),))
        served = [name for name in labels if not why(subject, machine(name, labels=labels[name]))]
        assert served == list(matching)

    @pytest.mark.parametrize(
        ("wanted", "free"),
        [
            (HostPort(80), False),
            (HostPort(80, address="127.0.0.1"), False),
            (HostPort(80, address="127.0.0.2"), True),
            (HostPort(80, "UDP"), True),
            (HostPort(81), True),
        ],
    )
    def test_host_ports(self, wanted, free):
        server = machine(pods=[pod(1, ports=(HostPort(80, address="127.0.0.1"),))])
        expected = [] if free else ["1 node: host port 80/TCP is in use"]
        assert why(pod(ports=(wanted,)), server) == expected

    @pytest.mark.parametrize("scarce", [{"ports": (HostPort(80),)}, {"extra": {"gpu": 1}}])
    def test_pods_in_a_burst_compete_for_what_does_not_grow(self, scarce):
        nodes = [machine(name, extra={"gpu": 1}) for name in "ab"]
        assert decide(burst(3, 3, **scarce), *nodes)[0] == {"a": (3, 4, "p0"), "b": (3, 4, "p1")}

    def test_a_volume_ties_the_growth_to_its_node(self):
        local = Volume(affinity=((one_of("host", "b"),),))
        volumes = Volumes({"default/data": Claim(volume="v")}.get, {"v": local}.get)
        subject, home = pod(claims=("data",)), machine("b", pods=[pod(2)], labels={"host": "b"})
        assert decide([subject], machine(), home, volumes=volumes)[0] == {"b": (5, 4, "p")}
        assert why(subject, machine(), volumes=volumes) == [
            "1 node: the volume of claim data is elsewhere"
        ]

    def test_reasons_are_grouped_with_the_commonest_first(self):
        nodes = [machine(name, taints=(TEAM,)) for name in "abc"] + [machine("d", ready=False)]
        assert why(pod(), *nodes) == ["3 nodes: taint team is not tolerated", "1 node: not Ready"]
        assert why(pod()) == ["no node grows automatically"]


class TestLeftAlone:
    def test_a_pod_with_an_unmodelled_rule(self):
        reasons = why(pod(unmodelled=("resource claims",)), machine())
        assert reasons == ["left to the autoscaler: it has resource claims"]

    def test_an_expendable_pod(self):
        assert why(pod(priority=-10), machine()) == []
        assert "expendable" in why(pod(priority=-11), machine())[0]

    @pytest.mark.parametrize(
        ("change", "reason"),
        [
            ({"unschedulable": False}, "the scheduler has not found it unschedulable"),
            ({"deleted_by": 1.0}, "it is being deleted"),
            ({"unschedulable": False, "node": "a"}, "it is bound to a, and no resize"),
        ],
    )
    def test_a_pod_that_is_not_stuck(self, change, reason):
        assert why(replace(pod(), **change), machine())[0].startswith(reason)

    @pytest.mark.parametrize(
        ("claim", "reason"),
        [
            (None, "is unknown"),
            (Claim(owner="p"), "is not bound"),
            (Claim(volume="gone", owner="p"), "is bound to an unknown volume"),
            (Claim(volume="v", terminating=True), "is being deleted"),
            (Claim(volume="v", owner="another"), "was not made for it"),
        ],
    )
    def test_a_pod_with_a_doubtful_claim(self, claim, reason):
        volumes = Volumes(lambda _: claim, {"v": Volume()}.get)
        reasons = why(pod(claims=("data",), ephemeral_claims=("data",)), machine(), volumes=volumes)
        assert reasons == [f"left to the autoscaler: its claim data {reason}"]
