from tests.support.balloons import RESERVED, inflation
from tests.support.waiting import until


def test_a_balloon_resize_never_stops_the_instance(ec2, serve, cluster, kubelets):
    group = {"cpu": 1, "memory": "4Gi", "resize": {"mode": "balloon"}, "kubelet": RESERVED}
    provider = serve({"burst": group | {"machine": ec2.machine(instanceType="m5.xlarge")}}, cluster)
    (machine,) = provider.add("burst")
    node = machine["node"]
    until(lambda: provider.machines()[machine["name"]]["ready"])
    assert inflation(cluster, node) == (3, 12)

    provider.cli("resize", node, "--cpu", 3, "--memory", "8Gi")
    assert inflation(cluster, node) == (1, 8)
    assert "ceiling" in provider.cli("resize", node, "--cpu", 5, check=False).stderr
    provider.cli("resize", node, "--cpu", 1, "--memory", "4Gi")
    assert inflation(cluster, node) == (3, 12)
    assert not ec2.requests("StopInstances") + ec2.requests("ModifyInstanceAttribute")
