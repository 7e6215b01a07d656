"""Commands that add, delete and resize machines. Ctrl-C stops the waiting, not the work."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import click

from cloudprovider.cli import options, upkeep
from cloudprovider.cli.client import Client
from cloudprovider.cli.output import CommandError, note, progress, say
from cloudprovider.cli.status import size_text
from cloudprovider.rpc.generated import admin_pb2 as pb
from cloudprovider.units import parse_duration

_LARGEST = 2**31 - 1
_STEPS = {
    "guard": "keeping new pods off, and checking requests",
    "inflate": "inflating the balloon",
    "plug": "changing the hardware",
    "drain": "draining",
    "stop": "stopping",
    "retype": "changing the type",
    "start": "starting",
    "confirm": "waiting for the new size to show",
    "release": "opening the node to pods",
}


@click.command()
@click.argument("group", shell_complete=options.names_of("groups"))
@click.argument("count", metavar="N", type=click.IntRange(1, _LARGEST))
@options.wait(default=False)
@options.connected
def add(client: Client, group: str, count: int, wait: bool) -> None:
    """Add N machines to a group, and print their names."""
    added = client.call(client.admin.Add, pb.AddRequest(group=group, count=count)).machines
    for machine in added:
        say(machine.name)
    if wait:
        ended = wait_for(client, added, is_coming)
        raise_problems(_why_not_running(m) for m in ended if m.state != "running")
        raise_problems(
            f"{name} was deleted" for name in {m.name for m in added} - {m.name for m in ended}
        )


@click.command(epilog=options.ABOUT_MACHINE)
@click.argument(
    "machines",
    metavar="MACHINE...",
    nargs=-1,
    required=True,
    shell_complete=options.names_of("machines"),
)
@options.drain
@options.wait()
@options.connected
def delete(
    client: Client, machines: tuple[str, ...], force: bool, timeout: str, wait: bool
) -> None:
    """Drain machines, then delete them."""
    drain_timeout = seconds(timeout)
    request = pb.DeleteRequest(machines=machines, force=force, drain_timeout_seconds=drain_timeout)
    going = client.call(client.admin.Delete, request).machines
    if wait:
        kept = wait_for(client, going, lambda machine: machine.state in ("draining", "deleting"))
        for name in sorted({m.name for m in going} - {m.name for m in kept}):
            say(f"{name} deleted")
        raise_problems(f"{machine.name}: {machine.last_error}" for machine in kept)


@click.command(epilog=options.ABOUT_MACHINE)
@options.machine
@click.option("--cpu", metavar="N", help="The new vCPU count.")
@click.option("--memory", metavar="QUANTITY", help="The new memory, such as 8Gi.")
@click.option("--force", is_flag=True, help="Shrink or restart with no Kubernetes connection.")
@options.wait()
@options.connected
def resize(
    client: Client, machine: str, cpu: str | None, memory: str | None, force: bool, wait: bool
) -> None:
    """Change a machine's size, and wait until its Node shows it."""
    if (cpu and not re.fullmatch("[1-9][0-9]{0,5}", cpu)) or (memory or "").startswith("+"):
        raise CommandError("give the new size itself, in whole CPUs, as in --cpu 4 --memory 8Gi")
    count = int(cpu) if cpu else None
    request = pb.ResizeRequest(machine=machine, cpu=count, memory=memory, force=force)
    accepted = client.call(client.admin.Resize, request)
    for warning in accepted.warnings:
        note(f"warning: {warning}")
    begun = accepted.machine
    if not wait:
        return

    def under_way(now: pb.Machine) -> bool:
        # With its host away, the undoing of a failed resize can take any time.
        stranded = now.state == "unreachable" and now.resize.error
        return (now.resize.id, now.resize.state) == (begun.resize.id, "running") and not stranded

    ended = wait_for(client, [begun], under_way)
    if not ended:
        raise CommandError(f"{begun.name} was deleted during the resize")
    (after,) = ended
    if after.resize.id == begun.resize.id and after.resize.error:
        left = f"it is {after.state}, with {size_text(after.actual)}"
        raise CommandError(f"resizing {begun.name} failed: {after.resize.error}; {left}")
    if after.resize.id != begun.resize.id and after.actual != begun.wanted:
        raise CommandError(f"{begun.name} has {size_text(after.actual)}; see hotnode status")
    say(f"{begun.name} now has {size_text(begun.wanted)}")


def is_coming(machine: pb.Machine) -> bool:
    return machine.state in ("pending", "creating", "starting", "joining", "waking")


def _why_not_running(machine: pb.Machine) -> str:
    if machine.last_error:
        return f"{machine.name} ({machine.state}): {machine.last_error}"
    return f"{machine.name} is {machine.state}"


def seconds(duration: str) -> float:
    try:
        if value := parse_duration(duration):
            return value
    except ValueError as error:
        raise CommandError(f"--timeout: {error}") from error
    raise CommandError("--timeout must be above zero")


def wait_for(
    client: Client, machines: Sequence[pb.Machine], under_way: Callable[[pb.Machine], bool]
) -> list[pb.Machine]:
    """Show progress until none of the machines is under way. Return those that still exist."""
    reports = client.follow([machine.name for machine in machines])
    with progress() as show:
        while busy := list(filter(under_way, present := next(reports).machines)):
            show(_doing(busy))
    return list(present)


def raise_problems(problems: Iterable[str]) -> None:
    if listed := list(problems):
        more = f" (and {len(listed) - 1} more)" if len(listed) > 1 else ""
        raise CommandError(listed[0] + more)


def _doing(machines: list[pb.Machine]) -> str:
    if len(machines) > 1:
        counts = Counter(machine.state for machine in machines)
        return ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
    (machine,) = machines
    doing = _STEPS.get(machine.resize.step, machine.state)
    if machine.upkeep.stage:
        doing = upkeep.doing(machine.upkeep)
    return f"{machine.name}: {doing}" + (f" ({machine.last_error})" if machine.last_error else "")
