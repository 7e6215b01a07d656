"""All that is known of one machine."""

from collections.abc import Iterator

import click

from cloudprovider.cli import options, upkeep
from cloudprovider.cli.client import Client
from cloudprovider.cli.output import age, print_message, printable
from cloudprovider.cli.status import size_text
from cloudprovider.rpc.generated import admin_pb2 as pb


@click.command(short_help="Show all that is known of one machine.", epilog=options.ABOUT_MACHINE)
@options.machine
@options.output("text", "json", "yaml")
@options.connected
def describe(client: Client, machine: str, output: str) -> None:
    """Show a machine's sizes, addresses, age, Node, problems and recent history."""
    reply = client.call(client.admin.Describe, pb.DescribeRequest(machine=machine))
    if output != "text":
        return print_message(reply, output)
    for label, value in _facts(reply.machine):
        if value:
            print(f"{label + ':':13}{printable(value)}")
    history = [f"{entry.at}  {entry.text}" for entry in reply.history]
    sections = {"Problems": reply.problems or ["none"], "History": history or ["none"]}
    if console := reply.machine.failure.console:
        sections["Console"] = console.splitlines()
    for title, lines in sections.items():
        print(f"{title}:", *(f"  {printable(line)}" for line in lines), sep="\n")
    return None


def _facts(machine: pb.Machine) -> Iterator[tuple[str, str]]:
    yield "Name", machine.name
    yield "Group", machine.group + (" (adopted)" if machine.adopted else "")
    yield "State", machine.state + (", outdated" if machine.outdated else "")
    yield "Host", machine.host and f"{machine.host} (backend {machine.backend})"
    yield "Provider ID", machine.provider_id
    readiness = "Ready" if machine.ready else "not Ready"
    yield "Node", f"{machine.node} ({readiness})" if machine.node else "none"
    yield "Addresses", ", ".join(machine.addresses) or "unknown"
    yield "Age", f"{age(machine.created)} ({'adopted ' * machine.adopted}{machine.created})"
    yield "Type", machine.type
    for label in ("Initial", "Wanted", "Actual", "Largest"):
        size = getattr(machine, label.lower())
        yield label, size.memory and size_text(size)
    yield "Resize", " at ".join(filter(None, (machine.resize.state, machine.resize.step)))
    yield "Upkeep", upkeep.describe(machine.upkeep)
    yield "Replaces", machine.replaces if machine.taking_over else ""
