"""A node that was made by hand, from adoption to release. The tests share it, and run in order."""

import io
import os
import subprocess
import time
from contextlib import contextmanager
from copy import deepcopy
from datetime import datetime
from xml.etree import ElementTree

import pycdlib
import pytest
import yaml

from cloudprovider.sdk import MiB
from testbed import autoscaler
from testbed.certs import Authority
from testbed.hypervisor import POOL
from testbed.processes import run
from tests.e2e.lab import eventually
from tests.e2e.probes import remove_pod
from tests.support import old_release
from tests.support.kubelets import Kubelets, sim_machines
from tests.support.libvirt_hosts import define
from tests.support.provider import HOTNODE, Provider
from tests.support.sim import Sim
from tests.support.waiting import until

# They differ, so that only the system UUID can lead from one to the other.
VM, NODE = "tf-worker", "worker-1"
RESIZE = {"maxCpu": 2, "maxMemory": "2Gi", "auto": True, "shrinkAfter": "1h", "timeout": "10m"}
SITE, SPARE = {"pool": "site"}, {"pool": "spare"}
LARGE = "1200Mi"
"""More than the node has at first. Its ceiling has room for one such pod."""

# The CPU, the translation cache and the log's name are what the emulated lab needs.
DOMAIN = """
<domain type='qemu'>
  <name>{name}</name><vcpu>1</vcpu><memory unit='MiB'>1024</memory>
  <os><type arch='x86_64' machine='pc'>hvm</type></os>
  <features><pae/><acpi/><apic/><tcg><tb-cache unit='GiB'>2</tb-cache></tcg></features>
  <cpu mode='maximum'/>
  <devices>
    <disk type='volume'>
      <driver type='qcow2'/><source pool='{pool}' volume='root.qcow2'/><target dev='vda'/>
    </disk>
    <disk type='volume'>
      <driver type='raw'/><source pool='{pool}' volume='data.raw'/><target dev='vdb'/>
    </disk>
    <disk type='volume'>
      <source pool='{pool}' volume='cloudinit.iso'/><target dev='vdc'/><readonly/>
    </disk>
    <interface type='bridge'><source bridge='{bridge}'/><model type='virtio'/></interface>
    <serial type='pty'>
      <log file='/var/lib/libvirt/images/{name}.hotnode-0.console' append='on'/>
    </serial>
    <video><model type='vga'/></video>
    <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
  </devices>
</domain>
"""


def make_by_hand(lab):
    """As Terraform's libvirt provider would, with kubeadm's own join command in cloud-init."""
    host, kubeadm = lab.host, lab.cluster.plane.tools["kubeadm"]
    token = [kubeadm, "token", "create", "--kubeconfig", lab.cluster.kubeconfig]
    join = run([*token, "--print-join-command"]).strip()
    user_data = {"ssh_authorized_keys": [lab.public_key()], "runcmd": [join]}
    files = {
        "meta-data": yaml.safe_dump({"instance-id": VM, "local-hostname": NODE}),
        "user-data": "#cloud-config\n" + yaml.safe_dump(user_data),
    }
    iso = pycdlib.PyCdlib()
    iso.new(vol_ident="cidata", rock_ridge="1.09")
    for name, text in files.items():
        iso.add_fp(io.BytesIO(text.encode()), len(text), f"/{name[:4].upper()}.;1", rr_name=name)
    iso.write(str(host.pool_directory / "cloudinit.iso"))
    iso.close()
    base = host.add_image(lab.node_image, "base.qcow2")
    overlay = ["--format", "qcow2", "--backing-vol", base, "--backing-vol-format", "qcow2"]
    host.virsh("vol-create-as", POOL, "root.qcow2", "10G", *overlay)
    host.virsh("vol-create-as", POOL, "data.raw", "16M")
    define(host, DOMAIN.format(name=VM, pool=POOL, bridge=lab.lan.name))
    host.virsh("start", VM)


@pytest.fixture(scope="module")
def sim(lab):
    return Sim(lab.directory / "sim")


@pytest.fixture(scope="module")
def authority(lab):
    return Authority(lab.directory / "tls")


@pytest.fixture(scope="module", autouse=True)
def provider(lab, sim, authority):
    make_by_hand(lab)
    groups = {"site": {"backend": "kvm", "resize": RESIZE}}
    with lab.serving(groups, authority=authority, backends={"sim": sim.backend()}) as provider:
        eventually(lambda: NODE in lab.cluster.ready_nodes(), f"{NODE} to join")
        lab.cluster.label(NODE, "pool", SITE["pool"])
        lab.shell(NODE, "echo precious > /dev/vdb; sync")
        yield provider


def definition(lab, *options):
    return ElementTree.fromstring(lab.host.virsh("dumpxml", VM, *options))


def hardware(lab):
    """Its saved devices, but for the one that holds the headroom."""
    devices = definition(lab, "--inactive").find("devices")
    return [ElementTree.tostring(each).strip() for each in devices if each.tag != "memory"]


def identity(lab):
    """What changes if the guest boots again, its Node is made anew, or a volume comes or goes."""
    boot = lab.shell(NODE, "cat /proc/sys/kernel/random/boot_id")
    return {
        "boot": boot,
        "node": lab.cluster.node(NODE)["metadata"]["uid"],
        "domains": lab.host.domains(),
        "volumes": lab.host.volumes(),
    }


def marks(lab):
    """All that hotnode or the autoscaler could have put on the Node."""
    node = lab.cluster.node(NODE)
    taints = [taint["key"] for taint in node["spec"].get("taints", [])]
    keys = [*node["metadata"]["labels"], *node["metadata"]["annotations"], *taints]
    found = [key for key in keys if "hotnode" in key or "autoscaler" in key.lower()]
    return found + ["cordon"] * node["spec"].get("unschedulable", False)


def let_the_group_launch(lab):
    """The autoscaler sees only such a group, and release 0.1.0 knows no other kind."""
    site = lab.group(memory="1Gi", labels=SITE, resize=RESIZE)
    spare = lab.group(backend="sim", labels=SPARE, machine={})
    lab.provider.config["groups"] = {"site": site, "spare": spare}
    lab.provider.write_config()
    until(lambda: {"site", "spare"} <= lab.provider.client.refresh().groups().keys())


def run_pod(lab, name, **keys):
    if not lab.cluster.pod(name):
        lab.create_pod(name, **keys)
    lab.wait_for_pod(name)
    return eventually(lambda: lab.container(name)[2] == ["running"] and lab.container(name))


def test_the_guest_gets_the_hook_over_ssh(lab):
    assert lab.shell(NODE, "test -e /etc/hotnode/resize.sh || echo none") == "none"

    with subprocess.Popen([HOTNODE, "hook"], stdout=subprocess.PIPE) as hook:
        subprocess.run([*lab.ssh(NODE), "sudo", "sh"], stdin=hook.stdout, check=True)

    assert lab.shell(NODE, "systemctl is-active hotnode-resize") == "active"


def test_it_is_adopted_as_it_runs_but_cannot_grow_yet(lab, provider):
    before = identity(lab)
    assert "providerID" not in lab.cluster.node(NODE)["spec"]
    assert "i440fx" in definition(lab).find("os/type").get("machine")

    adopted = provider.cli("adopt", VM, "--group", "site", "--yes")

    print(adopted.stdout, adopted.stderr)
    assert f"take Node {NODE} for its own" in adopted.stdout
    assert "until you run this with --restart" in adopted.stderr
    machine = provider.machines()[VM]
    assert (machine["state"], machine["node"]) == ("running", NODE)
    assert machine["initial"] == {"cpu": 1, "memory": "1Gi"}
    assert "no room for hot-plug yet" in lab.resize(VM, 2, "2Gi", check=False).stderr
    assert identity(lab) == before


def test_one_restart_gives_it_room_and_keeps_the_rest(lab, provider):
    run_pod(lab, "evicted", spec={"terminationGracePeriodSeconds": 1})
    before, devices = identity(lab), hardware(lab)

    restarted = provider.cli("adopt", VM, "--group", "site", "--restart", "--yes")

    print(restarted.stdout, restarted.stderr)
    assert "with 1 CPU, 1Gi, and can grow to 2 CPU, 2Gi" in restarted.stdout
    after = identity(lab)
    assert after.pop("boot") != before.pop("boot")
    assert (after, hardware(lab)) == (before, devices)
    # A drain does not wait for long beyond the grace period for a slow kubelet to confirm.
    eventually(lambda: lab.cluster.pod("evicted") is None, "the evicted pod to go")
    assert lab.is_ready(NODE)
    assert marks(lab) == []
    console = lab.host.console(VM)
    assert console.count("reboot: Power down") == 1, "it should have shut down cleanly, and once"
    again = provider.cli("adopt", VM, "--group", "site", "--restart")
    assert "is already adopted" in again.stdout


def test_it_grows_for_a_stuck_pod(lab, provider):
    small = run_pod(lab, "small")
    before, resources = identity(lab), lab.resources(NODE)

    run_pod(lab, "large", cpu="1200m", memory=LARGE)

    cpus, memory = lab.growth(NODE, resources)
    assert cpus == 1
    assert resources["memory"] < 1200 * MiB < resources["memory"] + memory * MiB
    eventually(lambda: provider.machines()[VM]["resize"]["state"] == "done", "the resize to end")
    assert (identity(lab), lab.container("small")) == (before, small)
    print(provider.cli("describe", VM).stdout)


@contextmanager
def real_autoscaler(lab, authority):
    eager = {
        "scan-interval": "1s",
        "scale-down-delay-after-add": "0s",
        "scale-down-unneeded-time": "1s",
        "scale-down-unready-time": "1s",
        "unremovable-node-recheck-timeout": "1s",
        "node-delete-delay-after-taint": "0s",
    }
    with autoscaler.Autoscaler(
        [autoscaler.binary()],
        lab.directory,
        kubeconfig=lab.cluster.kubeconfig,
        provider_port=int(lab.provider.address.rpartition(":")[2]),
        identity=authority.client("autoscaler"),
        options=eager,
    ) as running:
        try:
            yield running
        finally:
            print(running.log.read_text()[-6000:])


def seconds_ready(lab):
    conditions = lab.cluster.node(NODE)["status"]["conditions"]
    (ready,) = (each for each in conditions if each["type"] == "Ready")
    since = datetime.fromisoformat(ready["lastTransitionTime"]).timestamp()
    return time.time() - since if ready["status"] == "True" else 0


@pytest.mark.skipif(
    not os.environ.get(autoscaler.VARIABLE),
    reason=f"needs {autoscaler.VARIABLE}, the path of a cluster-autoscaler binary",
)
def test_the_autoscaler_neither_copies_nor_removes_it(lab, sim, authority):
    def refused():
        return [event["involvedObject"]["name"] for event in cluster.events("NotTriggerScaleUp")]

    cluster, before = lab.cluster, identity(lab)
    let_the_group_launch(lab)
    eventually(lambda: seconds_ready(lab) > 60, "the Node to be old enough to be copied")
    with Kubelets(cluster, sim_machines(sim.directory)), real_autoscaler(lab, authority) as scaler:
        # It would fit a copy of the grown node, and does not fit the group's template.
        lab.create_pod("twin", memory=LARGE, spec={"nodeSelector": SITE})
        eventually(lambda: "twin" in refused(), "the autoscaler to find no group for the pod")
        assert scaler.metric("scaled_up_nodes_total") == 0

        for pod in ("twin", "large", "small"):
            remove_pod(lab, pod)
        # A node of the other group comes and goes while the adopted one is empty.
        lab.create_pod("elsewhere", spec={"nodeSelector": SPARE})
        lab.wait_for_pod("elsewhere")
        assert cluster.pod("elsewhere")["spec"]["nodeName"] in sim.machines()
        remove_pod(lab, "elsewhere")
        eventually(lambda: list(cluster.nodes()) == [NODE], "the other group's Node to go")
        loops = scaler.loops()
        eventually(lambda: scaler.loops() > loops + 3)

        assert [scaler.metric(f"scaled_{way}_nodes_total") for way in ("up", "down")] == [1, 1]
    assert (identity(lab), marks(lab)) == (before, [])


@pytest.mark.skipif(
    not os.environ.get(old_release.VARIABLE),
    reason=f"needs {old_release.VARIABLE}, a directory with the source of release 0.1.0",
)
def test_release_0_1_0_leaves_it_alone(lab, provider, authority):
    def everything():
        return identity(lab), lab.host.virsh("dumpxml", VM, "--inactive"), lab.container("small")

    run_pod(lab, "small")
    let_the_group_launch(lab)
    machine, before = provider.machines()[VM], everything()
    provider.kill()
    env = old_release.importing_from(os.environ[old_release.VARIABLE])
    config = deepcopy(provider.config)
    # It would reject this key, which came later.
    del config["backends"]["kvm"]["reserved"]["memoryPerMachine"]
    try:
        with Provider(provider.directory, config, authority=authority, env=env) as old:
            until(lambda: old.warns_of(f"{VM} on") and old.warns_of("it is left alone"))
            assert [host["error"] for host in old.status()["hosts"]] == ["", ""]
            assert VM not in old.machines()
            for name in (VM, machine["providerId"]):
                assert old.cli("delete", name, "--force", check=False).returncode == 1
            assert old.client.refresh().group_of(name=NODE) == ""
        assert everything() == before
    finally:
        provider.start()

    found = until(lambda: provider.machines("running").get(VM))
    assert [found[key] for key in ("node", "initial", "actual")] == [
        machine[key] for key in ("node", "initial", "actual")
    ]


def test_after_release_it_runs_on_with_its_disks_and_its_pod(lab, provider):
    small = run_pod(lab, "small")
    before, devices, resources = identity(lab), hardware(lab), lab.resources(NODE)

    assert provider.cli("release", VM).stdout == f"{VM} released\n"

    assert VM not in provider.restart().machines()
    for options in ([], ["--inactive"]):
        assert "urn:hotnode" not in lab.host.virsh("dumpxml", VM, *options)
    assert (identity(lab), hardware(lab), lab.resources(NODE)) == (before, devices, resources)
    assert (lab.container("small"), marks(lab)) == (small, [])
    assert lab.is_ready(NODE)
    assert lab.shell(NODE, "head -n 1 /dev/vdb") == "precious"
