"""From a file to validated backends and groups."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import create_model

from cloudprovider.bootstrap import validate_template
from cloudprovider.config.document import ConfigError, Document, read_file
from cloudprovider.config.schema import BackendBasics, Root
from cloudprovider.config.validation import keys_at, nearest, validate
from cloudprovider.fleet.settings.groups import Group, GroupSettings
from cloudprovider.sdk import (
    Adoption,
    Backend,
    GroupSpec,
    Settings,
    Size,
    Sleep,
)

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

    @cached_property
    def files(self) -> list[Path]:
        """The other files that were read with it."""
        bootstraps = (group.settings.bootstrap for group in self.groups.values())
        user_data = [each.user_data for each in bootstraps if each and each.user_data]
        machines = (getattr(group.spec.machine, "files", ()) for group in self.groups.values())
        return user_data + [file for files in machines for file in files if isinstance(file, Path)]


def load(file: Path) -> Config:
    return parse(read_file(file), str(file), file.absolute().parent)


def default_config() -> Config:
    return parse(_DEFAULT, "the built-in config", Path())


def parse(content: bytes, name: str, directory: Path) -> Config:
    return _Loader(Document(content, name), directory).config()


class _Loader:
    def __init__(self, document: Document, directory: Path) -> None:
        self._document, self._directory = document, directory
        # Keys that start with x- are a place for YAML anchors.
        data = {key: value for key, value in document.data.items() if not key.startswith("x-")}
        self._root = validate(Root, data, document, (), directory)
        self._backends = {
            name: self._backend(name, keys) for name, keys in self._root.backends.items()
        }

    def config(self) -> Config:
        groups = {name: self._group(name, settings) for name, settings in self._root.groups.items()}
        return Config(self._root, self._backends, groups)

    def _backend(self, name: str, keys: dict[str, Any]) -> BackendChoice:
        path, core_keys = ("backends", name), keys_at(BackendBasics)
        ours = {key: value for key, value in keys.items() if key in core_keys}
        theirs = {key: value for key, value in keys.items() if key not in core_keys}
        basics = validate(BackendBasics, ours, self._document, path, self._directory)
        installed = entry_points(group=_ENTRY_POINTS)
        if basics.type not in installed.names:
            hint = nearest(basics.type, sorted(installed.names))
            self._document.fail((*path, "type"), f"no backend {basics.type!r} is installed{hint}")
        try:
            implementation = installed[basics.type].load()
            model = implementation.settings_model
        except Exception as error:
            self._document.fail((*path, "type"), f"backend {basics.type} does not load: {error}")
        settings = validate(model, theirs, self._document, path, self._directory, core_keys)
        return BackendChoice(implementation, basics, settings)

    def _group(self, name: str, settings: GroupSettings) -> Group:
        path, fail = ("groups", name), self._document.fail
        if settings.backend not in self._backends:
            hint = nearest(settings.backend, self._backends)
            fail((*path, "backend"), f"there is no backend {settings.backend!r}{hint}")
        implementation = self._backends[settings.backend].implementation
        launches, model = _launches(settings, implementation), implementation.machine_model
        if not launches:
            model = _with_nothing_required(model)
        machine = (
            validate(model, settings.machine, self._document, (*path, "machine"), self._directory)
            if launches or settings.machine
            else model.model_construct()
        )
        if settings.numa.cells > 1 and not implementation.has_numa:
            fail((*path, "numa", "cells"), f"backend {settings.backend} cannot set NUMA cells")
        if settings.most_standby and not issubclass(implementation, Sleep):
            key = "standby" if settings.standby.count else "schedules"
            fail((*path, key), f"backend {settings.backend} cannot put machines to sleep")
        spec = _spec(name, settings, machine, implementation)
        try:
            if launches:
                implementation.validate_group(spec)
        except ValueError as error:
            fail(path, str(error))
        if (resize := spec.resize) and not issubclass(implementation, settings.mode.protocol):
            fail((*path, "resize", "mode"), f"backend {settings.backend} cannot do {resize.mode}")
        group = Group(name, settings, spec, self._user_data(name, settings), launches)
        if settings.most_standby and not group.registers_with_taints:
            fail(
                (*path, "bootstrap", "userData"),
                "pods could land on a standby node as it joins: pass ${hotnode.taints} or "
                "${hotnode.kubeletArgs} to kubelet in this file",
            )
        if self._root.kubernetes is None and (feature := group.kubernetes_feature):
            fail((*path, *feature), "this needs a Kubernetes connection: add the kubernetes key")
        return group

    def _user_data(self, name: str, settings: GroupSettings) -> str | None:
        if not (settings.bootstrap and settings.bootstrap.user_data):
            return None
        file, path = settings.bootstrap.user_data, ("groups", name, "bootstrap", "userData")
        try:
            text = read_file(file).decode("utf-8-sig").replace("\r\n", "\n")
            validate_template(text)
        except ConfigError as error:
            self._document.fail(path, str(error))
        except UnicodeDecodeError:
            self._document.fail(path, f"{file} is not UTF-8 text")
        except ValueError as error:
            self._document.fail(path, f"{file}: {error}")
        return text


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
