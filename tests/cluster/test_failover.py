import signal
import threading
import time

from cloudprovider.kube import Api
from cloudprovider.kube.lease import Lease
from tests.support.provider import Provider
from tests.support.waiting import until

LEASE = "/apis/coordination.k8s.io/v1/namespaces/hotnode/leases/hotnode-test"


def two_replicas(site):
    config = site.config()
    config["kubernetes"] = site.kubernetes | {"leaderElection": True}
    first, second = site.start(config), Provider(site.directory / "second", config)
    site.stack.push(second)
    second.start(wait=False)
    until(lambda: "waiting for the lease" in second.log())
    return first, second


def test_the_standby_finishes_a_frozen_holders_launches_and_the_holder_then_stops(site, cluster):
    first, second = two_replicas(site)
    site.sim.faults({"effect": "hang", "operation": "create", "when": "midway"})
    first.client.increase("workers", 3)
    until(lambda: len(site.sim.machines()) == 3)
    assert not second.is_serving()

    first.process.send_signal(signal.SIGSTOP)
    frozen = time.monotonic()
    site.sim.faults()
    until(second.is_serving)
    print(f"takeover after {time.monotonic() - frozen:.1f} s")
    assert (
        {m["name"] for m in second.wait_for(3)}
        == site.sim.machines().keys()
        == cluster.nodes().keys()
    )
    assert first.kill(signal.SIGCONT) == 1
    assert "lost the lease" in first.log()
    assert cluster.api.get(LEASE)["spec"]["leaseTransitions"] == 1


def test_a_clean_stop_hands_over_and_a_holder_that_is_displaced_stops(site, cluster):
    first, second = two_replicas(site)
    assert first.kill(signal.SIGTERM) == 0
    until(second.is_serving)
    cluster.api.patch(LEASE, {"spec": {"holderIdentity": "someone else"}})
    assert second.process.wait(60) == 1


def test_a_holder_keeps_its_lease_while_every_call_takes_seconds(cluster):
    calls, lost = [], threading.Event()

    class Slow(Api):
        def _send(self, method, path, **options):
            time.sleep(2.1)
            calls.append(method)
            return super()._send(method, path, **options)

    lease = Lease(Slow(cluster.kubeconfig), "test", "us", lost.set)
    assert lease.acquire(threading.Event())
    until(lambda: calls.count("PUT") == 5 or lost.is_set())
    lease.release()
    assert not lost.is_set()
