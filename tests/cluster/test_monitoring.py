"""The alerts under promtool, and the dashboard's queries on a Prometheus that scrapes hotnode."""

import json
import re
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import yaml

from testbed.processes import Server, run
from tests.support import programs
from tests.support.chart import CHART
from tests.support.deployment import DEPLOY
from tests.support.libvirt_hosts import ROOMY, running_host
from tests.support.machine import free_port
from tests.support.sim import foreign_machine
from tests.support.waiting import until

(RULES,) = (
    group["rules"] for group in yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"]
)
RULE_TESTS = Path(__file__).with_name("alert_tests.yaml")
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())


def test_every_alert_fires_when_it_should_and_not_before():
    assert "SUCCESS" in run([programs.promtool(), "test", "rules", RULE_TESTS])
    cases = [
        c
        for test in yaml.safe_load(RULE_TESTS.read_text())["tests"]
        for c in test["alert_rule_test"]
    ]
    for fires in (True, False):
        tried = {case["alertname"] for case in cases if ("exp_alerts" in case) == fires}
        assert tried == {rule["alert"] for rule in RULES}


def test_every_alert_links_to_its_section_of_the_manual():
    page = (CHART.parents[1] / "docs/alerts.md").read_text()
    sections = re.findall(r"^### (\w+)$", page, re.MULTILINE)
    assert [rule["alert"] for rule in RULES] == sections
    links = [rule["annotations"]["runbook_url"] for rule in RULES]
    assert links == [f"docs/alerts.md#{section.lower()}" for section in sections]


@contextmanager
def prometheus(directory, target):
    """Yields a function that returns the `data` of an API call."""
    address, file = f"127.0.0.1:{free_port()}", directory / "prometheus.yaml"
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(DEPLOY / "alerts.yaml")],
        "scrape_configs": [{"job_name": "hotnode", "static_configs": [{"targets": [target]}]}],
    }
    file.write_text(yaml.safe_dump(config))
    flags = [f"--config.file={file}", f"--web.listen-address={address}"]
    command = [programs.prometheus(), *flags, f"--storage.tsdb.path={directory}/series"]
    server = Server(command, directory / "prometheus.log")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, **query):
        with direct.open(f"http://{address}/api/v1/{path}?{urlencode(query)}") as reply:
            return json.load(reply)["data"]

    try:
        server.wait_until(lambda: "Server is ready" in server.log.read_text())
        yield ask
    finally:
        server.stop()


def unanswered(ask):
    """The panels with a query that gives no number, or not the labels that its legend shows."""

    def is_answered(target):
        # A fallback would hide a query that matches nothing.
        query = target["expr"].removesuffix(" or vector(0)")
        query = query.replace("$group", "workers|old").replace("$__rate_interval", "5m")
        legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        series = ask("query", query=query)["result"]
        return any(s["value"][1] != "NaN" and s["metric"].keys() == legend for s in series)

    panels = DASHBOARD["panels"]
    return [each["title"] for each in panels if not all(map(is_answered, each.get("targets", ())))]


def test_the_dashboard_has_data_and_the_first_failures_raise_their_alert(site):
    config = site.config(backend={"hosts": [{"name": "sim", "cpu": 64, "memory": "256Gi"}]})
    config["groups"]["old"] = {"backend": "sim", "resize": {"maxCpu": 8}}
    # Only a real host has a disk.
    host = site.stack.enter_context(running_host())
    kvm = {
        "type": "libvirt",
        "hosts": [{"uri": host.uri}],
        "virtualization": "tcg",
        "bridge": "br0",
    }
    config["backends"]["kvm"] = kvm | ROOMY
    provider = site.start(config | site.with_metrics())
    target = provider.config["metrics"]["listen"]
    ask = site.stack.enter_context(prometheus(site.directory, target))

    def scraped(query):
        until(lambda: ask("query", query=query)["result"], query)

    scraped("hotnode_slots")
    site.sim.faults({"effect": "misconfigured", "operation": "create"})
    site.client.increase("workers", 3)
    provider.wait_for(3, "failed")
    site.sim.faults()
    # Twice, because a rate needs a second sample.
    for count in (1, 2):
        (name,) = site.add()
        provider.cli("resize", name, "--cpu", 3)
        site.client.refresh()
        scraped(f'hotnode_events_total{{reason="Resized"}} == {count}')
    site.sim.store.put(foreign_machine("vm", "sim", user_data="hostname: vm"))
    until(lambda: site.cluster.node("vm"))
    until(
        lambda: (
            not provider.cli(
                "adopt", "vm", "--group=old", "--node=vm", "--yes", check=False
            ).returncode
        )
    )
    provider.cli("pause")
    site.reconfigure(labels={"version": "next"}, rollout={"auto": True})

    with suppress(AssertionError):
        until(lambda: not unanswered(ask), interval=0.5)
    assert unanswered(ask) == []
    (_, variable) = DASHBOARD["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert ask(f"label/{label}/values", **{"match[]": metric}) == ["old", "workers"]
    scraped('ALERTS{alertname="HotnodeLaunchesFailing", alertstate="firing", group="workers"}')
    assert {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"}
