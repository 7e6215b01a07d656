"""Restarting real guests, in whatever state they are."""

from dataclasses import replace

import pytest

from cloudprovider.sdk import MachineState, MiB, RefusedError, Size
from tests.support.libvirt_hosts import GROWS, group, launch, listed
from tests.support.tiny_guest import report

GROWN = Size(2, 512 * MiB)


def test_a_guest_that_answers_shuts_down_by_itself_and_comes_back_at_its_size(host, connect):
    # It would not be forced off before the test's own time is up.
    backend = connect(host.uri, timeout="1h")
    made = backend.create(launch(group(boots=True, resize=GROWS)))
    first = report(host, made.name)
    backend.resize(made, GROWN)
    backend.reboot(listed(backend, made.name))
    again = report(host, made.name, lambda now: now.boot != first.boot and now.memory > 400 * MiB)
    assert (again.cpus, again.hostname) == (2, made.name)
    assert listed(backend, made.name).boot_id != made.boot_id


def test_a_guest_in_any_other_state_boots_afresh(host, connect):
    # Its firmware takes no notice of the power button, like a guest that has hung.
    backend = connect(host.uri, timeout="2s")
    made = backend.create(launch(group(resize=GROWS)))
    backend.resize(made, GROWN)
    harms = {
        "hung": lambda: None,
        "paused": lambda: host.virsh("suspend", made.name),
        "shut off": lambda: host.virsh("destroy", made.name),
        "saved": lambda: host.virsh("managedsave", made.name),
        "crashed": lambda: host.signal_qemu(made.name, "KILL"),
        "with a frozen QEMU": lambda: host.signal_qemu(made.name, "STOP"),
    }
    for state, harm in harms.items():
        before = host.virsh("domid", made.name)
        harm()
        backend.reboot(made)
        assert host.virsh("domid", made.name) != before, state
        assert host.virsh("domstate", "--reason", made.name).strip() == "running (booted)", state
        assert listed(backend, made.name).size == GROWN, state


def test_what_would_vanish_or_is_another_machine_is_left_running(host, backend):
    made = backend.create(launch())
    before = host.virsh("domid", made.name)
    with pytest.raises(RefusedError, match="not hotnode://lab/other"):
        backend.reboot(replace(made, provider_id="hotnode://lab/other"))
    host.virsh("undefine", made.name)
    with pytest.raises(RefusedError, match="transient"):
        backend.reboot(made)
    assert listed(backend, made.name).state is MachineState.RUNNING
    assert host.virsh("domid", made.name) == before
