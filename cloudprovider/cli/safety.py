"""Commands for maintenance and emergencies."""

import click

from cloudprovider.cli import options, upkeep
from cloudprovider.cli.client import Client
from cloudprovider.cli.machines import raise_problems
from cloudprovider.cli.output import CommandError, progress, say
from cloudprovider.rpc.generated import admin_pb2 as pb

_DRAIN_POLL = 1.5

_group = click.option(
    "--group",
    default="",
    show_default=False,
    metavar="NAME",
    shell_complete=options.names_of("groups"),
    help="Only this group.",
)
_deletions = click.option("--deletions", is_flag=True, help="Only deletions.")
_host = click.argument("name", metavar="HOST", shell_complete=options.names_of("hosts"))


@click.group()
def host() -> None:
    """Take hosts out of service, and put them back.

    HOST is its name, or BACKEND/NAME.
    """


@click.command(short_help="Start nothing new until resumed.")
@_group
@_deletions
@options.connected
def pause(client: Client, group: str, deletions: bool) -> None:
    """Start no launch, deletion, resize or upkeep until resumed. A pause survives a restart."""
    _show(client.call(client.admin.Pause, pb.PauseRequest(group=group, deletions=deletions)))


@click.command()
@_group
@_deletions
@options.connected
def resume(client: Client, group: str, deletions: bool) -> None:
    """End one pause or, with no option, all of them."""
    _show(client.call(client.admin.Resume, pb.PauseRequest(group=group, deletions=deletions)))


def _show(reply: pb.PauseResponse) -> None:
    say(f"paused: {', '.join(reply.pauses) or 'nothing'}")


@host.command()
@_host
@options.connected
def cordon(client: Client, name: str) -> None:
    """Give a host no new machines and no growth. Its machines keep running."""
    client.call(client.admin.CordonHost, pb.CordonHostRequest(host=name, cordoned=True))
    say(f"{name} cordoned")


@host.command(short_help="Cordon a host and empty it.")
@_host
@options.wait()
@options.connected
def drain(client: Client, name: str, wait: bool) -> None:
    """Cordon a host and empty it: by live migration where that works, or else by replacement."""
    found = client.call(client.admin.DrainHost, pb.DrainHostRequest(host=name))
    if not wait:
        return say(f"{name} is being drained")
    stuck_before: list[pb.Machine] = []
    with progress() as show:
        for report in client.follow(every=_DRAIN_POLL):
            if not (left := _left_on(report, found)):
                break
            # Twice, because the first report can be older than the provider's look at the host.
            if left == stuck_before:
                raise_problems(f"{m.name} stays on {name}: {m.upkeep.waiting_for}" for m in left)
            stuck_before = left if all(machine.upkeep.stuck for machine in left) else []
            first = min(left, key=lambda machine: (not machine.upkeep.stage, machine.upkeep.stuck))
            show(f"{len(left)} to go; {first.name}: {upkeep.doing(first.upkeep)}")
    return say(f"{name} is empty")


def _left_on(report: pb.StatusResponse, drained: pb.DrainHostResponse) -> list[pb.Machine]:
    key = drained.backend, drained.host
    if not any(each.draining for each in report.hosts if (each.backend, each.name) == key):
        raise CommandError(f"{drained.host} is no longer being drained")
    # One that has just moved may still have its disks here.
    return [
        m for m in report.machines if key in ((m.backend, m.host), (m.backend, m.upkeep.source))
    ]


@host.command()
@_host
@options.connected
def uncordon(client: Client, name: str) -> None:
    """Let a host take machines again, and stop draining it."""
    client.call(client.admin.CordonHost, pb.CordonHostRequest(host=name, cordoned=False))
    say(f"{name} uncordoned")


@host.command(short_help="Declare a dead host's machines gone.")
@_host
@click.option("--yes", is_flag=True, help="They are off, and will stay off.")
@options.connected
def forget(client: Client, name: str, yes: bool) -> None:
    """Declare gone a dead host's machines, or those that a host no longer lists."""
    request = pb.ForgetHostRequest(host=name, dry_run=not yes)
    machines = client.call(client.admin.ForgetHost, request).machines
    if machines and not yes:
        raise CommandError(
            f"this deletes the Nodes of {len(machines)} machine(s); if {name} still runs them, "
            "their pods will run twice. Make sure that they are off, then add --yes"
        )
    say("\n".join(f"{machine} forgotten" for machine in machines) or f"{name} has no machines")
