"""Has the provider replace machines, one at a time."""

import click

from cloudprovider.cli import options
from cloudprovider.cli.client import Client
from cloudprovider.cli.machines import raise_problems, seconds, wait_for
from cloudprovider.cli.output import CommandError, say
from cloudprovider.rpc.generated import admin_pb2 as pb


@click.command(short_help="Replace machines one at a time.")
@click.argument(
    "targets",
    metavar="[GROUP|MACHINE]...",
    nargs=-1,
    shell_complete=options.names_of("groups", "machines"),
)
@options.drain
@options.connected
def replace(client: Client, targets: tuple[str, ...], force: bool, timeout: str) -> None:
    """Replace machines one at a time: add a new one, drain the old one, delete it.

    A group stands for its outdated machines. With no argument, it replaces every outdated machine.
    """
    drain_timeout, report = seconds(timeout), client.status()
    chosen = _choose(report, list(targets) or [group.name for group in report.groups])
    if chosen and not (report.kubernetes or force):
        raise CommandError("nothing can be drained with no Kubernetes connection; use --force")
    for old in chosen:
        if any(now.state != "deleting" for now in client.status([old.name]).machines):
            _replace_one(client, old.name, force, drain_timeout)
    if not chosen:
        say("no machine is outdated")


def _choose(report: pb.StatusResponse, targets: list[str]) -> list[pb.Machine]:
    chosen: dict[str, pb.Machine] = {}
    for target in targets:
        if target in {group.name for group in report.groups}:
            # The pool renews its own.
            members = (m for m in report.machines if m.group == target and not m.standby)
            found = [m for m in members if m.outdated]
            if held := [m for m in found if m.upkeep.stuck and m.name not in targets]:
                raise_problems(
                    f"{m.name}: {m.upkeep.waiting_for}; name it to replace it" for m in held
                )
        elif not (
            found := [m for m in report.machines if target in (m.name, m.provider_id, m.node)]
        ):
            raise CommandError(f"there is no group or machine {target!r}; see hotnode status")
        if adopted := [machine.name for machine in found if machine.adopted]:
            raise CommandError(f"{adopted[0]} was adopted, and is never replaced")
        chosen |= {machine.name: machine for machine in found if machine.state != "deleting"}
    return list(chosen.values())


def _replace_one(client: Client, name: str, force: bool, drain_timeout: float) -> None:
    request = pb.ReplaceRequest(machine=name, force=force, drain_timeout_seconds=drain_timeout)
    old = client.call(client.admin.Replace, request).machine

    def is_under_way(machine: pb.Machine) -> bool:
        is_ours = machine.upkeep.stage and machine.upkeep.reason == old.upkeep.reason
        return bool(is_ours) or machine.state == "deleting"

    if kept := wait_for(client, [old], is_under_way):
        raise CommandError(f"{name}: {kept[0].last_error or 'its replacement was called off'}")
    say(f"{name} deleted")
    # With no extra machine, the successor is only now on its way.
    added = [machine for machine in client.status().machines if machine.replaces == name]
    ended = wait_for(client, added, lambda machine: machine.taking_over) if added else []
    if not (ready := [machine for machine in ended if machine.state == "running"]):
        raise CommandError(
            f"{name} has gone, and its successor did not come up; see hotnode status"
        )
    new = max(ready, key=lambda machine: machine.created)
    if new.last_error:
        raise CommandError(f"{name} has gone, and its successor {new.name}: {new.last_error}")
    say(f"{name} replaced by {new.name}")
