"""The service behind the hotnode command."""

import json
from collections.abc import Collection, Iterable

import structlog

from cloudprovider.fleet import templates
from cloudprovider.fleet.errors import InvalidRequestError, RefusalError
from cloudprovider.fleet.settings.groups import SIBLING_SUFFIX
from cloudprovider.fleet.slots import Slot
from cloudprovider.growth.explain import explain
from cloudprovider.requests.admin import AdminRequests
from cloudprovider.requests.adoption import AdoptionRequests, Wish
from cloudprovider.resize import admission
from cloudprovider.rpc import status
from cloudprovider.rpc.generated import admin_pb2 as pb
from cloudprovider.rpc.kubernetes import node_manifest
from cloudprovider.runtime.context import Context
from cloudprovider.sdk.units import parse_bytes
from cloudprovider.standby.explain import explain_standby

_DRAIN_TIMEOUT = 10 * 60
_RESTART_TIMEOUT = 15 * 60


class AdminService:
    DESCRIPTOR = pb.DESCRIPTOR.services_by_name["Admin"]

    def __init__(self, context: Context, requests: AdminRequests) -> None:
        self._adoptions = AdoptionRequests(context)
        self._context, self._requests = context, requests
        self.clients: Collection[str] | None = None
        """The identities that may call. None admits every client of the port."""

    def Status(self, request: pb.StatusRequest) -> pb.StatusResponse:
        return status.report(self._context, request.names)

    def Add(self, request: pb.AddRequest) -> pb.AddResponse:
        return pb.AddResponse(
            machines=self._machines(
                self._requests.add(request.group, request.count, request.replaces)
            )
        )

    def Delete(self, request: pb.DeleteRequest) -> pb.DeleteResponse:
        timeout = _drain_timeout(request.drain_timeout_seconds)
        slots = self._requests.delete(request.machines, force=request.force, timeout=timeout)
        return pb.DeleteResponse(machines=self._machines(slots))

    def Replace(self, request: pb.ReplaceRequest) -> pb.ReplaceResponse:
        timeout = _drain_timeout(request.drain_timeout_seconds)
        slot = self._requests.replace(request.machine, force=request.force, timeout=timeout)
        return pb.ReplaceResponse(machine=self._machines([slot])[0])

    def Resize(self, request: pb.ResizeRequest) -> pb.ResizeResponse:
        structlog.contextvars.bind_contextvars(machine=request.machine[:100])
        cpu = request.cpu if request.HasField("cpu") else None
        try:
            memory = parse_bytes(request.memory) if request.HasField("memory") else None
        except ValueError as error:
            raise InvalidRequestError(f"memory: {error}") from error
        slot = self._requests.resize(request.machine, cpu, memory, force=request.force)
        warnings = admission.warnings(self._context.fleet, slot, self._context.node_of(slot))
        return pb.ResizeResponse(machine=self._machines([slot])[0], warnings=warnings)

    def Template(self, request: pb.TemplateRequest) -> pb.TemplateResponse:
        fleet = self._context.fleet
        group = fleet.group(request.group.removesuffix(SIBLING_SUFFIX))
        if not group.launches:
            raise RefusalError(f"{group.name} holds only adopted machines, so it has no template")
        if (template := templates.template(fleet, group)) is None:
            why = fleet.group_errors.get(group.name, "its backend has not answered")
            raise RefusalError(f"{group.name} has no template yet: {why}")
        manifest = json.dumps(node_manifest(template))
        return pb.TemplateResponse(node_json=manifest, recorded=template.recorded)

    def Explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        lines = explain(self._context, request.namespace or "default", request.pod, explain_standby)
        return pb.ExplainResponse(lines=lines)

    def Pause(self, request: pb.PauseRequest) -> pb.PauseResponse:
        self._requests.pause(request.group, deletions=request.deletions, paused=True)
        return pb.PauseResponse(pauses=sorted(self._context.fleet.pauses))

    def Resume(self, request: pb.PauseRequest) -> pb.PauseResponse:
        self._requests.pause(request.group, deletions=request.deletions, paused=False)
        return pb.PauseResponse(pauses=sorted(self._context.fleet.pauses))

    def CordonHost(self, request: pb.CordonHostRequest) -> pb.CordonHostResponse:
        self._requests.cordon(request.host, cordoned=request.cordoned)
        return pb.CordonHostResponse()

    def DrainHost(self, request: pb.DrainHostRequest) -> pb.DrainHostResponse:
        backend, host = self._requests.drain_host(request.host)
        return pb.DrainHostResponse(backend=backend, host=host)

    def ForgetHost(self, request: pb.ForgetHostRequest) -> pb.ForgetHostResponse:
        slots = self._requests.forget(request.host, dry_run=request.dry_run)
        return pb.ForgetHostResponse(machines=sorted(slot.name for slot in slots))

    def Adopt(self, request: pb.AdoptRequest) -> pb.AdoptResponse:
        if not 0 < (timeout := request.timeout_seconds or _RESTART_TIMEOUT) < float("inf"):
            raise InvalidRequestError("the timeout must be positive")
        wish = Wish(
            vm=request.vm,
            group=request.group,
            node=request.node,
            host=request.host,
            provider_id=request.provider_id,
            restart=request.restart,
            force=request.force,
            timeout=timeout,
        )
        plan = self._adoptions.adopt(wish, dry_run=request.dry_run)
        (machine,) = self._machines([plan.slot])
        return pb.AdoptResponse(machine=machine, changes=plan.changes, warnings=plan.warnings)

    def Release(self, request: pb.ReleaseRequest) -> pb.ReleaseResponse:
        slot = self._adoptions.release(self._requests.find(self._context.fleet, request.machine))
        return pb.ReleaseResponse(machine=self._machines([slot])[0])

    def Describe(self, request: pb.DescribeRequest) -> pb.DescribeResponse:
        fleet = self._context.fleet
        return status.description(self._context, fleet, self._requests.find(fleet, request.machine))

    def _machines(self, slots: Iterable[Slot]) -> list[pb.Machine]:
        return [status.machine(self._context, self._context.fleet, slot) for slot in slots]


def _drain_timeout(seconds: float) -> float:
    if not 0 <= seconds < float("inf"):
        raise InvalidRequestError("the drain timeout must be positive")
    return seconds or _DRAIN_TIMEOUT
