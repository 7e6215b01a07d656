"""What the provider was asked for, against which every status is checked.

A call that got no answer is in doubt: it may take effect, even after a later restart, until the
next checkpoint.
"""

from collections import Counter

_LEAVING = ("deleting", "draining")


class Ledger:
    def __init__(self):
        self.groups = {}
        """Every slot that was ever seen, and its group."""
        self.ran = {}
        """The host and provider ID of every machine that was seen running."""
        self._present = set()
        self._added, self._maybe_added = Counter(), Counter()
        self._named, self._maybe_named = set(), set()
        self._withdrawals, self._maybe_withdrawals = Counter(), Counter()
        self._sizes = {}

    def added(self, group, count, certain):
        (self._added if certain else self._maybe_added)[group] += count

    def named(self, names, certain):
        (self._named if certain else self._maybe_named).update(names)

    def withdrew(self, group, count, certain):
        (self._withdrawals if certain else self._maybe_withdrawals)[group] += count

    def resized(self, name, cpu, certain):
        self._sizes[name] = cpu if certain else None

    def observe(self, machines):
        for name, machine in machines.items():
            self.groups[name] = machine["group"]
            failure = machine.get("failure", {})
            assert failure.get("code") != "Lost", f"lost: {machine}"
            if machine["state"] == "running":
                place = machine["host"], machine["providerId"]
                assert self.ran.setdefault(name, place) == place, f"made twice: {machine}"
        seen = Counter(self.groups.values())
        assert seen >= self._added, f"launches were lost: {self._added - seen}"
        extra = seen - self._added - self._maybe_added
        assert not extra, f"launches that nobody asked for: {extra}"

        staying = {name for name, machine in machines.items() if machine["state"] not in _LEAVING}
        assert not staying & self._named, f"deletions were forgotten: {staying & self._named}"
        for name in (self._present | machines.keys()) - staying - self._named - self._maybe_named:
            self._account_for(name)
        self._present = staying
        self._withdrawals.clear()

    def _account_for(self, name):
        """Only a decrease removes a slot without naming it, and only one that never ran."""
        group = self.groups[name]
        allowances = [a for a in (self._withdrawals, self._maybe_withdrawals) if a[group]]
        assert allowances, f"{name} was removed, and nobody named it"
        assert name not in self.ran, f"{name} was running, and a decrease removed it"
        allowances[0][group] -= 1
        self._named.add(name)

    def close_period(self, machines):
        """With the provider at rest, every doubt has been decided."""
        for name, machine in machines.items():
            cpu, done = self._sizes.get(name), machine.get("resize", {}).get("state") != "failed"
            if cpu and done:
                assert machine["actual"]["cpu"] == cpu, f"a resize to {cpu} was lost: {machine}"
        self._added = Counter(self.groups.values())
        self._named |= self._maybe_named - machines.keys()
        for doubts in (self._maybe_added, self._maybe_named, self._maybe_withdrawals, self._sizes):
            doubts.clear()
