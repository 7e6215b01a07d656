"""One real machine from launch to deletion."""

from cloudprovider.sdk import GiB, MiB
from tests.e2e.lab import IMAGE, eventually
from tests.support.libvirt_hosts import contents

SITE = """\
#cloud-config
runcmd:
  - test -e /var/lib/kubelet/config.yaml || echo ${hotnode.name} before the join > /run/site
"""


def test_a_machine_joins_grows_under_its_pods_and_leaves_nothing_behind(lab):
    workers = lab.group(
        labels={"pool": "workers"},
        kubelet={"maxPods": 30, "systemReserved": {"cpu": "100m", "memory": "128Mi"}},
        resize={"maxCpu": 4, "maxMemory": "4Gi", "timeout": "10m"},
        resources={"hugepages-2Mi": "64Mi"},
    )
    (site := lab.directory / "site.yaml").write_text(SITE)
    workers["bootstrap"] |= {"cloudConfig": site, "sshKeys": [lab.public_key()]}
    with lab.serving({"workers": workers}) as provider:
        client, cluster = provider.client, lab.cluster
        lab.offline("check")
        promised = client.template_resources("workers").allocatable

        lab.create_pod("first", cpu="600m", spec={"nodeSelector": {"pool": "workers"}})
        name = lab.add_node("workers")
        lab.wait_for_pod("first")
        first = lab.container("first")
        assert client.running("workers") == [cluster.node(name)["spec"]["providerID"]]
        assert lab.shell(name, "cat /run/site") == f"{name} before the join"

        # The estimate was cautious, and the record is exact.
        real = lab.resources(name)
        assert all(real[resource] >= amount for resource, amount in promised.items())
        eventually(lambda: provider.status()["groups"][0]["template"] == "recorded")
        recorded = client.refresh().template_resources("workers").allocatable
        assert recorded == {resource: real[resource] for resource in promised}
        assert recorded["hugepages-2Mi"] == 64 * MiB
        template = client.template("workers")

        lab.create_pod("second", cpu="1", memory="2Gi")
        lab.wait_until_unschedulable("second")
        lab.resize(name, cpu=2, memory="3Gi")
        grown = lab.resources(name)
        assert (grown["cpu"] - real["cpu"], grown["memory"] - real["memory"]) == (1000, GiB)
        lab.wait_for_pod("second")
        assert lab.container("first") == first
        assert client.refresh().template("workers") == template
        assert client.group_of(name=name) == "workers.resized"

        provider.cli("delete", name)
        eventually(lambda: not cluster.nodes(), "the Node to go")
        eventually(lambda: not cluster.tokens(), "the token to go")
        assert contents(lab.host) == {IMAGE}
        assert not provider.machines()
