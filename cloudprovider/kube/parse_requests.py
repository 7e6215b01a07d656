"""What a pod counts as. During an in-place resize, its spec, kubelet and the scheduler differ."""

from collections.abc import Callable
from functools import lru_cache

from cloudprovider.fleet.k8s.pods import PendingResize
from cloudprovider.fleet.k8s.resources import Amounts, largest, parse_amounts, pod_requests
from cloudprovider.kube.api import Json

_POD_LEVEL = ("cpu", "memory", "hugepages-")


def requests(spec: Json, status: Json, resize_condition: Json) -> Amounts:
    """The scheduler counts the larger of what is asked and held, unless that ask is Infeasible."""
    if resize_condition.get("reason") == "Infeasible":
        return _count(spec, status, lambda _, state: _held(state))
    return _count(spec, status, lambda asked, state: largest(asked, _held(state)))


def pending_resize(item: Json, condition: Json) -> PendingResize | None:
    """None also while kubelet's verdict is about an older spec."""
    generation = item["metadata"].get("generation", 0)
    if condition.get("status") != "True":
        return None
    if condition.get("observedGeneration", generation) < generation:
        return None
    spec, status, message = item["spec"], item["status"], condition.get("message", "")
    return PendingResize(
        wanted=_count(spec, status, lambda asked, _: asked),
        allocated=_count(spec, status, lambda _, state: _allocated(state) or _asked(state)),
        # Only the message tells a lack of room from, say, swap or a static CPU manager.
        refusal="" if "didn't have enough" in message else message,
    )


def _count(spec: Json, status: Json, choose: Callable[[Amounts, Json], Amounts]) -> Amounts:
    """`choose` gets the requests and the status of each part that reports its resources."""
    reported = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    states = {state["name"]: state for state in reported}

    def counted(part: Json, state: Json) -> Amounts:
        return choose(_asked(part), state) if "resources" in state else _asked(part)

    def running(container: Json) -> Amounts:
        return counted(container, states.get(container["name"], {}))

    whole = counted(spec, status) if _asked(spec) else {}
    amounts = pod_requests(
        map(running, spec["containers"]),
        (
            (running(each), True) if is_sidecar(each) else (_asked(each), False)
            for each in spec.get("initContainers", ())
        ),
        {name: whole.get(name, 0) for name in _asked(spec) if name.startswith(_POD_LEVEL)},
        parse_amounts(spec.get("overhead", {})),
    )
    return _shared(tuple(amounts.items()))


def is_sidecar(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


@lru_cache(maxsize=8192)
def _shared(amounts: tuple[tuple[str, int], ...]) -> Amounts:
    return dict(amounts)


def _asked(holder: Json) -> Amounts:
    return parse_amounts(holder.get("resources", {}).get("requests", {}))


def _allocated(state: Json) -> Amounts:
    return parse_amounts(state.get("allocatedResources", {}))


def _held(state: Json) -> Amounts:
    return largest(_asked(state), _allocated(state))
