"""A local copy of one collection, kept by listing and watching."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import structlog
import tenacity

from cloudprovider import clock
from cloudprovider.kube.api import Api, Json, KubeError

T = TypeVar("T")
log = structlog.get_logger()

# The server ends a watch after so long, which proves that it is alive.
_WATCH_SECONDS, _CATCH_UP_SECONDS = 30, 2


class Informer(Generic[T]):
    """Holds only what `parse` keeps of each object, in the groups that `index` names."""

    def __init__(
        self,
        api: Api,
        path: str,
        parse: Callable[[Json], T | None],
        index: Callable[[T], Iterable[str]] = lambda _: (),
        **query: str,
    ) -> None:
        self._api, self._path, self._query = api, path, query
        self._parse, self._index = parse, index
        self._lock = threading.Lock()
        self._objects: dict[str, T] = {}
        self._groups: dict[str, dict[str, T]] = defaultdict(dict)
        self.on_change: Callable[[T | None], None] = lambda _: None
        """Gets an object as it was and as it is, or None when any may have changed."""
        self.longest_pause = 5.0
        """Between attempts to list."""
        self._started = self._stopped = False
        self._version = ""
        self.current_since: float | None = None
        """When the copy was last made whole. None while it may be out of date."""
        self.failure: BaseException | None = None
        """Why it is not, unless it is still being read for the first time."""

    @property
    def is_current(self) -> bool:
        return self.current_since is not None

    def start(self) -> None:
        """Does nothing the second time."""
        if not self._started:
            self._started = True
            threading.Thread(target=self._run, name=f"watch {self._path}", daemon=True).start()

    def stop(self) -> None:
        """Takes effect when the present watch ends."""
        self._stopped = True

    def all(self) -> list[T]:
        with self._lock:
            return list(self._objects.values())

    def get(self, key: str) -> T | None:
        """Look an object up by `name`, or by `namespace/name`."""
        return self._objects.get(key)

    def grouped(self, value: str) -> list[T]:
        with self._lock:
            group = self._groups.get(value)
            return list(group.values()) if group else []

    def groups(self) -> dict[str, list[T]]:
        """All of them, as they are at one instant."""
        with self._lock:
            return {name: list(group.values()) for name, group in self._groups.items()}

    def _run(self) -> None:
        wait = tenacity.wait_random_exponential(multiplier=0.2, min=0.1, max=self.longest_pause)
        while not self._stopped:
            try:
                if not self._version:
                    tenacity.Retrying(wait=wait, before_sleep=self._log_first)(self._list)
                elif not self.is_current:
                    self._catch_up()
                else:
                    self._watch(_WATCH_SECONDS)
            except Exception as error:
                self._note_break(error)

    def _note_break(self, error: Exception) -> None:
        """A watch that lost its connection can be resumed. After a refusal, only a list is sure."""
        status = error.status if isinstance(error, KubeError) else None
        if status != 0:
            self._version = ""
        if status == 410:
            self.current_since = None
            return
        if self.is_current:
            log.warning("a watch broke", path=self._path, error=str(error))
        self.current_since, self.failure = None, error
        time.sleep(1)

    def _catch_up(self) -> None:
        """A watch says nothing when it has sent all that was missed, so make one that ends."""
        self._api.require_version(self._path, self._version)
        self._watch(_CATCH_UP_SECONDS)
        self._become_current()

    def _become_current(self) -> None:
        self.current_since, self.failure = clock.now(), None
        self.on_change(None)

    def _log_first(self, attempt: tenacity.RetryCallState) -> None:
        assert attempt.outcome
        self.current_since, self.failure = None, attempt.outcome.exception()
        if attempt.attempt_number == 1:
            log.warning("cannot list", path=self._path, error=str(self.failure))

    def _list(self) -> None:
        if self._stopped:
            return
        objects: dict[str, T | None] = {}
        version = ""
        for page in self._api.pages(self._path, **self._query):
            objects |= {_key(item): self._read(item) for item in page["items"] or ()}
            version = page["metadata"]["resourceVersion"]
        with self._lock:
            for key in self._objects.keys() - objects.keys():
                self._store(key, None)
            for key, value in objects.items():
                self._store(key, value)
        self._version = version
        self._become_current()

    def _watch(self, seconds: int) -> None:
        for event in self._api.watch(self._path, self._version, seconds, **self._query):
            item = event["object"]
            self._version = item["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                value = None if event["type"] == "DELETED" else self._read(item)
                with self._lock:
                    old = self._store(_key(item), value)
                for each in filter(None, (old, value)) if old != value else ():
                    self.on_change(each)

    def _read(self, item: Json) -> T | None:
        """One odd object, which anyone may create, must not cost us sight of all the others."""
        try:
            return self._parse(item)
        except Exception as error:
            log.warning("skipping an object", path=self._path, name=_key(item), error=repr(error))
            return None

    def _store(self, key: str, value: T | None) -> T | None:
        """Returns what was there."""
        old = self._objects.get(key)
        for name in self._index(old) if old is not None else ():
            del self._groups[name][key]
            if not self._groups[name]:
                del self._groups[name]
        if value is None:
            self._objects.pop(key, None)
        else:
            self._objects[key] = value
            for name in self._index(value):
                self._groups[name][key] = value
        return old


def _key(item: Json) -> str:
    metadata = item["metadata"]
    return "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
