"""A launch may fail only for what really happened to it."""

from collections import Counter

from tests.simulation.engine.scheduler import scheduler
from tests.simulation.site import JOIN_TIMEOUT

# The provider's longest patience with a silent host, and a listing that hangs.
_SILENCE_COUNTS_FOR = 90
_ATTEMPTS = 10
# How long a Node can exist unseen, behind a watch that lags and breaks.
_UNSEEN_FOR = 30


class Causes:
    def __init__(self, world):
        self._world = world
        self._last, self._count = {}, Counter()

    def note(self, cause, subject):
        self._last[cause, subject] = scheduler.now
        self._count[cause, subject] += 1

    def note_stray_secrets(self):
        """The provider may not know of these join tokens, which are left to expire."""
        for secret in self._world.store.all("secrets"):
            self.note("stray secret", secret["metadata"]["name"])

    def happened(self, cause, subject, since=0):
        return self._last.get((cause, subject), -1) >= since

    def explain(self, code, name, sound_at):
        """Whether a launch that had not failed at `sound_at` had reason to fail with this code."""
        site = self._world.site
        group = site.groups[name.rpartition("-")[0]]
        backend = group["backend"]
        silence = self.happened("silence", backend, max(sound_at - _SILENCE_COUNTS_FOR, 0))
        match code:
            case "Unreachable":
                return silence or self._count["TryAgainError", name] >= _ATTEMPTS
            case "NoCapacity":
                refused = self.happened("NoCapacityError", name) or self.happened("cordon", backend)
                few_addresses = group.get("machine", {}).get("static")
                return refused or silence or site.is_tight or few_addresses
            case "Misconfigured":
                changed = self.happened("new image", name.rpartition("-")[0])
                return changed or self.happened("MisconfiguredError", name)
            case "Lost":
                return self.happened("destroyed", name) or self.happened("unlisted", name)
            case "JoinTimeout":
                rules = self._world.rules
                return self._was_late(rules.made.get(name)) or name in rules.let_go
        return False

    def _was_late(self, vm):
        if vm is None or scheduler.now < vm.made_at + JOIN_TIMEOUT:
            return False
        never_seen = vm.joined_at is None or self.happened("restore", "etcd", vm.joined_at)
        return never_seen or vm.joined_at > vm.made_at + JOIN_TIMEOUT - _UNSEEN_FOR
