"""etcd: objects by kind, and the changes that watches read. No stored object is ever mutated."""

import bisect
import itertools
from collections import defaultdict
from typing import NamedTuple

# Stands for all that the rest of a real cluster writes between a backup and its restore.
_OTHER_WRITES = 1_000_000


class Change(NamedTuple):
    revision: int
    kind: str
    old: dict | None
    new: dict | None


def key_of(item):
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


def with_metadata(item, **metadata):
    return {**item, "metadata": {**item["metadata"], **metadata}}


def merged(item, patch):
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(item) if isinstance(item, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


class Store:
    def __init__(self):
        self.revision, self.compacted = 1, 0
        self.changes = []
        self.watchers = defaultdict(list)
        """By kind, the Events to set at its next change."""
        self._objects = defaultdict(dict)
        self._uids = itertools.count(1)

    def get(self, kind, name, namespace=""):
        return self._objects[kind].get((namespace, name))

    def all(self, kind):
        return list(self._objects[kind].values())

    def add(self, kind, item):
        return self.put(kind, with_metadata(item, uid=f"uid-{next(self._uids)}"))

    def put(self, kind, item):
        old = self._objects[kind].get(key_of(item))
        if item == old:
            return old
        new = with_metadata(item, resourceVersion=str(self.revision + 1))
        self._objects[kind][key_of(item)] = new
        self._record(kind, old, new)
        return new

    def patch(self, kind, item, patch):
        """Does nothing if the object has gone."""
        if current := self._objects[kind].get(key_of(item)):
            self.put(kind, merged(current, patch))

    def remove(self, kind, item):
        if old := self._objects[kind].pop(key_of(item), None):
            self._record(kind, old, None)

    def since(self, revision):
        return self.changes[bisect.bisect(self.changes, revision, key=lambda c: c.revision) :]

    def compact(self):
        self.compacted, self.changes = self.revision, []

    def back_up(self):
        backup = self.revision, {kind: dict(items) for kind, items in self._objects.items()}
        self.revision += _OTHER_WRITES
        self.compact()
        return backup

    def restore(self, backup, *, bump_revision):
        """Without etcdutl's --bump-revision, clients are left with versions from the future."""
        revision, objects = backup
        self._objects = defaultdict(dict, objects)
        self.revision = self.revision + _OTHER_WRITES if bump_revision else revision
        self.compact()

    def wake_watchers(self, *kinds):
        for kind in kinds or list(self.watchers):
            for watcher in self.watchers.pop(kind, ()):
                watcher.set()

    def _record(self, kind, old, new):
        self.revision += 1
        self.changes.append(Change(self.revision, kind, old, new))
        self.wake_watchers(kind)
