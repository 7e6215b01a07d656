"""Which stuck pods the planner understands well enough to act on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.selectors import PodSelector
from cloudprovider.fleet.k8s.volumes import Volume, Volumes


class Screen:
    def __init__(self, volumes: Volumes, repellers: Iterable[Pod]) -> None:
        self._volumes = volumes
        # Each selector is filed under the labels of which a pod must have one, or else under None.
        self._repelling: dict[tuple[str, str] | None, dict[PodSelector, str]] = defaultdict(dict)
        for pod in repellers:
            for selector in pod.repels if pod.node else ():
                narrow = next((each for each in selector.term if each.operator == "In"), None)
                for label in [(narrow.key, value) for value in narrow.values] if narrow else [None]:
                    filed, name = self._repelling[label], str(pod)
                    filed[selector] = min(name, filed.get(selector, name))

    def examine(self, pod: Pod) -> tuple[list[str], dict[str, Volume]]:
        """Return the reasons to leave a pod alone, and its volumes by the name of their claim."""
        doubts, volumes = list(self._doubts(pod)), {}
        for name in pod.needs.all_claims:
            found = self._volume(pod, name)
            if isinstance(found, Volume):
                volumes[name] = found
            else:
                doubts.append(f"its claim {name} {found}")
        return doubts, volumes

    def _doubts(self, pod: Pod) -> Iterator[str]:
        yield from (f"it has {rule}" for rule in pod.needs.unmodelled)
        if pod.expendable:
            yield f"its priority of {pod.priority} makes it expendable"
        if pod.resize and pod.resize.refusal:
            yield f"room is not what its resize lacks: {pod.resize.refusal}"
        if not pod.node and (repeller := min(self._repellers(pod), default=None)):
            yield f"the anti-affinity of {repeller} may repel it"

    def _repellers(self, pod: Pod) -> Iterator[str]:
        for label in (None, *pod.needs.labels.items()):
            for selector, name in self._repelling.get(label, {}).items():
                if selector.selects(pod.namespace, pod.needs.labels):
                    yield name

    def _volume(self, pod: Pod, name: str) -> Volume | str:
        """The volume behind a claim, or what is wrong with the claim."""
        claim = self._volumes.claim(f"{pod.namespace}/{name}")
        if claim is None:
            return "is unknown"
        if claim.terminating:
            return "is being deleted"
        if name in pod.needs.ephemeral_claims and claim.owner != pod.uid:
            return "was not made for it"
        if not claim.volume:
            return "is not bound"
        if claim.single_pod:
            return "is ReadWriteOncePod, and may be in use"
        return self._volumes.volume(claim.volume) or "is bound to an unknown volume"
