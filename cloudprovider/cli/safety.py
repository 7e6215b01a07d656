"""Commands for maintenance and emergencies."""

from typing import Annotated

import typer

from cloudprovider.cli.client import Client, connected
from cloudprovider.cli.output import CommandError, out
from cloudprovider.rpc.generated import admin_pb2 as pb

host = typer.Typer(help="Take hosts out of service, and put them back.")

OneGroup = Annotated[str, typer.Option(metavar="NAME", help="Only this group.")]
Deletions = Annotated[bool, typer.Option("--deletions", help="Only deletions.")]
Host = Annotated[str, typer.Argument(metavar="HOST", help="Its name, or BACKEND/NAME.")]


@connected
def pause(client: Client, group: OneGroup = "", deletions: Deletions = False) -> None:
    """Start no launch, deletion or resize until resumed. A pause survives a restart."""
    _show(client.call(client.admin.Pause, pb.PauseRequest(group=group, deletions=deletions)))


@connected
def resume(client: Client, group: OneGroup = "", deletions: Deletions = False) -> None:
    """End one pause or, with no option, all of them."""
    _show(client.call(client.admin.Resume, pb.PauseRequest(group=group, deletions=deletions)))


def _show(reply: pb.PauseResponse) -> None:
    out.print(f"paused: {', '.join(reply.pauses) or 'nothing'}")


@host.command()
@connected
def cordon(client: Client, name: Host) -> None:
    """Give a host no new machines and no growth. Its machines keep running."""
    client.call(client.admin.CordonHost, pb.CordonHostRequest(host=name, cordoned=True))
    out.print(f"{name} cordoned")


@host.command()
@connected
def uncordon(client: Client, name: Host) -> None:
    """Let a host take machines again."""
    client.call(client.admin.CordonHost, pb.CordonHostRequest(host=name, cordoned=False))
    out.print(f"{name} uncordoned")


@host.command()
@connected
def forget(
    client: Client,
    name: Host,
    yes: Annotated[bool, typer.Option("--yes", help="They are off, and will stay off.")] = False,
) -> None:
    """Declare gone a dead host's machines, or those that a host no longer lists."""
    request = pb.ForgetHostRequest(host=name, dry_run=not yes)
    machines = client.call(client.admin.ForgetHost, request).machines
    if machines and not yes:
        raise CommandError(
            f"this deletes the Nodes of {len(machines)} machine(s); if {name} still runs them, "
            "their pods will run twice. Make sure that they are off, then add --yes"
        )
    out.print(
        "\n".join(f"{machine} forgotten" for machine in machines) or f"{name} has no machines"
    )
