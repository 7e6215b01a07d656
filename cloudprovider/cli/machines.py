"""Commands that add, delete and resize machines. Ctrl-C stops the waiting, not the work."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

import typer

from cloudprovider.cli import upkeep
from cloudprovider.cli.client import Client, connected
from cloudprovider.cli.output import CommandError, err, out, progress
from cloudprovider.cli.status import size_text
from cloudprovider.rpc.generated import admin_pb2 as pb
from cloudprovider.sdk.units import parse_duration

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

Machine = Annotated[str, typer.Argument(help="A name or a provider ID.")]
Force = Annotated[bool, typer.Option("--force", help="Do not drain first.")]
DrainTimeout = Annotated[str, typer.Option(help="Keep the machine if its drain takes longer.")]
Wait = Annotated[bool, typer.Option(help="Wait for the outcome.")]


@connected
def add(
    client: Client,
    group: str,
    count: Annotated[int, typer.Argument(metavar="N", min=1, max=_LARGEST)],
    wait: Wait = False,
) -> None:
    """Add N machines to a group, and print their names."""
    added = client.call(client.admin.Add, pb.AddRequest(group=group, count=count)).machines
    for machine in added:
        out.print(machine.name)
    if wait:
        ended = wait_for(client, added, is_coming)
        raise_problems(_why_not_running(m) for m in ended if m.state != "running")
        raise_problems(
            f"{name} was deleted" for name in {m.name for m in added} - {m.name for m in ended}
        )


@connected
def delete(
    client: Client,
    machines: Annotated[
        list[str], typer.Argument(metavar="MACHINE...", help="Names or provider IDs.")
    ],
    force: Force = False,
    timeout: DrainTimeout = "10m",
    wait: Wait = True,
) -> None:
    """Drain machines, then delete them."""
    remove(client, machines, force, seconds(timeout), wait)


def remove(
    client: Client, machines: list[str], force: bool, drain_timeout: float, wait: bool
) -> None:
    request = pb.DeleteRequest(machines=machines, force=force, drain_timeout_seconds=drain_timeout)
    going = client.call(client.admin.Delete, request).machines
    if wait:
        kept = wait_for(client, going, lambda machine: machine.state in ("draining", "deleting"))
        for name in sorted({m.name for m in going} - {m.name for m in kept}):
            out.print(f"{name} deleted")
        raise_problems(f"{machine.name}: {machine.last_error}" for machine in kept)


@connected
def resize(
    client: Client,
    machine: Machine,
    cpu: Annotated[str | None, typer.Option(metavar="N", help="The new vCPU count.")] = None,
    memory: Annotated[str | None, typer.Option(help="The new memory, such as 8Gi.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Shrink or restart with no Kubernetes connection.")
    ] = False,
    wait: Wait = True,
) -> None:
    """Change a machine's size, and wait until its Node shows it."""
    if (cpu and not re.fullmatch("[1-9][0-9]{0,5}", cpu)) or (memory or "").startswith("+"):
        raise CommandError("give the new size itself, in whole CPUs, as in --cpu 4 --memory 8Gi")
    count = int(cpu) if cpu else None
    request = pb.ResizeRequest(machine=machine, cpu=count, memory=memory, force=force)
    accepted = client.call(client.admin.Resize, request)
    for warning in accepted.warnings:
        err.print(f"warning: {warning}")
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
    out.print(f"{begun.name} now has {size_text(begun.wanted)}")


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
