"""The journal in ConfigMaps, when others touch it."""

import base64
import gzip

from cloudprovider.journal import ConfigMapStore
from cloudprovider.kube import Api
from tests.support.provider import Provider, hotnode
from tests.support.waiting import until

HEAD = "/api/v1/namespaces/hotnode/configmaps/hotnode-test-journal-head"


def test_a_document_beyond_a_config_maps_size_is_stored_compressed(cluster):
    store = ConfigMapStore(Api(cluster.kubeconfig), "test")
    large = b'{"slots": [' + b",".join(b'"workers-%d"' % n for n in range(100_000)) + b"]}"
    for document in (large, b"{}"):
        store.write("head", document)
        assert store.read_all() == {"head": document}
    assert len(large) > 2**20


def test_a_pause_outlives_the_deletion_of_the_journal_and_a_restart(site, cluster):
    provider = site.start()
    provider.cli("pause")
    cluster.api.delete(HEAD)
    until(lambda: cluster.api.find(HEAD))
    assert provider.restart().status()["pauses"] == ["everything"]


def test_of_two_providers_with_no_election_the_older_stops_and_deletes_nothing(site, cluster):
    older = site.start()
    first_writer = until(lambda: cluster.api.find(HEAD))["metadata"]["annotations"]
    with Provider(site.directory / "second", site.config()) as newer:
        until(lambda: cluster.api.get(HEAD)["metadata"]["annotations"] != first_writer)
        site.sim.faults({"effect": "hang", "operation": "create", "when": "midway"})
        newer.client.increase("workers", 2)
        assert older.process.wait(90) == 1
        site.sim.faults()
        assert len(newer.wait_for(2)) == len(site.sim.machines()) == 2
    assert "has taken over" in older.log()
    assert "deleting" not in older.log()


def test_a_compressed_journal_that_is_cut_short_is_named(site, cluster):
    provider = site.start()
    until(lambda: cluster.api.find(HEAD))
    provider.kill()
    cut = base64.b64encode(gzip.compress(b"{}" * 1000)[:20]).decode()
    cluster.api.patch(HEAD, {"data": None, "binaryData": {"journal.json.gz": cut}})
    result = hotnode("serve", "--config", provider.config_file, timeout=90)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "'head'" in result.stderr
    assert "is damaged" in result.stderr
