"""`hotnode adopt` on EC2, with a real API server and under the example IAM policy."""

from tests.support.cluster import NODES
from tests.support.ec2_groups import after_listings
from tests.support.ec2_iam import example_statements
from tests.support.provider import hotnode_in_process
from tests.support.waiting import until

PETS = {"maxSize": 0, "resize": {"mode": "restart", "types": ["m5.large", "m5.xlarge"]}}
TYPE = "node.kubernetes.io/instance-type"
OWN = {"Name": "web-1", "team": "shop"}


def test_an_instance_is_adopted_resized_kept_and_released(ec2, cluster, kubelets, serve):
    ec2.aws.policy = example_statements()
    identity = ec2.by_hand(OWN, subnet=1, UserData="#!/bin/sh\nkubeadm join")
    provider = serve({"pets": PETS}, cluster, name="lab")
    provider.run_command = hotnode_in_process
    until(lambda: cluster.node(identity), "its Node")

    def refusal(*arguments):
        result = provider.cli(*arguments, check=False)
        assert result.returncode != 0
        return " ".join(result.stderr.split())

    adopt = "adopt", "web-1", "--group", "pets", "--yes"
    assert "--tags Key=hotnode:adoptable,Value=lab" in refusal(*adopt)
    ec2.client.create_tags(
        Resources=[identity], Tags=[{"Key": "hotnode:adoptable", "Value": "lab"}]
    )
    assert f"take Node {identity}" in provider.cli(*adopt).stdout

    provider.restart()
    provider.wait_for(1)
    provider.cli("resize", identity, "--cpu", 4)
    assert cluster.node(identity)["status"]["capacity"]["cpu"] == "4"
    # As the owner's kubelet may, at each start.
    cluster.api.patch(f"{NODES}/{identity}", {"metadata": {"labels": {TYPE: "m5.large"}}})
    until(lambda: cluster.node(identity)["metadata"]["labels"][TYPE] == "m5.xlarge", "its type")
    assert "never deleted" in refusal("delete", identity)

    provider.cli("release", identity)
    after_listings(ec2)
    assert provider.machines() == {}
    left = ec2.instance(identity)
    assert (left.state, left.type) == ("running", "m5.xlarge")
    assert left.tags == OWN | {"hotnode:adoptable": "lab"}
    assert not cluster.node(identity)["spec"].get("unschedulable")
    assert not ec2.requests("TerminateInstances")
