"""The journal in ConfigMaps, when the API server is slow to write them."""

import math
import operator
import re
import urllib.request
from collections import Counter

import pytest
import yaml

from cloudprovider.rpc.generated import externalgrpc_pb2
from tests.support.deployment import DEPLOY
from tests.support.machine import free_port
from tests.support.slow_journal import SlowJournal
from tests.support.waiting import until

AUTOSCALERS_DEADLINE = 5
COMPARISONS = {">": operator.gt, "==": operator.eq}


@pytest.fixture
def journal(site, cluster):
    journal = site.stack.enter_context(SlowJournal(cluster, site.directory))
    site.kubernetes = journal.kubernetes
    return journal


def start_at_rest(site, **config):
    """With nothing left to write, so that the next write is the test's."""
    provider = site.start(site.config(groups={"spare": {}}) | config)
    for command in ("pause", "resume"):
        provider.cli(command)
    return provider


def increase(site, group, delta):
    request = externalgrpc_pb2.NodeGroupIncreaseSizeRequest(id=group, delta=delta)
    return site.client.stub.NodeGroupIncreaseSize.future(request, timeout=AUTOSCALERS_DEADLINE)


def assert_only_these_launch(site, granted):
    """One more is asked for each time, which queues behind whatever came before it."""
    for step in (lambda: None, site.provider.restart):
        step()
        site.client.increase("workers", 1)
        granted += Counter(workers=1)
        assert Counter(m["group"] for m in site.provider.machines().values()) == granted
        site.provider.wait_for(granted.total())
        assert Counter(m.group for m in site.sim.machines().values()) == granted


def test_an_increase_behind_another_slow_write_is_done_or_never_launches(site, journal):
    start_at_rest(site)
    # One such write fits in the deadline, and two do not.
    journal.delay = 2.8
    first = increase(site, "workers", 1)
    journal.wait_for_a_write()
    second = increase(site, "spare", 3)
    granted = Counter(workers=0 if first.exception() else 1, spare=0 if second.exception() else 3)
    journal.recover()
    assert_only_these_launch(site, granted)


def firing(metrics):
    """Of the shipped alerts, those that compare one metric with a number, and now hold."""
    (group,) = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"]
    return {
        rule["alert"]
        for rule in group["rules"]
        if (parts := re.fullmatch(r"(\w+) (>|==) (\d+)", rule["expr"]))
        for value in re.findall(rf"^{parts[1]}(?:{{.*}})? (\S+)$", metrics, re.MULTILINE)
        if COMPARISONS[parts[2]](float(value), int(parts[3]))
    }


def test_a_journal_that_takes_no_writes_is_reported_and_fails_no_probe(site, journal):
    def get(path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{address}{path}", timeout=30) as reply:
            return reply.read().decode()

    def all_is_well():
        return not (provider.status()["warnings"] or firing(get("/metrics")))

    address = f"127.0.0.1:{free_port()}"
    provider = start_at_rest(site, metrics={"listen": address})
    until(all_is_well)

    journal.delay = math.inf
    assert increase(site, "spare", 3).exception()
    until(lambda: provider.warns_of("cannot write the journal"))
    assert "cannot write the journal" in provider.cli("status").stdout
    assert firing(get("/metrics")) == {"HotnodeStalled"}
    assert (get("/healthz"), get("/readyz")) == ("alive\n", "serving\n")
    assert provider.is_serving()

    journal.recover()
    until(all_is_well)
    assert_only_these_launch(site, Counter())
