"""Pod affinity, anti-affinity and topology spread, on nodes that exist and on new ones."""

from dataclasses import replace

import pytest

from cloudprovider.fleet.k8s.names import HOSTNAME_LABEL
from cloudprovider.fleet.k8s.selectors import AffinityTerm, PodSelector
from cloudprovider.growth.planner import Backlog, NewNode, NewNodes, Volumes, plan
from tests.support.planner import (
    TEAM,
    app,
    around,
    burst,
    decide,
    machine,
    near,
    node,
    one_of,
    pod,
    spread,
    why,
)

WEB, DB = {"app": "web"}, {"app": "db"}


def zoned(name, *labels, **fields):
    """The first letter of its name is its zone. It runs a small pod with each of `labels`."""
    pods = [each if hasattr(each, "uid") else pod(0, labels=each) for each in labels]
    return machine(name, pods, labels={"zone": name[0], HOSTNAME_LABEL: name}, **fields)


def grown(pods, *machines, **keys):
    return {name: len(growth) - 2 for name, growth in decide(pods, *machines, **keys)[0].items()}


class TestAntiAffinity:
    def test_a_pod_on_a_node_that_is_not_ours_closes_its_zone(self):
        subject, others = pod(repels=near("db")), around(zoned("a2", DB))
        assert grown([subject], zoned("a1"), zoned("b1"), others=others) == {"b1": 1}
        assert why(subject, zoned("a1"), others=others) == [
            "1 node: its anti-affinity avoids a pod in that zone"
        ]

    def test_a_running_pod_repels_only_from_its_own_domain(self):
        loner = pod(0, repels=near("web", HOSTNAME_LABEL))
        assert grown([pod(labels=WEB)], zoned("a1", loner), zoned("a2")) == {"a2": 1}

    def test_a_burst_takes_one_place_in_each_domain(self):
        pods = burst(3, 2.5, labels=WEB, repels=near("web"))
        assert grown(pods, zoned("a1"), zoned("a2"), zoned("b1")) == {"a1": 1, "b1": 1}

    def test_a_pod_with_a_reservation_counts_as_there(self):
        first, second = burst(2, 1, labels=WEB, repels=near("web"))
        assert decide([second], zoned("a1", reserved_for=[first])) == ({}, {})

    def test_while_namespaces_cannot_be_read_a_selector_of_them_is_not_trusted(self):
        terms = (AffinityTerm(PodSelector((), frozenset(), (one_of("team", "x"),)), "zone"),)
        known = around(namespaces={"default": {}}.get)
        for subject, home in ((pod(repels=terms), ()), (pod(), [pod(0, repels=terms)])):
            assert why(subject, zoned("a1", DB, *home), others=known) == []
            assert why(subject, zoned("a1", DB, *home)) != []


class TestAffinity:
    def test_one_pod_must_meet_every_term(self):
        tier = AffinityTerm(app("db")._replace(term=(one_of("tier", "x"),)), "zone")
        machines = zoned("a1", DB, {"tier": "x"}), zoned("b1", DB | {"tier": "x"})
        assert grown([pod(affinity=(*near("db"), tier))], *machines) == {"b1": 1}

    def test_pods_that_seek_each_other_start_anywhere_and_stay_together(self):
        pods = burst(3, 3, labels=WEB, affinity=near("web"))
        assert grown(pods, zoned("a1"), zoned("b1")) == {"a1": 2}
        assert why(pod(affinity=near("web")), zoned("a1")) != []


class TestSpread:
    def test_a_burst_is_dealt_out(self):
        pods = burst(4, 2.1, labels=WEB, spreads=spread("web"))
        assert grown(pods, zoned("a1", WEB, WEB), zoned("b1")) == {"a1": 1, "b1": 3}

    @pytest.mark.parametrize(
        ("rule", "elsewhere", "grows"),
        [
            ({}, zoned("b1"), False),
            ({"max_skew": 2}, zoned("b1"), True),
            ({}, zoned("b1", WEB), True),
            ({}, zoned("b1", replace(pod(0, labels=WEB), deleted_by=1.0)), False),
            ({"min_domains": 3}, zoned("b1", WEB), False),
            ({}, zoned("b1", taints=(TEAM,)), False),
            ({"honors_taints": True}, zoned("b1", taints=(TEAM,)), True),
            ({}, zoned("c1"), True),
            ({"honors_affinity": False}, zoned("c1"), False),
            ({}, machine("unlabelled"), True),
        ],
    )
    def test_which_domains_and_pods_count(self, rule, elsewhere, grows):
        zones = ((one_of("zone", "a", "b"),),)
        subject = pod(labels=WEB, spreads=spread("web", **rule), node_affinity=zones)
        assert (why(subject, zoned("a1", WEB), others=around(elsewhere)) == []) is grows

    def test_a_pod_may_follow_a_growth_into_room_that_exists(self):
        pods = burst(2, 1.5, labels=WEB, spreads=spread("web"))
        result = plan(pods, [zoned("a1", WEB), zoned("b1", pod(1))], {}, Volumes())
        assert [growth.machine for growth in result.growths] == ["b1"]
        assert (result.fitting, result.following) == (((pods[1], "a1"),), {"p1"})


class TestNewNodes:
    @staticmethod
    def needed(pods, *machines):
        new = {"g": NewNode(node(labels={"zone": "a", HOSTNAME_LABEL: "template"}))}
        return Backlog(pods, NewNodes(new, None, around(*machines), pods)).nodes_needed("g", 99)

    @pytest.mark.parametrize(
        ("web", "db", "nodes"),
        [
            ({}, {}, 1),
            ({"repels": near("web", HOSTNAME_LABEL)}, {"repels": near("db", HOSTNAME_LABEL)}, 5),
            ({"repels": near("db", HOSTNAME_LABEL)}, {}, 2),
            ({}, {"repels": near("web", HOSTNAME_LABEL)}, 2),
            ({"spreads": spread("web", HOSTNAME_LABEL, max_skew=2)}, {}, 3),
            ({"spreads": spread("web")}, {}, 1),
        ],
    )
    def test_pods_share_nodes_as_far_as_their_rules_allow(self, web, db, nodes):
        pods = burst(5, 0.1, labels=WEB, **web) + burst(3, 0.1, labels=DB, **db)
        assert self.needed(pods) == nodes

    @pytest.mark.parametrize(
        ("rules", "nodes"),
        [
            ({"repels": near("web")}, 0),
            ({"repels": near("web", HOSTNAME_LABEL)}, 1),
            ({"affinity": near("web")}, 1),
            ({"affinity": near("web", HOSTNAME_LABEL)}, 0),
            ({"affinity": near("agent", HOSTNAME_LABEL)}, 1),
            ({"spreads": spread("web")}, 0),
            ({"spreads": spread("web", HOSTNAME_LABEL)}, 1),
        ],
    )
    def test_a_pod_needs_no_node_that_its_rules_would_keep_it_off(self, rules, nodes):
        agent = replace(pod(0, labels={"app": "agent"}), stays_with_node=True)
        machines = zoned("a1", WEB, agent), zoned("b1")
        assert self.needed([pod(1, labels=WEB, **rules)], *machines) == nodes

    def test_a_zone_that_is_ahead_may_be_needed_once_the_others_catch_up(self):
        pods = burst(2, 1, labels=WEB, spreads=spread("web"))
        assert self.needed(pods, zoned("a1", WEB), zoned("b1")) == 1

    def test_nodes_on_their_way_take_one_each_of_pods_that_keep_apart(self):
        pods = burst(5, 0.1, labels=WEB, repels=near("web", HOSTNAME_LABEL))
        backlog = Backlog(pods, NewNodes({"g": NewNode(node())}))
        backlog.serve("g", 2)
        assert backlog.left == pods[2:]
