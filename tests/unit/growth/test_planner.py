import random
from dataclasses import replace

import pytest

from cloudprovider.fleet.k8s.pods import HostPort
from cloudprovider.fleet.k8s.resources import amounts_of, total
from cloudprovider.fleet.k8s.selectors import NODE_NAME
from cloudprovider.fleet.k8s.volumes import Claim, Volume
from cloudprovider.growth.planner import Backlog, NewNode, NewNodes, Volumes, explain, plan
from cloudprovider.growth.planner.nodesets import Gauge, members
from cloudprovider.sdk import GiB, MiB, Size
from tests.support.planner import (
    LARGEST,
    SIZE,
    TEAM,
    burst,
    decide,
    machine,
    node,
    one_of,
    pod,
    resizing,
    why,
)


class TestSizes:
    def test_growth_is_the_least_in_whole_cpus_and_memory_steps(self):
        busy = machine(pods=[pod(1.5, 3, "old")])
        assert decide([pod(1.6, 1.1)], busy) == ({"a": (4, 4.5, "p")}, {})

    def test_an_exact_fit_at_the_ceiling_is_served(self):
        assert decide([pod(8, 16)], machine()) == ({"a": (8, 16, "p")}, {})

    @pytest.mark.parametrize("size", [(8.001, 1), (1, 16.001)])
    def test_nothing_grows_past_its_ceiling(self, size):
        assert why(pod(*size), machine()) == [
            "1 node: it would not fit at the ceiling of 8 CPU, 16Gi"
        ]

    def test_a_ceiling_between_two_steps_counts_as_the_lower(self):
        assert why(pod(1, 4.6), machine(largest=Size(2, 4 * GiB + 900 * MiB)))

    def test_nodes_on_one_host_share_its_room(self):
        nodes = [machine(name, largest=Size(4, 4 * GiB)) for name in "abc"]
        grown, _ = decide(burst(3, 4), *nodes, room=Size(5, 0))
        assert grown == {"a": (4, 4, "p0"), "b": (4, 4, "p1")}

    def test_a_full_host_sends_the_growth_to_another(self):
        other = machine("b", pods=[pod(1)], host=("kvm", "two"))
        assert decide([pod(3)], machine(), other, room=Size(0, 0))[0] == {"b": (4, 4, "p")}

    def test_a_host_that_is_over_on_memory_can_still_give_cpus(self):
        room = Size(4, -GiB)
        assert why(pod(3, 1), machine(), room=room) == []
        assert why(pod(3, 5), machine(), room=room) == [
            "1 node: the host has no room for the growth"
        ]

    def test_a_resource_that_the_pod_does_not_request_is_not_grown(self):
        overcommitted = machine(pods=[pod(1, 6, "old")])
        assert decide([pod(2, 0)], overcommitted)[0] == {"a": (3, 4, "p")}


class TestChoice:
    def test_a_burst_becomes_one_resize(self):
        nodes = [machine(name, pods=[pod(2)]) for name in "abc"]
        assert decide(burst(4, 1.5), *nodes)[0] == {"a": (8, 4, "p0", "p1", "p2", "p3")}

    def test_a_burst_goes_to_the_node_that_can_take_all_of_it(self):
        cheap = machine("a", pods=[pod(1)], largest=Size(3, 4 * GiB))
        assert list(decide(burst(3, 2), cheap, machine("b", pods=[pod(2)]))[0]) == ["b"]

    def test_a_burst_spills_over_to_as_few_nodes_as_it_can(self):
        nodes = [machine(name, pods=[pod(2)]) for name in "abcd"]
        assert [size[0] for size in decide(burst(4, 2), *nodes)[0].values()] == [8, 4]

    def test_the_node_that_needs_least_grows(self):
        nodes = machine("a", pods=[pod(2)]), machine("b", pods=[pod(1, 3.5)])
        assert decide([pod(2, 0.5)], *nodes)[0] == {"b": (3, 4, "p")}

    def test_a_pod_with_a_choice_shares_the_resize_of_one_without(self):
        tied = pod(3, name="tied", node_affinity=((one_of(NODE_NAME, "b"),),))
        grown, _ = decide([pod(4), tied], machine("a"), machine("b"))
        assert grown == {"b": (7, 4, "p", "tied")}

    def test_higher_priority_gets_scarce_room(self):
        pods = [pod(7, name="large"), pod(3, name="urgent", priority=1)]
        assert decide(pods, machine())[0] == {"a": (3, 4, "urgent")}


class TestRoomThatExists:
    def test_a_pod_that_fits_anywhere_causes_no_growth(self):
        fixed = machine("b", size=LARGEST)
        assert decide([pod(3)], machine(), fixed) == ({}, {"p": "b"})

    def test_room_is_given_out_once(self):
        assert decide(burst(2, 1.5), machine()) == ({"a": (3, 4, "p1")}, {"p0": "a"})

    def test_an_obstacle_stops_growth_but_not_the_use_of_room(self):
        busy = machine(obstacle="a resize is under way")
        assert decide(burst(2, 1.5), busy) == ({}, {"p0": "a"})
        assert why(pod(3), busy) == ["1 node: a resize is under way"]

    def test_reserved_room_stays_with_its_pod_even_while_the_node_is_not_ready(self):
        first = pod(3, name="first")
        growing = machine(
            size=Size(4, 4 * GiB), reserved_for=[first], obstacle="resizing", ready=False
        )
        assert decide([first], growing, machine("b")) == ({}, {"first": "a"})

    def test_reserved_room_is_not_offered_to_others(self):
        growing = machine(
            size=Size(4, 4 * GiB), reserved_for=[pod(3, name="first")], obstacle="busy"
        )
        assert decide([pod(2), pod(1, name="small")], growing) == ({}, {"small": "a"})

    def test_a_pod_with_a_reservation_that_is_now_bound_counts_once(self):
        first = pod(1, name="first")
        assert decide([pod(1)], machine(pods=[first], reserved_for=[first])) == ({}, {"p": "a"})

    def test_a_reservation_lapses_when_the_node_is_being_deleted(self):
        doomed = machine(size=LARGEST, reserved_for=[pod()], terminating=True)
        assert decide([pod()], doomed, machine("b")) == ({"b": (3, 4, "p")}, {})


class TestResizesInPlace:
    @pytest.mark.parametrize("deferred", [True, False])
    def test_the_pods_own_node_grows_by_the_difference(self, deferred):
        subject = resizing((1, 1), (3, 5), deferred=deferred)
        nodes = machine(pods=[subject, pod(1, 1)], taints=(TEAM,)), machine("b", size=LARGEST)
        assert decide([subject], *nodes) == ({"a": (4, 6, "r")}, {})

    def test_it_needs_no_second_pod_slot_or_port(self):
        subject = replace(resizing((1,), (3,)), ports=(HostPort(80),))
        assert why(subject, machine(pods=[subject], extra={"pods": 1})) == []

    def test_two_on_a_node_share_one_growth(self):
        pods = [resizing((1,), (3,), "r1"), resizing((1,), (2,), "r2", deferred=False)]
        assert decide(pods, machine(pods=pods))[0] == {"a": (5, 4, "r1", "r2")}

    def test_one_that_can_never_fit_does_not_block_another(self):
        pods = [resizing((1,), (30,), "huge"), resizing((1,), (3,))]
        assert decide(pods, machine(pods=pods))[0] == {"a": (4, 4, "r")}

    def test_a_new_pod_must_fit_beside_all_that_the_scheduler_counts(self):
        pods = [resizing((1,), (4,), "other"), resizing((1,), (3,), deferred=False)]
        grown, _ = decide([pods[1], pod(1, priority=1)], machine(pods=pods))
        assert grown == {"a": (8, 4, "p", "r")}

    def test_room_reserved_for_an_infeasible_resize_is_kept(self):
        subject = resizing((1,), (4,), deferred=False)
        growing = machine(
            pods=[subject], reserved_for=[subject], size=Size(4, GiB), obstacle="busy"
        )
        assert decide([subject, pod(1)], growing) == ({}, {"r": "a"})

    def test_a_refusal_that_is_not_about_room_causes_no_growth(self):
        subject = resizing((1,), (3,), refusal="swap")
        assert why(subject, machine(pods=[subject])) == ["room is not what its resize lacks: swap"]

    def test_a_node_that_is_no_candidate_is_named(self):
        reasons = why(resizing((1,), (3,)), machine("b"))
        assert reasons == ["its node a does not grow automatically"]


def fits(pod, template, volumes=None):
    return bool(NewNodes({"g": template}, volumes).taking(pod))


class TestNewNodes:
    @pytest.mark.parametrize(
        ("pods", "count"),
        [
            ([], 0),
            (burst(8, 1.5), 8),
            (burst(5, 0.1, 2), 3),
            (burst(111, 0), 2),
            ([pod(cpu, name=str(n)) for n, cpu in enumerate([0.5, 0.5, 0.5, 1.5, 1.5, 1.5])], 3),
            (burst(3, 0.1, ports=(HostPort(80),)), 3),
            ([*burst(3, 0.1, unmodelled=("resource claims",)), pod(0.1)], 4),
            ([pod(3), pod(1)], 1),
        ],
    )
    def test_nodes_needed(self, pods, count):
        backlog = Backlog(pods, NewNodes({"g": NewNode(node())}))
        for most in range(10):
            assert backlog.nodes_needed("g", most) == min(count, most)

    def test_a_pod_fits_a_template_by_size_labels_and_taints(self):
        doubtful = pod(2, 4, claims=("unbound",), unmodelled=("resource claims",))
        assert fits(doubtful, NewNode(node()))
        assert not fits(pod(2.1), NewNode(node()))
        assert not fits(pod(1, priority=-11), NewNode(node()))
        assert not fits(pod(1), NewNode(node(taints=(TEAM,))))
        assert not fits(pod(1, node_affinity=((one_of(NODE_NAME, "other"),),)), NewNode(node()))
        assert not fits(resizing((1,), (2,)), NewNode(node()))

    @pytest.mark.parametrize(
        ("place", "follows"),
        [
            (one_of("zone", "a"), True),
            (one_of("zone", "b"), False),
            (one_of("driver/zone", "a"), True),
            (one_of("driver/zone", "b"), False),
            (one_of("disk", "ssd-18"), False),
        ],
    )
    def test_a_volume_follows_by_the_templates_labels_and_those_to_come(self, place, follows):
        volumes = Volumes(
            {"default/data": Claim(volume="disk")}.get,
            {"disk": Volume(affinity=((place,),))}.get,
        )
        later = {"driver/zone": ["a"]}
        new = NewNode(node(labels={"zone": "a"}), lambda key: later.get(key, [None]))
        assert fits(pod(1, claims=("data",)), new, volumes) is follows

    @pytest.mark.parametrize(
        ("claim", "helps"), [(Claim(), True), (None, False), (Claim(terminating=True), False)]
    )
    def test_no_node_helps_a_pod_whose_claim_is_missing_or_going(self, claim, helps):
        assert fits(pod(1, claims=("data",)), NewNode(node()), Volumes(lambda _: claim)) is helps


def random_case(rng):
    machines = [
        machine(
            f"m{number}",
            pods=[pod(rng.uniform(0, 2.2), rng.uniform(0, 4.2), "old")],
            largest=Size(rng.randint(2, 9), rng.randint(4096, 16384) * MiB),
            host=("kvm", rng.choice("xyz")),
            obstacle=rng.choice(["", "", "", "busy"]),
            labels={"zone": rng.choice("ab")},
            extra={"pods": rng.randint(1, 6)},
        )
        for number in range(rng.randint(1, 30))
    ]
    zones = [(), (one_of("zone", "a"),)]
    pods = [
        pod(rng.uniform(0, 5), rng.uniform(0, 8), f"p{n}", n % 3, node_selector=rng.choice(zones))
        for n in range(rng.randint(1, 40))
    ]
    room = {("kvm", host): Size(rng.randint(0, 15), rng.randint(0, 30) * GiB) for host in "xy"}
    return pods, machines, room


@pytest.mark.parametrize("seed", range(60))
def test_any_plan_is_feasible_tight_and_leaves_out_no_pod_that_it_could_add(seed):
    pods, machines, room = random_case(random.Random(seed))
    result = plan(pods, machines, room, Volumes())
    assert result == plan(pods[::-1], machines[::-1], room, Volumes())

    sizes = {growth.machine: growth.size for growth in result.growths}
    placed = [*result.fitting, *((p, g.machine) for g in result.growths for p in g.pods)]
    assert len(sizes) == len(result.growths)
    assert len({each.name for each, _ in placed}) == len(placed)
    after = []
    for each in machines:
        size, new = sizes.get(each.machine, SIZE), [p for p, on in placed if on == each.machine]
        used, growth = total(p.requests for p in (*each.pods, *new)), size - SIZE
        assert size.fits_in(each.largest)
        assert (growth != Size(0, 0)) == (each.machine in sizes)
        assert not (each.obstacle and each.machine in sizes)
        assert not new or Size(used["cpu"] / 1000, used["memory"]).fits_in(size)
        assert len(new) < each.allocatable["pods"]
        assert not growth.cpu or size.cpu * 1000 - used["cpu"] < 1000
        assert not growth.memory or size.memory - used["memory"] < each.memory_step
        if each.host in room:
            room[each.host] -= growth
        offered = total([each.allocatable, amounts_of(growth)])
        after.append(replace(each, pods=[*each.pods, *new], size=size, allocatable=offered))
    assert all(Size(0, 0).fits_in(left) for left in room.values())
    served = {each.name for each, _ in placed}
    assert all(explain(p, after, room, Volumes()) for p in pods if p.name not in served)


def test_a_gauge_agrees_with_comparing_each_amount():
    rng = random.Random(0)
    values, asked = [rng.randint(-5, 50) for _ in range(70)], rng.sample(range(60), 15)
    gauge = Gauge(values, asked)
    for _ in range(200):
        position, amount = rng.randrange(70), rng.choice(asked)
        values[position] = rng.randint(-10, 70)
        gauge.set(position, values[position])
        expected = [each for each, value in enumerate(values) if value >= amount]
        assert list(members(gauge.at_least(amount))) == expected
