"""`hotnode check --launch` on EC2."""

from fnmatch import fnmatchcase

from cloudprovider.preflight.trial_config import trial_cluster
from tests.support.ec2_iam import example_statements
from tests.support.trials import check_launch, phases


def test_a_trial_instance_is_resized_by_restart_and_terminated(ec2, cluster, kubelets, serve):
    resize = {"mode": "restart", "types": ["m5.2xlarge", "m5.xlarge", "m5.large"]}
    result = check_launch(serve({"burst": {"resize": resize}}, cluster))
    assert result.returncode == 0, result.stdout + result.stderr
    passed = "boot ok, join ok, grow ok, shrink ok, delete ok"
    assert phases(result.stdout, r"burst on \S+") == passed
    assert "to 4 CPU, 16Gi" in result.stdout
    assert ec2.aws.instances() == []


def test_the_policy_covers_the_cluster_and_its_trials_and_no_other():
    conditions = [each.get("Condition", {}) for each in example_statements()]
    patterns = [values for each in conditions for values in each.get("StringLike", {}).values()]
    assert len(patterns) == len(["launch", "manage", "resize"])
    for values in patterns:
        for name, allowed in (("lab", True), (trial_cluster("lab"), True), ("lab2", False)):
            assert any(fnmatchcase(name, value) for value in values) == allowed
