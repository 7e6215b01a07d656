"""`hotnode init` beside a real API server."""

from cloudprovider import config
from tests.support.provider import hotnode_in_process


def test_it_takes_kubectls_cluster_and_turns_on_what_most_users_want(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    result = hotnode_in_process("init", "sim", "-c", file := tmp_path / "hotnode.yaml")
    assert "Found Kubernetes v1." in result.stderr
    workers = config.load(file).groups["workers"].settings
    assert (workers.bootstrap.type, workers.bootstrap.api_server) == ("kubeadm", cluster.endpoint)
    assert (workers.grows, workers.repair.restart_first, workers.rollout.auto) == (True, True, True)
    assert "Set bootstrap.apiServer to one that machines reach" in result.stderr
    check = hotnode_in_process("check", "-c", file)
    assert check.returncode == 0, check.stdout
