"""The rules of `LiveHosts`, static addresses, `Ping`, `Pricing`, `Console` and `ImageStore`."""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pytest

from cloudprovider.sdk import (
    BackendError,
    Console,
    ImageStore,
    LiveHosts,
    MachineRef,
    Ping,
    Pricing,
    RefusedError,
)
from cloudprovider.sdk.conformance.lab import Lab, reference
from cloudprovider.sdk.conformance.subject import AnyBackend
from cloudprovider.sdk.conformance.verdicts import core_would


class OptionalRules:
    @core_would("not follow a change to `hosts`, or hang on one while a host is down")
    def test_a_host_is_added_and_removed_without_a_restart(self, lab: Lab) -> None:
        backend = lab.backend
        if not isinstance(backend, LiveHosts):
            pytest.skip("the backend has no LiveHosts")
        more, settings = lab.need(lab.subject.more_hosts, "more_hosts"), lab.backend.settings
        before, machine, launch = set(lab.backend.hosts()), lab.running(), lab.launch()
        bystander = lab.stranger()
        with ExitStack() as outage:
            for host in before if lab.subject.silence else ():
                outage.enter_context(lab.need(lab.subject.silence, "silence hook")(host))
            backend.set_hosts(more)
        assert set(lab.backend.hosts()) > before
        with core_would("give one backend the hosts of another in the same process"):
            assert set(bystander.hosts()) == before
        placements = lab.persist(partial(lab.backend.describe, lab.subject.group)).placements
        added = [each for each in placements if each.host not in before]
        assert added, "nothing is placed on the new host"
        try:
            assert lab.running(replace(launch, placement=added[0])).host == added[0].host
        finally:
            lab.remove(MachineRef(launch.name, added[0].host))
        backend.set_hosts(settings)
        assert set(lab.backend.hosts()) == before
        assert [each.provider_id for each in lab.listed(machine.name)] == [machine.provider_id]

    @core_would("give two machines the same address")
    def test_static_addresses_stay_with_a_machine_and_show_to_other_clusters(
        self, lab: Lab
    ) -> None:
        ranges = lab.persist(partial(lab.backend.describe, lab.subject.group)).address_ranges
        lab.need(ranges or None, "group with static addresses")
        launch, stranger = lab.launch(), lab.stranger()
        given, machine = set(launch.addresses), lab.running(launch)
        assert given <= set(machine.addresses)
        found = lab.save(machine, {**machine.record, "step": "later"})
        assert given <= set(found.addresses)

        def foreign(backend: AnyBackend) -> set[str]:
            return given & set(lab.listing(machine.host, backend).foreign_addresses)

        lab.until(lambda: foreign(stranger) == given, "another cluster to see its addresses")
        assert not foreign(lab.backend)
        lab.remove(reference(machine))
        lab.until(lambda: not foreign(stranger), "its addresses to be free")

    @core_would("wait for minutes on a dead host, or call a live one silent")
    def test_a_ping_fails_only_for_a_silent_host(self, lab: Lab) -> None:
        if not isinstance(lab.backend, Ping):
            pytest.skip("the backend has no Ping")
        host = lab.backend.hosts()[0]
        lab.persist(partial(lab.backend.ping, host))
        with lab.need(lab.subject.silence, "silence hook")(host):
            lab.fails(BackendError, partial(lab.backend.ping, host))

    @core_would("give the autoscaler a price by which it cannot choose a group")
    def test_a_price_is_finite_and_not_negative(self, lab: Lab) -> None:
        if not isinstance(lab.backend, Pricing):
            pytest.skip("the backend has no Pricing")
        price = lab.persist(partial(lab.backend.hourly_price, lab.subject.group))
        assert price is None or 0 <= price < math.inf

    @core_would("fail to show why a machine never joined")
    def test_the_console_is_text_even_before_any_output(self, lab: Lab) -> None:
        if not isinstance(lab.backend, Console):
            pytest.skip("the backend has no Console")
        assert isinstance(lab.persist(partial(lab.backend.console_tail, lab.running())), str)

    @core_would("replace an image under the machines that run on it, or upload it every time")
    def test_an_image_is_uploaded_once_and_never_replaced(self, lab: Lab) -> None:
        if not isinstance(lab.backend, ImageStore):
            pytest.skip("the backend has no ImageStore")
        image, other = lab.need(lab.subject.images, "images")
        push = partial(lab.backend.push_image, lab.backend.hosts()[0], lab.cluster + image.suffix)
        sent: list[int] = []
        assert push(image, sent.append)
        assert sum(sent) == image.stat().st_size
        lab.fails(RefusedError, partial(push, other, sent.append))
        assert not push(image, sent.append)
