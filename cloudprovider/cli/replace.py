"""Rolls outdated machines. It keeps no state: run it again to carry on."""

from typing import Annotated

import typer

from cloudprovider.cli.client import Client, connected
from cloudprovider.cli.machines import DrainTimeout, Force, is_coming, remove, seconds, wait_for
from cloudprovider.cli.output import CommandError, out
from cloudprovider.rpc.generated import admin_pb2 as pb


@connected
def replace(
    client: Client,
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[GROUP|MACHINE]...",
            help="A group stands for its outdated machines. With none, every outdated machine.",
        ),
    ] = None,
    force: Force = False,
    timeout: DrainTimeout = "10m",
) -> None:
    """Replace machines one at a time: add a new one, drain the old one, delete it."""
    drain_timeout, report = seconds(timeout), client.status()
    chosen = _choose(report, targets or [group.name for group in report.groups])
    if chosen and not (report.kubernetes or force):
        raise CommandError("nothing can be drained with no Kubernetes connection; use --force")
    for old in chosen:
        if client.status([old.name]).machines:
            new = _successor(client, old)
            remove(client, [old.name], force, drain_timeout, wait=True)
            out.print(f"{old.name} replaced by {new}")
    if not chosen:
        out.print("no machine is outdated")


def _choose(report: pb.StatusResponse, targets: list[str]) -> list[pb.Machine]:
    chosen: dict[str, pb.Machine] = {}
    for target in targets:
        if target in {group.name for group in report.groups}:
            found = [m for m in report.machines if m.group == target and m.outdated]
        elif not (
            found := [m for m in report.machines if target in (m.name, m.provider_id, m.node)]
        ):
            raise CommandError(f"there is no group or machine {target!r}; see hotnode status")
        if adopted := [machine.name for machine in found if machine.adopted]:
            raise CommandError(f"{adopted[0]} was adopted, and is never replaced")
        chosen |= {machine.name: machine for machine in found if machine.state != "deleting"}
    return list(chosen.values())


def _successor(client: Client, old: pb.Machine) -> str:
    request = pb.AddRequest(group=old.group, count=1, replaces=old.name)
    (new,) = client.call(client.admin.Add, request).machines
    ended = wait_for(
        client, [new], lambda m: is_coming(m) or (m.state == "running" and not m.ready)
    )
    if ended and ended[0].state == "running":
        return str(new.name)
    if ended and ended[0].state == "failed":
        remove(client, [new.name], force=True, drain_timeout=0, wait=False)
    why = ended[0].last_error or ended[0].state if ended else "it was deleted"
    raise CommandError(f"{old.name} was kept, because {new.name} did not come up: {why}")
