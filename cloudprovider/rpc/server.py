"""One port for the autoscaler's service, the admin service, health checking and reflection."""

import socket
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar, cast

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from cloudprovider.rpc.admin import AdminService
from cloudprovider.rpc.errors import ForbiddenError, status_for
from cloudprovider.rpc.externalgrpc import CloudProviderService
from cloudprovider.runtime.store import caller_deadline

_THREADS = 16
# Of their own, so that neither slow operators nor idle streams can starve the autoscaler's reads.
_WRITE_THREADS, _ADMIN_THREADS, _REFLECTION_THREADS = 16, 8, 8
_WRITES = ("NodeGroupIncreaseSize", "NodeGroupDecreaseTargetSize", "NodeGroupDeleteNodes")
# The rest of the caller's time is for the answer to reach it.
_SHARE_OF_DEADLINE, _LONGEST_DEADLINE = 0.9, 60
_GRACE = 3
# Four calls in five, and its answer does not depend on the request. As a stream, which is the same
# on the wire, it is answered without the two thread switches that reading the request would cost.
_NEVER_READ = "NodeGroupGetOptions"
_OPTIONS = (
    # By default a second provider would bind the same port, and take a share of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", 4 * 1024 * 1024),
)

T = TypeVar("T")
_Calls = dict[tuple[str, str], int]
_Handler = Callable[[bytes, grpc.ServicerContext], bytes]


class ListenError(Exception):
    pass


class Server:
    def __init__(
        self,
        address: str,
        credentials: grpc.ServerCredentials | None,
        provider: CloudProviderService,
        admin: AdminService,
        calls: _Calls,
    ) -> None:
        """Takes the port at once, so that a second provider stops before it does anything."""
        self._server = grpc.server(ThreadPoolExecutor(_THREADS, "rpc"), options=_OPTIONS)
        self._calls = calls
        self._health = health.HealthServicer()
        writes = dict.fromkeys(_WRITES, ThreadPoolExecutor(_WRITE_THREADS, "write"))
        self._add(provider.DESCRIPTOR, lambda method: _raw(provider, method), writes)
        operators = ThreadPoolExecutor(_ADMIN_THREADS, "admin")
        pools = dict.fromkeys(admin.DESCRIPTOR.methods_by_name, operators)
        self._add(admin.DESCRIPTOR, lambda method: _typed(admin, method), pools)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        ours = [provider.DESCRIPTOR.full_name, admin.DESCRIPTOR.full_name]
        for name in ours:
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        names = [*ours, health.SERVICE_NAME, reflection.SERVICE_NAME]
        self._add_reflection(names)
        self._bind(address, credentials)

    def start(self) -> None:
        self._server.start()

    def stop(self) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(_GRACE).wait()

    def _add(
        self,
        service: ServiceDescriptor,
        make: Callable[[MethodDescriptor], _Handler],
        pools: Mapping[str, ThreadPoolExecutor],
    ) -> None:
        """The methods in `pools` may wait for the journal."""
        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {}
        for method in service.methods:
            unread = method.name == _NEVER_READ
            register = (
                grpc.stream_unary_rpc_method_handler
                if unread
                else grpc.unary_unary_rpc_method_handler
            )
            handler = _counted(make(method), method.name, self._calls)
            if pool := pools.get(method.name):
                handler = _on(pool, _within_deadline(handler))
            handlers[method.name] = register(handler)
        self._server.add_registered_method_handlers(service.full_name, handlers)

    def _add_reflection(self, services: list[str]) -> None:
        answer = reflection.ReflectionServicer(services).ServerReflectionInfo
        handler = grpc.stream_stream_rpc_method_handler(
            _on(ThreadPoolExecutor(_REFLECTION_THREADS, "reflection"), answer),
            reflection_pb2.ServerReflectionRequest.FromString,
            reflection_pb2.ServerReflectionResponse.SerializeToString,
        )
        handlers = {"ServerReflectionInfo": handler}
        self._server.add_registered_method_handlers(reflection.SERVICE_NAME, handlers)

    def _bind(self, address: str, credentials: grpc.ServerCredentials | None) -> None:
        problem = f"cannot listen on {address}: it is in use, or is not an address of this machine"
        if address.startswith("unix:") and _is_served(address.removeprefix("unix:")):
            raise ListenError(problem)
        try:
            if credentials:
                self._server.add_secure_port(address, credentials)
            else:
                self._server.add_insecure_port(address)
        except RuntimeError as error:
            raise ListenError(problem) from error


def _raw(service: CloudProviderService, method: MethodDescriptor) -> _Handler:
    answer: Callable[[bytes], bytes] = getattr(service, method.name)
    return lambda request, _: answer(request)


def _typed(service: AdminService, method: MethodDescriptor) -> _Handler:
    request_class: Any = GetMessageClass(method.input_type)
    answer = getattr(service, method.name)

    def handle(request: bytes, context: grpc.ServicerContext) -> bytes:
        if service.clients is not None and _identities(context).isdisjoint(service.clients):
            names = ", ".join(sorted(_identities(context)))
            raise ForbiddenError(f"this certificate ({names}) is not in admin.clients")
        reply: bytes = answer(request_class.FromString(request)).SerializeToString()
        return reply

    return handle


def _on(pool: ThreadPoolExecutor, handler: Callable[..., T]) -> Callable[..., T]:
    placed: Any = partial(handler)
    placed.experimental_thread_pool = pool
    return cast(Callable[..., T], placed)


def _within_deadline(handler: _Handler) -> _Handler:
    def handle(request: bytes, context: grpc.ServicerContext) -> bytes:
        left = context.time_remaining()
        left = _LONGEST_DEADLINE if left is None else min(left, _LONGEST_DEADLINE)
        caller_deadline.set(time.monotonic() + left * _SHARE_OF_DEADLINE)
        return handler(request, context)

    return handle


def _counted(handler: _Handler, name: str, calls: _Calls) -> _Handler:
    succeeded = (name, "OK")

    def handle(request: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            reply = handler(request, context)
        except Exception as error:
            code, detail = status_for(name, error)
            calls[name, code.name] += 1
            context.abort(code, detail)
        calls[succeeded] += 1
        return reply

    return handle


def _identities(context: grpc.ServicerContext) -> set[str]:
    known = context.auth_context()
    names = (*known.get("x509_common_name", ()), *known.get("x509_subject_alternative_name", ()))
    return {name.decode(errors="replace") for name in names}


def _is_served(path: str) -> bool:
    """gRPC would unlink a socket that another provider is listening on."""
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0
