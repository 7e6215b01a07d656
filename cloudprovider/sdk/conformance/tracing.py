"""Looks inside a backend's call, through the interpreter's hooks for profilers and debuggers.

That is how the kit can stop a call midway, or hold it up, with no help from the backend's author.
"""

import gc
import inspect
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from types import CodeType, FrameType
from typing import Any, Generic, TypeVar

from cloudprovider.sdk.conformance.lab import Lab
from cloudprovider.sdk.conformance.subject import AnyBackend

T = TypeVar("T")

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# An exception just after one of these would leave a lock held, which a real kill does not.
_NO_STEP = {"__enter__", "__del__", "acquire", "flock", "lockf"}
_FREE_LOOKING = 0.25
"""Seconds to spend on a look after every step. From then on, only after a slow one."""
_SLOW_STEP = 0.001
_NOT_A_BACKENDS = {"cloudprovider", *sys.stdlib_module_names}


class Killed(BaseException):
    """Like a kill, it passes every `except Exception`."""


class Traced(AbstractContextManager["Traced"]):
    """A new backend, which is closed at the end of the `with` block."""

    def __init__(self, lab: Lab) -> None:
        self.backend = lab.subject.backend(lab.cluster)
        self.has_run: set[CodeType] = set()
        self._packages = own_packages(self.backend)
        # What two backends share stands in for the platform, whose calls are all or nothing.
        ours, theirs = (reachable(each, self._packages) for each in (self.backend, lab.backend))
        parts = [self.backend, *(ours[key] for key in ours.keys() - theirs.keys())]
        self._classes = {kind.__name__ for part in parts for kind in type(part).__mro__}

    def __exit__(self, *_: object) -> None:
        self.backend.close()

    def step_through(self, call: Callable[[], object], after_step: Callable[[], None]) -> bool:
        """A step is a call that the backend's own code makes. Returns whether it was `Killed`."""
        killed = False

        def on_event(frame: FrameType, event: str, function: Any) -> None:
            nonlocal killed
            if event == "c_return":
                caller, name = frame, function.__name__
            elif event == "return" and frame.f_back and not frame.f_code.co_flags & _RESUMABLE:
                caller, name = frame.f_back, frame.f_code.co_name
                self.has_run.add(frame.f_code)
            else:
                return
            if name not in _NO_STEP and self._is_own(caller):
                try:
                    after_step()
                except Killed:
                    killed = True
                    raise

        before = sys.getprofile()
        sys.setprofile(on_event)
        try:
            call()
        except (Killed, Exception):
            if not killed:
                raise
        finally:
            sys.setprofile(before)
        return killed

    @contextmanager
    def on_exceptions(self, handle: Callable[[BaseException], None]) -> Iterator[None]:
        """Calls `handle` as an exception reaches the backend's code, before any lock is let go.

        That goes for this thread, and for those that start meanwhile.
        """
        is_over = False

        def on_event(frame: FrameType, event: str, details: Any) -> Any:
            if is_over or not self._is_own(frame):
                return None
            frame.f_trace_lines = False
            if event == "exception":
                handle(details[1])
            return on_event

        before, before_in_threads = sys.gettrace(), threading.gettrace()
        threading.settrace(on_event)
        sys.settrace(on_event)
        try:
            yield
        finally:
            is_over = True
            sys.settrace(before)
            threading.settrace(before_in_threads)

    def _is_own(self, frame: FrameType) -> bool:
        if not self._is_in_package(frame):
            return False
        each: FrameType | None = frame
        while each and each.f_globals.get("__package__") != __package__:
            owner = each.f_code.co_qualname.rpartition(".")[0].rpartition(".")[2]
            if self._is_in_package(each) and owner.isidentifier() and owner not in self._classes:
                return False
            each = each.f_back
        return True

    def _is_in_package(self, frame: FrameType) -> bool:
        return _package(frame.f_globals.get("__name__", "")) in self._packages


class Watcher(Generic[T]):
    """Looks at the hosts between steps, as often as is affordable."""

    def __init__(self, lab: Lab, look: Callable[[], T]) -> None:
        self._look = look
        began = time.monotonic()
        self.first = lab.persist(look)
        self._quickest = time.monotonic() - began
        self._looks = 0
        self._resumed_at = time.monotonic()
        self._blocked: Future[T] | None = None

    def glance(self) -> list[T]:
        """Return what it sees, or nothing."""
        is_cheap = self._looks * self._quickest < _FREE_LOOKING
        has_waited = time.monotonic() - self._resumed_at > _SLOW_STEP
        seen = self._glance() if is_cheap or has_waited else []
        self._resumed_at = time.monotonic()
        return seen

    def _glance(self) -> list[T]:
        self._looks += 1
        # The call that waits for us may hold a lock that a look needs.
        if self._blocked and not wait([self._blocked], 2 * self._quickest + _SLOW_STEP).done:
            return []
        began, look = time.monotonic(), in_background(self._look)
        self._blocked = None if wait([look], 1 + 10 * self._quickest).done else look
        if self._blocked or look.exception():
            return []
        self._quickest = min(self._quickest, time.monotonic() - began)
        return [look.result()]


def in_background(call: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread cannot keep pytest from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def own_classes(backend: AnyBackend) -> list[type]:
    kinds = type(backend).__mro__
    return [each for each in kinds if _package(each.__module__) not in _NOT_A_BACKENDS]


def own_packages(backend: AnyBackend) -> set[str]:
    return {_package(each.__module__) for each in own_classes(backend)}


def reachable(root: object, packages: Collection[str] = ()) -> dict[int, Any]:
    """By identity, the containers and the objects of these packages that `root` leads to."""
    found, waiting = {}, [root]
    while waiting:
        each = waiting.pop()
        is_container = issubclass(type(each), dict | list | set | tuple)
        if id(each) not in found and (is_container or _package(type(each).__module__) in packages):
            found[id(each)] = each
            waiting += gc.get_referents(each)
    return found


def _package(module: str) -> str:
    return module.partition(".")[0]
