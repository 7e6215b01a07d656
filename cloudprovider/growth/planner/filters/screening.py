"""Which stuck pods the planner understands well enough to act on."""

from collections.abc import Iterator

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.selectors import NamespaceLabels
from cloudprovider.fleet.k8s.volumes import Volume, Volumes


class Screen:
    def __init__(self, volumes: Volumes, namespaces: NamespaceLabels | None) -> None:
        self._volumes, self._namespaces = volumes, namespaces

    def examine(self, pod: Pod) -> tuple[list[str], dict[str, Volume]]:
        """Return the reasons to leave a pod alone, and its bound volumes by their claim's name."""
        doubts, volumes = list(self._doubts(pod)), {}
        for name in () if pod.node else pod.claims:
            found = self._volume(pod, name)
            if isinstance(found, Volume):
                volumes[name] = found
            elif found:
                doubts.append(f"its claim {name} {found}")
        return doubts, volumes

    def _doubts(self, pod: Pod) -> Iterator[str]:
        for rule in pod.needs.unmodelled:
            yield f"it has {rule}"
        if pod.expendable:
            yield f"its priority of {pod.priority} makes it expendable"
        if pod.resize and pod.resize.refusal:
            yield f"room is not what its resize lacks: {pod.resize.refusal}"
        terms = () if pod.node or self._namespaces else pod.needs.affinity + pod.repels
        if terms and any(term.pods.namespace_term for term in terms):
            yield f"it has a namespaceSelector, and {_cannot_watch('namespaces')}"

    def _volume(self, pod: Pod, name: str) -> Volume | str | None:
        """The volume behind a claim, or what is wrong with the claim. None if it binds late."""
        claim = self._volumes.claim(f"{pod.namespace}/{name}")
        if claim is None:
            return "is unknown"
        if claim.terminating:
            return "is being deleted"
        if name in pod.needs.ephemeral_claims and claim.owner != pod.uid:
            return "was not made for it"
        if claim.volume:
            return self._volumes.volume(claim.volume) or "is bound to an unknown volume"
        if self._volumes.unreadable and not pod.waits_for_volume:
            return f"is not bound, and {_cannot_watch(*self._volumes.unreadable)}"
        return None if self._volumes.late_class(claim) else "is not bound"


def _cannot_watch(*resources: str) -> str:
    return f"hotnode cannot list and watch {', '.join(resources)}"
