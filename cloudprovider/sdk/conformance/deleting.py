"""The rules of `delete`, and of the mark that keeps clusters apart."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from cloudprovider.sdk import MachineRef, MachineState, MisconfiguredError, RefusedError
from cloudprovider.sdk.conformance.lab import Lab, reference
from cloudprovider.sdk.conformance.verdicts import core_would


class DeletionRules:
    @core_would("destroy a machine that nobody named, or never finish a deletion")
    def test_delete_removes_only_the_named_machine_and_can_be_repeated(self, lab: Lab) -> None:
        with ThreadPoolExecutor() as threads:
            doomed, kept = threads.map(lab.running, [lab.launch(), lab.launch()])
        assert doomed.provider_id != kept.provider_id
        lab.remove(reference(doomed))
        lab.persist(partial(lab.backend.delete, reference(doomed)))
        assert lab.states(kept.name) == [MachineState.RUNNING]

    @core_would("leak a machine whose launch it gave up before `create` had answered")
    def test_delete_needs_only_a_name_even_after_a_restart(self, lab: Lab) -> None:
        machine = lab.running()
        lab.remove(MachineRef(machine.name, machine.host), lab.connect())
        with core_would("go on counting a machine that somebody else has removed"):
            lab.until(lambda: not lab.listed(machine.name), "the first backend to see it gone")

    @core_would("never finish with a launch that failed")
    def test_deleting_a_machine_that_never_existed_succeeds(self, lab: Lab) -> None:
        host = lab.persist(lab.backend.hosts)[0]
        lab.persist(partial(lab.backend.delete, MachineRef("never-made", host)))

    @core_would("destroy or relabel a new machine when it repeats a call about a deleted one")
    def test_a_late_call_spares_the_machine_that_has_the_old_ones_id(self, lab: Lab) -> None:
        """Many platforms give a new machine the lowest free number."""
        old, restarted = lab.running(), lab.connect()
        lab.remove(reference(old), restarted)
        new = lab.running(backend=lab.connect())
        for backend in lab.backend, restarted:
            late = partial(backend.save_record, old, {**old.record, "step": "late"})
            lab.attempt(late, Exception)
            for target in reference(old), MachineRef(old.name, old.host):
                lab.attempt(partial(backend.delete, target), RefusedError)
        lab.wait_for(new.name, "be spared", lab.connect(), state=new.state, record=new.record)
        # A listing that lags shows the late calls by the time that it shows this one.
        assert lab.save(new, {**new.record, "step": "later"}).state is MachineState.RUNNING

    @core_would("fill the host with what deleted machines leave, or destroy what others need")
    def test_a_deleted_machine_leaves_nothing_and_takes_nothing_else(self, lab: Lab) -> None:
        lab.need(lab.subject.resources, "resources hook")
        before, machine = lab.resources(), lab.running()
        assert lab.resources() > before, "the resources hook does not see the machine"
        lab.remove(reference(machine))
        lab.assert_resources_return_to(before)

    @core_would("count, change and delete another cluster's machines")
    def test_another_cluster_neither_sees_nor_touches_a_machine(self, lab: Lab) -> None:
        machine = lab.running()
        for cluster in lab.cluster[:-1], f"{lab.cluster}-2":
            stranger = lab.connect(cluster)
            assert not lab.listed(machine.name, stranger)
            stolen = {**machine.record, "step": "stolen"}
            lab.attempt(partial(stranger.save_record, machine, stolen))
            for target in reference(machine), MachineRef(machine.name, machine.host):
                lab.attempt(partial(stranger.delete, target), RefusedError)
        found = [(each.state, each.record) for each in lab.listed(machine.name)]
        assert found == [(MachineState.RUNNING, machine.record)]

    @core_would("take another cluster's machine for its own, and later delete it")
    def test_another_cluster_cannot_take_a_machine_over_by_using_its_name(self, lab: Lab) -> None:
        launch, stranger = lab.launch(), lab.stranger()
        machine = lab.running(launch)
        rival = replace(launch, provider_id=f"hotnode://{stranger.cluster}/{launch.name}")
        try:
            made = lab.persist(partial(stranger.create, rival))
        except (RefusedError, MisconfiguredError) as error:
            lab.assert_no_secret(str(error))
        else:
            assert made.provider_id != machine.provider_id
            lab.wait_for(made.name, "be listed for the other cluster", stranger)
            lab.remove(reference(made), stranger)
        found = [(each.state, each.provider_id) for each in lab.listed(machine.name)]
        assert found == [(MachineState.RUNNING, machine.provider_id)]
