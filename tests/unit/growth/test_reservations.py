from cloudprovider.fleet.state import Fleet
from cloudprovider.growth.planner import Growth, Plan
from cloudprovider.growth.reservations import MOST_PODS, within_bounds
from tests.support.planner import LARGEST, pod


def test_growth_serves_no_more_pods_than_the_journal_can_name():
    fleet = Fleet(cluster="test", groups={}, given_up=frozenset(map(str, range(MOST_PODS - 3))))
    a, b, c = (Growth(m, LARGEST, (pod(),) * n) for m, n in (("a", 2), ("b", 2), ("c", 1)))
    assert within_bounds(fleet, Plan((a, b, c))).growths == (a, c)
