import hashlib
import json
import re
import time
from contextlib import suppress

import pytest

from cloudprovider.fleet import records
from cloudprovider.fleet.k8s.resources import parse_amounts
from cloudprovider.sdk import GiB, MachineState
from testbed.api import ApiError
from tests.support.provider import Provider, hotnode
from tests.support.waiting import until
from tests.support.wire import CREATING

TOKEN = re.compile(r"[a-z0-9]{6}\.([a-z0-9]{16})")


def secret_of(machine):
    return TOKEN.search(machine.user_data)[1]


def test_each_machine_joins_with_its_own_token_which_is_then_revoked(site, cluster):
    provider = site.start(labels={"node-role.kubernetes.io/worker": "", "pool": "a"})
    site.kubelets.set(join=False)
    site.client.increase("workers", 2)
    provider.wait_for(2, "joining")
    secrets = {secret_of(machine) for machine in site.sim.machines().values()}
    assert len(secrets) == len(cluster.tokens()) == 2
    assert [s.instanceState for s in site.client.instances("workers").values()] == [CREATING] * 2

    site.kubelets.set(join=True)
    provider.wait_for(2)
    until(lambda: not cluster.tokens())
    nodes = cluster.nodes().values()
    assert sorted(node["spec"]["providerID"] for node in nodes) == site.client.running("workers")
    assert all("node-role.kubernetes.io/worker" in node["metadata"]["labels"] for node in nodes)
    public = provider.log() + json.dumps(
        [provider.status(), cluster.config_maps(), cluster.events()]
    )
    assert not any(secret in public for secret in secrets)


def test_a_launch_delayed_past_the_tokens_life_and_a_crash_still_joins(site, cluster):
    provider = site.start(bootstrap=site.kubeadm | {"tokenTtl": "4s"})
    site.sim.faults({"effect": "hang", "operation": "create"})
    site.client.increase("workers", 1)
    (first,) = until(cluster.tokens).values()
    provider.kill()
    expired = time.time() + 5
    until(lambda: time.time() > expired)

    provider.start()
    (again,) = until(cluster.tokens).values()
    assert again["data"]["token-secret"] == first["data"]["token-secret"], "a retry is the same"
    site.sim.faults()
    provider.wait_for(1)
    until(lambda: not cluster.tokens())


def test_the_estimate_is_kept_to_and_then_replaced_by_the_record(site, cluster):
    provider = site.start(kubelet={"kubeReserved": {"memory": "1Gi"}, "maxPods": 40})
    estimate = site.client.template_resources("workers").allocatable
    assert 2 * GiB < estimate["memory"] < 3 * GiB
    (name,) = site.add()
    real = parse_amounts(cluster.node(name)["status"]["allocatable"])
    assert all(real[resource] >= amount for resource, amount in estimate.items())
    until(lambda: site.client.template_resources("workers").allocatable == real)
    assert (
        parse_amounts(
            json.loads(site.annotations(name)["hotnode/initial-resources"])["allocatable"]
        )
        == real
    )
    on_machine = until(lambda: records.decode(site.sim.machines()[name].record).initial_resources)
    assert on_machine.allocatable == real

    recorded = site.client.template_bytes("workers")
    provider.cli("resize", name, "--cpu", 4, "--memory", "8Gi")
    assert provider.restart().client.template_bytes("workers") == recorded
    site.client.delete("workers", site.id_of(name))
    provider.wait_for(0, None)
    assert provider.restart().client.template_bytes("workers") == recorded
    assert provider.status()["groups"][0]["template"] == "recorded"

    provider.config["groups"]["workers"]["memory"] = "8Gi"
    assert provider.restart().status()["groups"][0]["template"] == "estimated"


def test_the_template_takes_the_smallest_node_seen(site, cluster):
    provider = site.start()
    site.add()
    site.kubelets.set(join=False)
    site.client.increase("workers", 1)
    (machine,) = provider.wait_for(1, "joining")
    cluster.create_node(machine["name"], machine["providerId"], cpu=2, memory="3Gi")
    until(lambda: site.client.template_resources("workers").capacity["memory"] == 3 * GiB)
    site.kubelets.set(join=True)
    site.add()
    assert site.client.template_resources("workers").capacity["memory"] == 3 * GiB


def test_a_machine_that_never_joins_fails_and_its_story_outlives_it(site, cluster):
    provider = site.start(joinTimeout="2s", minSize=1)
    site.kubelets.set(join=False)
    site.client.increase("workers", 1)
    (machine,) = provider.wait_for(1, "failed")
    secret = secret_of(site.sim.machines()[machine["name"]])
    assert site.client.failed("workers")[machine["providerId"]].errorCode == "JoinTimeout"
    site.event("LaunchFailed", machine["name"])
    until(lambda: not cluster.tokens())

    site.client.delete("workers", machine["providerId"])
    provider.wait_for(0, None)
    provider.restart()
    (past,) = until(lambda: provider.status()["failures"])
    assert "no Node registered" in past["failure"]["message"]
    assert past["failure"]["console"].endswith("login:")
    assert secret not in json.dumps(past)
    assert "login:" in provider.cli("status").stdout


def test_a_node_with_the_wrong_provider_id_is_called_out(site):
    provider = site.start()
    site.kubelets.set(provider_id="other://x")
    site.client.increase("workers", 1)
    assert "has provider ID 'other://x'" in site.event("WrongProviderID")["message"]
    (machine,) = provider.wait_for(1, "joining")
    until(lambda: "--provider-id" in site.machine(machine["name"])["lastError"])
    assert provider.log().count("WrongProviderID") == 1
    undrained = provider.cli("delete", machine["name"], "--timeout", "1s", check=False)
    assert "drain it yourself" in undrained.stderr


def test_a_joined_node_outlives_the_join_timeout_even_when_stopped(site, cluster):
    site.start(groups={"brief": {"joinTimeout": "3s"}})
    (name,) = site.add(group="brief")
    site.sim.change(name, state=MachineState.STOPPED)
    site.kubelets.set("brief", join=False)
    site.client.increase("brief", 1)
    until(lambda: site.client.failed("brief"))
    assert site.client.running("brief") == [site.id_of(name)]
    assert cluster.node(name)


def test_check_finds_missing_rights(site, cluster, tmp_path):
    config = site.config()
    assert hotnode("check", "--config", Provider(tmp_path, config).config_file).returncode == 0
    config["kubernetes"] = {"kubeconfig": cluster.plane.service_account_kubeconfig("nobody")}
    result = hotnode("check", "--config", Provider(tmp_path, config).config_file)
    assert result.returncode == 1
    assert "may not delete nodes" in result.stdout
    assert "may not create secrets in namespace kube-system" in result.stdout


@pytest.mark.parametrize("distribution", ["k3s", "rke2"])
def test_an_agent_gets_a_token_of_its_distributions_group(site, cluster, distribution):
    # This control plane does not run the controller that publishes it.
    ca = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    with suppress(ApiError):
        body = {"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": ca}}
        cluster.api.create("/api/v1/namespaces/kube-public/configmaps", body)
    provider = site.start(bootstrap={"type": distribution, "apiServer": "server.lab:9345"})
    site.kubelets.set(join=False)
    site.client.increase("workers", 1)
    provider.wait_for(1, "joining")
    (machine,) = site.sim.machines().values()
    ca_hash, token = re.search(r"K10(\w+)::([\w.]+)", machine.user_data).groups()
    assert ca_hash == hashlib.sha256(ca.encode()).hexdigest()
    review = {"spec": {"token": token}}
    found = cluster.api.create("/apis/authentication.k8s.io/v1/tokenreviews", review)["status"]
    assert f"system:bootstrappers:{distribution}:default-node-token" in found["user"]["groups"]

    site.kubelets.set(join=True)
    provider.wait_for(1)
    until(lambda: not cluster.tokens())


def test_taints_that_the_user_data_leaves_out_reach_the_node_once(site, cluster):
    (site.directory / "own").write_text("#!/bin/sh\njoin ${hotnode.providerID}\n")
    taints = [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]
    provider = site.start(bootstrap={"userData": "own"}, taints=taints)
    checked = hotnode("check", "--config", provider.config_file)
    assert (checked.returncode, "a pod could land first" in checked.stdout) == (0, True)
    site.kubelets.set(join=False)
    site.client.increase("workers", 1)
    (machine,) = provider.wait_for(1, "joining")
    cluster.create_node(name := machine["name"], machine["providerId"], cpu=2, memory="3Gi")
    until(lambda: "hotnode/initial-resources" in site.annotations(name))
    assert taints[0] in cluster.node(name)["spec"]["taints"]

    cluster.api.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": []}})
    provider.restart().wait_for(1)
    site.kubelets.set(join=True)
    site.barrier()
    assert "dedicated" not in site.taints(name)


def test_huge_pages_are_recorded_in_the_template_and_on_the_machine(site, cluster):
    provider = site.start(resources={"hugepages-2Mi": "1Gi", "hugepages-1Gi": "1Gi"})
    estimate = site.client.template_resources("workers").allocatable
    (name,) = site.add()
    real = parse_amounts(cluster.node(name)["status"]["allocatable"])
    assert estimate["hugepages-2Mi"] == real["hugepages-2Mi"] == GiB
    assert GiB < estimate["memory"] <= real["memory"] < 2 * GiB
    until(lambda: provider.status()["groups"][0]["template"] == "recorded")
    assert site.client.template_resources("workers").allocatable == real
    on_machine = until(lambda: records.decode(site.sim.machines()[name].record).initial_resources)
    assert on_machine.allocatable == real
