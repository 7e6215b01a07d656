"""From a file to validated backends and groups."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from pydantic import create_model

from cloudprovider.config import user_files
from cloudprovider.config.document import ConfigError, Document, read_file
from cloudprovider.config.schema import BackendBasics, Root
from cloudprovider.config.validation import Validator, keys_at, nearest
from cloudprovider.fleet.settings import rules
from cloudprovider.fleet.settings.groups import Group, GroupSettings
from cloudprovider.sdk import (
    Adoption,
    Backend,
    Finding,
    GroupSpec,
    Settings,
    Size,
    Sleep,
)

T = TypeVar("T")

_ENTRY_POINTS = "hotnode.backends"
_DEFAULT = b"""
apiVersion: hotnode/v1
cluster: demo
backends:
  sim: {type: sim, hosts: [{name: sim, cpu: 64, memory: 256Gi}]}
groups:
  workers:
    backend: sim
    maxSize: 10
    cpu: 2
    memory: 4Gi
    resize: {maxCpu: 8, maxMemory: 16Gi}
"""


@dataclass(frozen=True)
class BackendChoice:
    implementation: type[Backend[Any, Any]]
    basics: BackendBasics
    settings: Settings


@dataclass(frozen=True)
class Config:
    root: Root
    backends: Mapping[str, BackendChoice]
    groups: Mapping[str, Group]
    doubts: tuple[Finding, ...] = field(default=(), compare=False)
    """Likely mistakes that do not keep it from being served."""

    @cached_property
    def files(self) -> list[Path]:
        """The other files that were read with it."""
        bootstraps = (group.settings.bootstrap for group in self.groups.values())
        user_data = [each.file for each in bootstraps if each and each.file]
        machines = (getattr(group.spec.machine, "files", ()) for group in self.groups.values())
        return user_data + [file for files in machines for file in files if isinstance(file, Path)]


def load(file: Path) -> Config:
    return parse(read_file(file), str(file), file.absolute().parent)


def default_config() -> Config:
    return parse(_DEFAULT, "the built-in config", Path())


def parse(content: bytes, name: str, directory: Path) -> Config:
    return _Loader(Document(content, name), directory).config()


class _Loader:
    """Goes on past a mistake to all that does not depend on it, so that one run names them all."""

    def __init__(self, document: Document, directory: Path) -> None:
        self._document, self._validator = document, Validator(document, directory)
        self._directory = directory
        # Keys that start with x- are a place for YAML anchors.
        self._data = {k: value for k, value in document.data.items() if not k.startswith("x-")}
        self._implementations: dict[str, type[Backend[Any, Any]]] = {}

    def config(self) -> Config:
        self._validator.sections[""].add(Root)
        self._validator.sections["backends.NAME"].add(BackendBasics)
        self._each("backends", self._find_implementation)
        root, _ = self._validator.with_rules(Root, self._data, ())
        backends = self._each("backends", self._backend)
        groups = self._each("groups", self._group)
        if self._document.has_mistakes:
            raise self._document.error()
        return Config(root, backends, groups, tuple(self._document.doubts))

    def _each(self, section: str, read: Callable[[str, dict[str, Any]], T]) -> dict[str, T]:
        """What is not keys and values is left for `Root` to complain of."""
        entries, found = self._data.get(section), dict[str, T]()
        for name, keys in entries.items() if isinstance(entries, dict) else ():
            with suppress(ConfigError):
                found |= {name: read(name, keys)} if isinstance(keys, dict) else {}
        return found

    def _find_implementation(self, name: str, keys: dict[str, Any]) -> None:
        path, installed = ("backends", name, "type"), entry_points(group=_ENTRY_POINTS)
        if not isinstance(kind := keys.get("type"), str):
            return
        if kind not in installed.names:
            hint = nearest(kind, sorted(installed.names))
            self._document.fail(path, f"no backend {kind!r} is installed{hint}")
        try:
            implementation = installed[kind].load()
            self._validator.sections["backends.NAME"].add(implementation.settings_model)
            self._validator.sections["groups.NAME.machine"].add(implementation.machine_model)
        except Exception as error:
            self._document.fail(path, f"backend {kind} does not load: {error}")
        self._implementations[name] = implementation

    def _backend(self, name: str, keys: dict[str, Any]) -> BackendChoice:
        path, core_keys, validate = (
            ("backends", name),
            keys_at(BackendBasics),
            self._validator.validate,
        )
        ours = {key: value for key, value in keys.items() if key in core_keys}
        theirs = {key: value for key, value in keys.items() if key not in core_keys}
        basics = None
        with suppress(ConfigError):
            basics = validate(BackendBasics, ours, path)
        if implementation := self._implementations.get(name):
            settings = validate(implementation.settings_model, theirs, path, core_keys)
            if basics:
                return BackendChoice(implementation, basics, settings)
        raise self._document.error()

    def _group(self, name: str, keys: dict[str, Any]) -> Group:
        path, implementation = ("groups", name), self._implementation_for(name, keys)
        settings, is_sound = self._validator.with_rules(GroupSettings, keys, path)
        file = user_files.read(self._document, self._directory, path, keys.get("bootstrap"))
        if implementation is None:
            raise self._document.error()
        unmet = _unmet(settings, implementation, has_kubernetes="kubernetes" in self._data)
        for mistakes in unmet:
            for key, problem in rules.as_far_as_sound(mistakes, is_whole=is_sound):
                self._document.note((*path, *key), problem)
        launches = is_sound and _launches(settings, implementation)
        machine = self._machine(name, keys, implementation, launches=launches)
        if not is_sound:
            raise self._document.error()
        spec = _spec(name, settings, machine, implementation)
        group = Group(name, settings, spec, launches=launches)
        if file:
            group = replace(group, user_data_template=file.text, passes_taints=file.passes_taints)
        for doubted, problem, fix in user_files.doubts(group):
            self._document.doubt((*path, doubted), problem, fix)
        for key, problem in _mismatches(group, implementation):
            self._document.note((*path, *key), problem)
        return group

    def _implementation_for(
        self, group: str, keys: dict[str, Any]
    ) -> type[Backend[Any, Any]] | None:
        backend, backends = keys.get("backend"), self._data.get("backends")
        if not (isinstance(backend, str) and isinstance(backends, dict)):
            return None
        if backend not in backends:
            problem = f"there is no backend {backend!r}{nearest(backend, backends)}"
            self._document.note(("groups", group, "backend"), problem)
        return self._implementations.get(backend)

    def _machine(
        self, group: str, keys: dict[str, Any], backend: type[Backend[Any, Any]], *, launches: bool
    ) -> Settings:
        model = backend.machine_model if launches else _with_nothing_required(backend.machine_model)
        if isinstance(machine := keys.get("machine", {}), dict) and (launches or machine):
            return self._validator.validate(model, machine, ("groups", group, "machine"))
        return model.model_construct()


def _unmet(
    settings: GroupSettings, backend: type[Backend[Any, Any]], *, has_kubernetes: bool
) -> list[rules.Mistakes]:
    """What a group's keys ask that its backend, or the rest of the config, cannot give."""

    def cells() -> rules.Mistakes:
        if settings.numa.cells > 1 and not backend.has_numa:
            yield ("numa", "cells"), f"backend {settings.backend} cannot set NUMA cells"

    def sleep() -> rules.Mistakes:
        if settings.most_standby and not issubclass(backend, Sleep):
            key = "standby" if settings.standby.count else "schedules"
            yield (key,), f"backend {settings.backend} cannot put machines to sleep"

    def kubernetes() -> rules.Mistakes:
        if not has_kubernetes and (feature := settings.kubernetes_feature):
            yield feature, "this needs a Kubernetes connection: add the kubernetes key"

    return [cells(), sleep(), kubernetes()]


def _mismatches(group: Group, backend: type[Backend[Any, Any]]) -> rules.Mistakes:
    """What shows only in a whole group."""
    settings, cannot = group.settings, f"backend {group.settings.backend} cannot"
    if group.launches and not any(map(list, _unmet(settings, backend, has_kubernetes=True))):
        try:
            backend.validate_group(group.spec)
        except ValueError as error:
            yield (), str(error)
            return
    if (resize := group.spec.resize) and not issubclass(backend, settings.mode.protocol):
        yield ("resize", "mode"), f"{cannot} do {resize.mode}"
    if settings.most_standby and not group.registers_with_taints:
        fix = "pass ${hotnode.taints} or ${hotnode.kubeletArgs} to kubelet in this file"
        yield ("bootstrap", "userData"), f"pods could land on a standby node as it joins: {fix}"


def _launches(settings: GroupSettings, backend: type[Backend[Any, Any]]) -> bool:
    """A group that can have no new machine need not say how to make one."""
    if settings.max_size or not issubclass(backend, Adoption):
        return True
    required = {
        key.alias for key in backend.machine_model.model_fields.values() if key.is_required()
    }
    return bool(settings.cpu or settings.machine) and required <= settings.machine.keys()


@cache
def _with_nothing_required(model: type[Settings]) -> type[Settings]:
    optional: dict[str, Any] = {
        name: (key.rebuild_annotation(), None)
        for name, key in model.model_fields.items()
        if key.is_required()
    }
    return create_model(model.__name__, __base__=model, **optional)


def _spec(
    name: str, settings: GroupSettings, machine: Settings, backend: type[Backend[Any, Any]]
) -> GroupSpec[Any]:
    size = Size(settings.cpu, settings.memory) if settings.cpu and settings.memory else None
    resize = None
    if settings.resize:
        size, resize = settings.mode.asked_of(backend, size, settings.resize.spec)
    return GroupSpec(
        name=name,
        machine=machine,
        size=size,
        disk=settings.disk,
        resize=resize,
        numa_cells=settings.numa.cells,
        hosts=settings.hosts,
        standby=settings.standby.mode if settings.most_standby else None,
    )
