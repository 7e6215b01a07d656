"""The types that a machine could restart as."""

from collections.abc import Sequence
from functools import partial

from cloudprovider.fleet import modes
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.slots import Slot
from cloudprovider.resize import admission
from cloudprovider.runtime.context import Context
from cloudprovider.sdk import BackendError, MachineType, RestartResize


def types_for(context: Context, slot: Slot) -> Sequence[MachineType] | None:
    """Asks the backend. Returns None for a machine that is resized live."""
    policy = admission.policy_for(context.fleet, slot, context.node_of(slot))
    if not modes.named(policy.mode).changes_type:
        return None
    assert slot.machine
    backend = context.backends[slot.backend]
    if not isinstance(backend, RestartResize):
        raise RefusalError(f"{slot.name} is on backend {slot.backend}, which cannot retype it")
    try:
        ask = partial(backend.types_for, slot.machine, policy.types)
        return context.call_once(slot.backend, "types", ask)
    except BackendError as error:
        raise RefusalError(str(error)) from error
