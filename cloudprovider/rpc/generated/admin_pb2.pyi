from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Size(_message.Message):
    __slots__ = ("cpu", "memory")
    CPU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    cpu: int
    memory: str
    def __init__(self, cpu: _Optional[int] = ..., memory: _Optional[str] = ...) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("api_version", "cluster", "groups", "machines", "hosts", "failures", "warnings", "pauses", "kubernetes")
    API_VERSION_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    MACHINES_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    PAUSES_FIELD_NUMBER: _ClassVar[int]
    KUBERNETES_FIELD_NUMBER: _ClassVar[int]
    api_version: str
    cluster: str
    groups: _containers.RepeatedCompositeFieldContainer[Group]
    machines: _containers.RepeatedCompositeFieldContainer[Machine]
    hosts: _containers.RepeatedCompositeFieldContainer[Host]
    failures: _containers.RepeatedCompositeFieldContainer[PastFailure]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    pauses: _containers.RepeatedScalarFieldContainer[str]
    kubernetes: bool
    def __init__(self, api_version: _Optional[str] = ..., cluster: _Optional[str] = ..., groups: _Optional[_Iterable[_Union[Group, _Mapping]]] = ..., machines: _Optional[_Iterable[_Union[Machine, _Mapping]]] = ..., hosts: _Optional[_Iterable[_Union[Host, _Mapping]]] = ..., failures: _Optional[_Iterable[_Union[PastFailure, _Mapping]]] = ..., warnings: _Optional[_Iterable[str]] = ..., pauses: _Optional[_Iterable[str]] = ..., kubernetes: _Optional[bool] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("name", "backend", "min_size", "max_size", "size", "resized", "machine_size", "template", "error", "adopted", "standby", "standby_wanted")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    MIN_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_SIZE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    RESIZED_FIELD_NUMBER: _ClassVar[int]
    MACHINE_SIZE_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    ADOPTED_FIELD_NUMBER: _ClassVar[int]
    STANDBY_FIELD_NUMBER: _ClassVar[int]
    STANDBY_WANTED_FIELD_NUMBER: _ClassVar[int]
    name: str
    backend: str
    min_size: int
    max_size: int
    size: int
    resized: int
    machine_size: Size
    template: str
    error: str
    adopted: int
    standby: int
    standby_wanted: int
    def __init__(self, name: _Optional[str] = ..., backend: _Optional[str] = ..., min_size: _Optional[int] = ..., max_size: _Optional[int] = ..., size: _Optional[int] = ..., resized: _Optional[int] = ..., machine_size: _Optional[_Union[Size, _Mapping]] = ..., template: _Optional[str] = ..., error: _Optional[str] = ..., adopted: _Optional[int] = ..., standby: _Optional[int] = ..., standby_wanted: _Optional[int] = ...) -> None: ...

class Machine(_message.Message):
    __slots__ = ("name", "provider_id", "group", "node_group", "backend", "host", "node", "state", "initial", "wanted", "actual", "type", "outdated", "resize", "failure", "last_error", "ready", "addresses", "adopted", "created", "largest", "upkeep", "unhealthy", "replaces", "taking_over", "standby")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_ID_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    NODE_GROUP_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    INITIAL_FIELD_NUMBER: _ClassVar[int]
    WANTED_FIELD_NUMBER: _ClassVar[int]
    ACTUAL_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    OUTDATED_FIELD_NUMBER: _ClassVar[int]
    RESIZE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    ADOPTED_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    LARGEST_FIELD_NUMBER: _ClassVar[int]
    UPKEEP_FIELD_NUMBER: _ClassVar[int]
    UNHEALTHY_FIELD_NUMBER: _ClassVar[int]
    REPLACES_FIELD_NUMBER: _ClassVar[int]
    TAKING_OVER_FIELD_NUMBER: _ClassVar[int]
    STANDBY_FIELD_NUMBER: _ClassVar[int]
    name: str
    provider_id: str
    group: str
    node_group: str
    backend: str
    host: str
    node: str
    state: str
    initial: Size
    wanted: Size
    actual: Size
    type: str
    outdated: bool
    resize: Resize
    failure: Failure
    last_error: str
    ready: bool
    addresses: _containers.RepeatedScalarFieldContainer[str]
    adopted: bool
    created: str
    largest: Size
    upkeep: Upkeep
    unhealthy: str
    replaces: str
    taking_over: bool
    standby: str
    def __init__(self, name: _Optional[str] = ..., provider_id: _Optional[str] = ..., group: _Optional[str] = ..., node_group: _Optional[str] = ..., backend: _Optional[str] = ..., host: _Optional[str] = ..., node: _Optional[str] = ..., state: _Optional[str] = ..., initial: _Optional[_Union[Size, _Mapping]] = ..., wanted: _Optional[_Union[Size, _Mapping]] = ..., actual: _Optional[_Union[Size, _Mapping]] = ..., type: _Optional[str] = ..., outdated: _Optional[bool] = ..., resize: _Optional[_Union[Resize, _Mapping]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., last_error: _Optional[str] = ..., ready: _Optional[bool] = ..., addresses: _Optional[_Iterable[str]] = ..., adopted: _Optional[bool] = ..., created: _Optional[str] = ..., largest: _Optional[_Union[Size, _Mapping]] = ..., upkeep: _Optional[_Union[Upkeep, _Mapping]] = ..., unhealthy: _Optional[str] = ..., replaces: _Optional[str] = ..., taking_over: _Optional[bool] = ..., standby: _Optional[str] = ...) -> None: ...

class Upkeep(_message.Message):
    __slots__ = ("reason", "stage", "waiting_for", "stuck", "successor", "source", "target")
    REASON_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    STUCK_FIELD_NUMBER: _ClassVar[int]
    SUCCESSOR_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    reason: str
    stage: str
    waiting_for: str
    stuck: bool
    successor: str
    source: str
    target: str
    def __init__(self, reason: _Optional[str] = ..., stage: _Optional[str] = ..., waiting_for: _Optional[str] = ..., stuck: _Optional[bool] = ..., successor: _Optional[str] = ..., source: _Optional[str] = ..., target: _Optional[str] = ...) -> None: ...

class Resize(_message.Message):
    __slots__ = ("id", "state", "step", "error")
    ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    id: int
    state: str
    step: str
    error: str
    def __init__(self, id: _Optional[int] = ..., state: _Optional[str] = ..., step: _Optional[str] = ..., error: _Optional[str] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("code", "message", "console")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CONSOLE_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    console: str
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ..., console: _Optional[str] = ...) -> None: ...

class PastFailure(_message.Message):
    __slots__ = ("machine", "group", "deleted_at", "failure")
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    DELETED_AT_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    machine: str
    group: str
    deleted_at: str
    failure: Failure
    def __init__(self, machine: _Optional[str] = ..., group: _Optional[str] = ..., deleted_at: _Optional[str] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class Host(_message.Message):
    __slots__ = ("backend", "name", "answering", "error", "free", "machines", "cordoned", "free_disk", "zone", "draining")
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ANSWERING_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    FREE_FIELD_NUMBER: _ClassVar[int]
    MACHINES_FIELD_NUMBER: _ClassVar[int]
    CORDONED_FIELD_NUMBER: _ClassVar[int]
    FREE_DISK_FIELD_NUMBER: _ClassVar[int]
    ZONE_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    backend: str
    name: str
    answering: bool
    error: str
    free: Size
    machines: int
    cordoned: bool
    free_disk: str
    zone: str
    draining: bool
    def __init__(self, backend: _Optional[str] = ..., name: _Optional[str] = ..., answering: _Optional[bool] = ..., error: _Optional[str] = ..., free: _Optional[_Union[Size, _Mapping]] = ..., machines: _Optional[int] = ..., cordoned: _Optional[bool] = ..., free_disk: _Optional[str] = ..., zone: _Optional[str] = ..., draining: _Optional[bool] = ...) -> None: ...

class AddRequest(_message.Message):
    __slots__ = ("group", "count", "replaces")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    REPLACES_FIELD_NUMBER: _ClassVar[int]
    group: str
    count: int
    replaces: str
    def __init__(self, group: _Optional[str] = ..., count: _Optional[int] = ..., replaces: _Optional[str] = ...) -> None: ...

class AddResponse(_message.Message):
    __slots__ = ("machines",)
    MACHINES_FIELD_NUMBER: _ClassVar[int]
    machines: _containers.RepeatedCompositeFieldContainer[Machine]
    def __init__(self, machines: _Optional[_Iterable[_Union[Machine, _Mapping]]] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("machines", "force", "drain_timeout_seconds")
    MACHINES_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    DRAIN_TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    machines: _containers.RepeatedScalarFieldContainer[str]
    force: bool
    drain_timeout_seconds: float
    def __init__(self, machines: _Optional[_Iterable[str]] = ..., force: _Optional[bool] = ..., drain_timeout_seconds: _Optional[float] = ...) -> None: ...

class DeleteResponse(_message.Message):
    __slots__ = ("machines",)
    MACHINES_FIELD_NUMBER: _ClassVar[int]
    machines: _containers.RepeatedCompositeFieldContainer[Machine]
    def __init__(self, machines: _Optional[_Iterable[_Union[Machine, _Mapping]]] = ...) -> None: ...

class ReplaceRequest(_message.Message):
    __slots__ = ("machine", "force", "drain_timeout_seconds")
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    DRAIN_TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    machine: str
    force: bool
    drain_timeout_seconds: float
    def __init__(self, machine: _Optional[str] = ..., force: _Optional[bool] = ..., drain_timeout_seconds: _Optional[float] = ...) -> None: ...

class ReplaceResponse(_message.Message):
    __slots__ = ("machine",)
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    machine: Machine
    def __init__(self, machine: _Optional[_Union[Machine, _Mapping]] = ...) -> None: ...

class ResizeRequest(_message.Message):
    __slots__ = ("machine", "cpu", "memory", "force")
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    CPU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    machine: str
    cpu: int
    memory: str
    force: bool
    def __init__(self, machine: _Optional[str] = ..., cpu: _Optional[int] = ..., memory: _Optional[str] = ..., force: _Optional[bool] = ...) -> None: ...

class ResizeResponse(_message.Message):
    __slots__ = ("machine", "warnings")
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    machine: Machine
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, machine: _Optional[_Union[Machine, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class TemplateRequest(_message.Message):
    __slots__ = ("group",)
    GROUP_FIELD_NUMBER: _ClassVar[int]
    group: str
    def __init__(self, group: _Optional[str] = ...) -> None: ...

class TemplateResponse(_message.Message):
    __slots__ = ("node_json", "recorded")
    NODE_JSON_FIELD_NUMBER: _ClassVar[int]
    RECORDED_FIELD_NUMBER: _ClassVar[int]
    node_json: str
    recorded: bool
    def __init__(self, node_json: _Optional[str] = ..., recorded: _Optional[bool] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ("namespace", "pod")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    POD_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    pod: str
    def __init__(self, namespace: _Optional[str] = ..., pod: _Optional[str] = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ("lines",)
    LINES_FIELD_NUMBER: _ClassVar[int]
    lines: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, lines: _Optional[_Iterable[str]] = ...) -> None: ...

class PauseRequest(_message.Message):
    __slots__ = ("group", "deletions")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    DELETIONS_FIELD_NUMBER: _ClassVar[int]
    group: str
    deletions: bool
    def __init__(self, group: _Optional[str] = ..., deletions: _Optional[bool] = ...) -> None: ...

class PauseResponse(_message.Message):
    __slots__ = ("pauses",)
    PAUSES_FIELD_NUMBER: _ClassVar[int]
    pauses: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, pauses: _Optional[_Iterable[str]] = ...) -> None: ...

class CordonHostRequest(_message.Message):
    __slots__ = ("host", "cordoned")
    HOST_FIELD_NUMBER: _ClassVar[int]
    CORDONED_FIELD_NUMBER: _ClassVar[int]
    host: str
    cordoned: bool
    def __init__(self, host: _Optional[str] = ..., cordoned: _Optional[bool] = ...) -> None: ...

class CordonHostResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DrainHostRequest(_message.Message):
    __slots__ = ("host",)
    HOST_FIELD_NUMBER: _ClassVar[int]
    host: str
    def __init__(self, host: _Optional[str] = ...) -> None: ...

class DrainHostResponse(_message.Message):
    __slots__ = ("backend", "host")
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    backend: str
    host: str
    def __init__(self, backend: _Optional[str] = ..., host: _Optional[str] = ...) -> None: ...

class ForgetHostRequest(_message.Message):
    __slots__ = ("host", "dry_run")
    HOST_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    host: str
    dry_run: bool
    def __init__(self, host: _Optional[str] = ..., dry_run: _Optional[bool] = ...) -> None: ...

class ForgetHostResponse(_message.Message):
    __slots__ = ("machines",)
    MACHINES_FIELD_NUMBER: _ClassVar[int]
    machines: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, machines: _Optional[_Iterable[str]] = ...) -> None: ...

class AdoptRequest(_message.Message):
    __slots__ = ("vm", "group", "node", "host", "restart", "force", "timeout_seconds", "dry_run", "provider_id")
    VM_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    RESTART_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_ID_FIELD_NUMBER: _ClassVar[int]
    vm: str
    group: str
    node: str
    host: str
    restart: bool
    force: bool
    timeout_seconds: float
    dry_run: bool
    provider_id: str
    def __init__(self, vm: _Optional[str] = ..., group: _Optional[str] = ..., node: _Optional[str] = ..., host: _Optional[str] = ..., restart: _Optional[bool] = ..., force: _Optional[bool] = ..., timeout_seconds: _Optional[float] = ..., dry_run: _Optional[bool] = ..., provider_id: _Optional[str] = ...) -> None: ...

class AdoptResponse(_message.Message):
    __slots__ = ("machine", "changes", "warnings")
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    machine: Machine
    changes: _containers.RepeatedScalarFieldContainer[str]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, machine: _Optional[_Union[Machine, _Mapping]] = ..., changes: _Optional[_Iterable[str]] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class ReleaseRequest(_message.Message):
    __slots__ = ("machine",)
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    machine: str
    def __init__(self, machine: _Optional[str] = ...) -> None: ...

class ReleaseResponse(_message.Message):
    __slots__ = ("machine",)
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    machine: Machine
    def __init__(self, machine: _Optional[_Union[Machine, _Mapping]] = ...) -> None: ...

class DescribeRequest(_message.Message):
    __slots__ = ("machine",)
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    machine: str
    def __init__(self, machine: _Optional[str] = ...) -> None: ...

class DescribeResponse(_message.Message):
    __slots__ = ("machine", "problems", "history")
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    machine: Machine
    problems: _containers.RepeatedScalarFieldContainer[str]
    history: _containers.RepeatedCompositeFieldContainer[HistoryEntry]
    def __init__(self, machine: _Optional[_Union[Machine, _Mapping]] = ..., problems: _Optional[_Iterable[str]] = ..., history: _Optional[_Iterable[_Union[HistoryEntry, _Mapping]]] = ...) -> None: ...

class HistoryEntry(_message.Message):
    __slots__ = ("at", "text")
    AT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    at: str
    text: str
    def __init__(self, at: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...
