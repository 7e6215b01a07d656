"""One worker is repaired, replaced and moved. The tests share it, and run in this order."""

import pytest

from cloudprovider.sdk import MiB
from testbed.image import WORKLOAD_IMAGE
from tests.e2e.lab import IMAGE, PATIENCE, Outage, eventually, running_lab
from tests.support.libvirt_hosts import contents, host_entry

GROWN = {"cpu": 2, "memory": "2Gi"}


@pytest.fixture(scope="module")
def lab():
    with running_lab(hosts=2) as lab:
        yield lab


@pytest.fixture(scope="module")
def hosts(lab):
    return dict(zip("ab", lab.hosts, strict=True))


@pytest.fixture(scope="module", autouse=True)
def provider(lab, hosts):
    resize = {"maxCpu": 4, "maxMemory": "4Gi", "timeout": "10m"}
    workers = lab.group(ssh=True, memory="1536Mi", resize=resize)
    entries = [host_entry(name, host.uri) for name, host in hosts.items()]
    with lab.serving({"workers": workers}, hosts=entries) as provider:
        main = {"name": "main", "image": WORKLOAD_IMAGE, "imagePullPolicy": "Never"}
        spec = {"containers": [main], "terminationGracePeriodSeconds": 1}
        lab.cluster.create_workload("Deployment", "app", **spec)
        pod_on(lab, lab.add_node("workers"))
        yield provider


def worker(lab):
    """The group's machine, once there is only one and nothing is being done to it."""

    def settled():
        first, *others = lab.provider.machines().values()
        is_busy = others or first["takingOver"] or first.get("upkeep", {}).get("reason")
        return not is_busy and first["state"] == "running" and first

    return eventually(settled, "one machine to be left")


def pod_on(lab, node):
    """The name of the Deployment's pod, once it runs there."""

    def running():
        return [
            name
            for name, pod in lab.cluster.running_pods().items()
            if name.startswith("app-") and pod["spec"]["nodeName"] == node
            if "deletionTimestamp" not in pod["metadata"]
        ]

    return eventually(running, f"the pod to run on {node}")[0]


def set_repair(lab, **repair):
    """With no keys it is off, so that a guest that is only slow is left alone."""
    lab.provider.config["groups"]["workers"]["repair"] = repair or None
    lab.provider.write_config()


def events(lab, node):
    return {e["reason"] for e in lab.cluster.events() if e["involvedObject"]["name"] == node}


def boot_id(lab, node):
    return lab.shell(node, "cat /proc/sys/kernel/random/boot_id")


def machines_with_parts(hosts):
    parts = {part for host in hosts.values() for part in contents(host)}
    return {part.partition(".")[0] for part in parts - {IMAGE}}


def test_a_node_whose_kubelet_is_stopped_is_restarted_first(lab, provider, hosts):
    machine = worker(lab)
    name, host = machine["name"], hosts[machine["host"]]
    boot, qemu = boot_id(lab, name), host.virsh("domid", name)

    lab.shell(name, "systemctl stop kubelet")
    eventually(lambda: provider.machines("notReady"), "the status to show it")
    set_repair(lab, after="30s", restartFirst=True)
    eventually(lambda: host.virsh("domid", name) not in (qemu, "-\n"), "a new QEMU")
    # An emulated guest takes far longer to boot than the test cares to wait for a repair.
    set_repair(lab, after=f"{PATIENCE}s", restartFirst=True)

    eventually(lambda: lab.is_ready(name), "the Node to be Ready again")
    assert worker(lab)["name"] == name
    assert boot_id(lab, name) != boot
    assert "Restarting" in events(lab, name)
    assert host.console(name).count("reboot: Power down") == 1, "it should shut down cleanly"


def test_it_is_replaced_when_that_happens_again(lab, provider, hosts):
    old = worker(lab)["name"]
    pod_on(lab, old)

    lab.shell(old, "systemctl stop kubelet")
    set_repair(lab, after="5s", restartFirst=True)
    eventually(lambda: len(provider.machines()) == 2, "a successor")
    eventually(lambda: old not in provider.machines(), "the broken machine to go")
    set_repair(lab)

    new = worker(lab)["name"]
    pod_on(lab, new)
    eventually(lambda: list(lab.cluster.nodes()) == [new], "the old Node to go")
    assert machines_with_parts(hosts) == {new}
    assert "Replacing" in events(lab, old)


def test_a_grown_node_is_replaced_at_its_grown_size(lab, provider, hosts):
    old = worker(lab)["name"]
    lab.resize(old, **GROWN)
    grown = lab.resources(old)

    def is_covered():
        """Some Node of that size is open to pods."""
        return any(
            not node["spec"].get("unschedulable") and node["status"]["capacity"]["cpu"] == "2"
            for node in lab.cluster.nodes().values()
        )

    with Outage(is_covered) as uncovered:
        said = provider.cli("replace", old).stdout

    new = worker(lab)
    assert f"{old} replaced by {new['name']}" in said
    assert (new["initial"], new["actual"]) == ({"cpu": 1, "memory": "1536Mi"}, GROWN)
    assert lab.growth(new["name"], grown) == (0, pytest.approx(0, abs=8))
    assert uncovered.seconds == 0
    pod_on(lab, new["name"])
    assert machines_with_parts(hosts) == {new["name"]}


def test_a_host_is_emptied_by_live_migration(lab, provider, hosts):
    machine = worker(lab)
    name, source = machine["name"], machine["host"]
    (target,) = hosts.keys() - {source}
    pod = pod_on(lab, name)
    # Read past the guest's cache, so that it is the copied disk that answers.
    digest = f"dd if=/var/tmp/precious iflag=direct bs={MiB} | sha256sum"
    lab.shell(name, "head -c 8M /dev/urandom > /var/tmp/precious; sync")

    def identity():
        return {
            "boot": boot_id(lab, name),
            "node": lab.cluster.node(name)["metadata"]["uid"],
            "resources": lab.resources(name),
            "container": lab.container(pod),
            "kubelet starts": lab.kubelet_starts(name),
            "file": lab.shell(name, digest),
        }

    before = identity()

    assert provider.cli("host", "drain", source).stdout.endswith(f"{source} is empty\n")

    assert (contents(hosts[source]), hosts[target].domains()) == ({IMAGE}, [name])
    assert (worker(lab)["host"], identity()) == (target, before)
    eventually(lambda: "Migrated" in events(lab, name), "the Event")
    print(provider.cli("describe", name).stdout)


def test_it_grows_on_its_new_host_while_the_old_one_is_off(lab, provider, hosts):
    machine = worker(lab)
    name, (emptied,) = machine["name"], hosts.keys() - {machine["host"]}
    pod = pod_on(lab, name)
    resources, container = lab.resources(name), lab.container(pod)

    hosts[emptied].stop()
    try:
        lab.resize(name, cpu=3, memory="2560Mi")
    finally:
        hosts[emptied].start()

    assert (lab.growth(name, resources), lab.container(pod)) == ((1, 512), container)
    provider.cli("delete", name)
    assert machines_with_parts(hosts) == set()
