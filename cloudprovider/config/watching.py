"""Notices that the config file, or a file that it names, has changed."""

from collections.abc import Callable
from pathlib import Path

from cloudprovider.config.document import ConfigError, read_file
from cloudprovider.config.loading import BackendChoice, Config, load
from cloudprovider.runtime.loops import Controller
from cloudprovider.sdk import LiveHosts

_LIVE_KEYS = {"groups", "prices", "deletion_limit", "growth", "admin", "backends"}


class Watcher(Controller):
    """Reads the files each time, which also follows a mounted ConfigMap's swapped links."""

    pause = 0.3

    def __init__(
        self,
        file: Path,
        config: Config,
        accept: Callable[[Config], None],
        reject: Callable[[str], None],
    ) -> None:
        self._file, self._config = file, config
        self._accept, self._reject = accept, reject
        self._seen: object = None
        self._settled = False

    def reconcile(self) -> float | None:
        """Act on a change once it has held still: an editor may have written half of the file."""
        contents = [_content(file) for file in (self._file, *self._config.files)]
        if contents != self._seen:
            self._seen, self._settled = contents, False
            return self.pause
        if not self._settled:
            self._reload()
        return None

    def _reload(self) -> None:
        try:
            config = load(self._file)
        except ConfigError as error:
            # Not settled: the cure may be a new file, which we are not watching yet.
            return self._reject(str(error))
        self._settled = True
        if key := _needs_restart(self._config, config):
            return self._reject(f"{self._file}: a change of {key} needs a restart")
        self._config = config
        return self._accept(config)


def _content(file: Path) -> bytes | None:
    try:
        return read_file(file)
    except ConfigError:
        return None


def _needs_restart(old: Config, new: Config) -> str | None:
    for name, field in type(old.root).model_fields.items():
        if name not in _LIVE_KEYS and getattr(old.root, name) != getattr(new.root, name):
            return field.alias
    for name in sorted(old.backends.keys() | new.backends.keys()):
        was, now = old.backends.get(name), new.backends.get(name)
        if not (was and now and _lasting(was) == _lasting(now)):
            return f"backends.{name}"
    return None


def _lasting(backend: BackendChoice) -> object:
    live = {"hosts"} if issubclass(backend.implementation, LiveHosts) else set()
    return backend.basics.type, {key: value for key, value in backend.settings if key not in live}
