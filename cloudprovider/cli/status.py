"""Commands that show things."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal

import typer
import yaml
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from cloudprovider.cli import upkeep
from cloudprovider.cli.client import Client, connected
from cloudprovider.cli.output import about, out, printable
from cloudprovider.rpc.generated import admin_pb2 as pb
from cloudprovider.sdk.units import GiB, parse_quantity

_STYLES = {"running": "green", "standby": "blue"} | dict.fromkeys(
    ("failed", "unreachable", "missing", "stopped", "notReady"), "red"
)
_FAILURES_SHOWN = 5
_CONSOLE_LINES = 10


@connected
def status(
    client: Client,
    output: Annotated[Literal["table", "json"], typer.Option("--output", "-o")] = "table",
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date.")] = False,
) -> None:
    """Show groups, machines and hosts."""
    report = client.status()
    if not watch:
        return _print(report, output, indent=2)
    if output == "table" and out.is_terminal:
        with Live(Group(*_sections(report)), console=out, auto_refresh=False) as live:
            for report in client.follow(every=1):
                live.update(Group(*_sections(report)), refresh=True)
    shown = None
    for report in client.follow(every=1):
        if report != shown:
            _print(shown := report, output, indent=None)
    return None


@connected
def template(client: Client, group: str) -> None:
    """Print the Node from which the autoscaler plans for a group."""
    reply = client.call(client.admin.Template, pb.TemplateRequest(group=group))
    source = "recorded from real nodes" if reply.recorded else "estimated, until a node has joined"
    print(f"# {source}\n{yaml.safe_dump(json.loads(reply.node_json), sort_keys=False)}", end="")


@connected
def explain(
    client: Client,
    pod: Annotated[str, typer.Argument(metavar="POD", help="NAME, pod/NAME or NAMESPACE/NAME.")],
    namespace: Annotated[str, typer.Option("--namespace", "-n")] = "default",
) -> None:
    """Say what growth will do for a pod, or why no node can grow for it."""
    prefix, _, name = pod.rpartition("/")
    # kubectl prints a pod's name as pod/NAME.
    request = pb.ExplainRequest(namespace=namespace if prefix in ("", "pod") else prefix, pod=name)
    print(*map(printable, client.call(client.admin.Explain, request).lines), sep="\n")


def size_text(size: pb.Size) -> str:
    return f"{size.cpu} CPU, {size.memory}" if size.memory else "-"


def print_json(message: Message, indent: int | None) -> None:
    fields = MessageToDict(message, always_print_fields_with_no_presence=True)
    print(json.dumps(fields, indent=indent, sort_keys=True), flush=True)


def _print(report: pb.StatusResponse, output: str, indent: int | None) -> None:
    if output == "json":
        print_json(report, indent)
    else:
        out.print(Group(*_sections(report)))


def _sections(report: pb.StatusResponse) -> Iterator[RenderableType]:
    yield _table(
        ("GROUP", "BACKEND", "SIZE", "MIN", "MAX", "RESIZED", "STANDBY", "NEW MACHINE", "TEMPLATE"),
        (
            (
                g.name,
                g.backend,
                f"{g.size} + {g.adopted} adopted" if g.adopted else g.size,
                g.min_size,
                g.max_size,
                g.resized,
                f"{g.standby}/{g.standby_wanted}" if g.standby or g.standby_wanted else "",
                size_text(g.machine_size),
                g.template,
            )
            for g in report.groups
        ),
    )
    if report.machines:
        yield ""
        yield _table(
            ("MACHINE", "STATE", "HOST", "INITIAL", "WANTED", "ACTUAL", "ADDRESS"),
            map(_row, report.machines),
        )
    yield ""
    yield _table(
        ("HOST", "BACKEND", "STATE", "MACHINES", "FREE", "POOL FREE", "ZONE"),
        (
            (
                h.name,
                h.backend,
                _host_state(h),
                h.machines,
                _room(h.free),
                _gibibytes(h.free_disk),
                h.zone,
            )
            for h in report.hosts
        ),
    )
    if notes := list(_notes(report)):
        yield ""
        yield from notes


def _row(machine: pb.Machine) -> tuple[object, ...]:
    state = Text(machine.state, _STYLES.get(machine.state, "yellow"))
    state.append(", outdated" if machine.outdated else "", "yellow")
    is_bound_for_pool = machine.standby and machine.state not in ("settling", "standby")
    state.append(", for standby" if is_bound_for_pool else "")
    state.append(", adopted" if machine.adopted else "")
    sizes = (machine.initial, machine.wanted, machine.actual)
    renamed = machine.node not in ("", machine.name)
    name = f"{machine.name}\n({machine.node})" if renamed else machine.name
    return name, state, machine.host or "-", *map(size_text, sizes), "\n".join(machine.addresses)


def _host_state(host: pb.Host) -> Text:
    state = Text("answering", "green") if host.answering else Text("silent", "red")
    if host.draining:
        return state.append(", draining" if host.machines else ", drained", "yellow")
    return state.append(", cordoned" if host.cordoned else "", "yellow")


def _room(free: pb.Size) -> str:
    return f"{free.cpu} CPU, {_gibibytes(free.memory)}" if free.memory else "-"


def _gibibytes(quantity: str) -> str:
    return quantity and f"{parse_quantity(quantity) / GiB:.1f}Gi"


def _notes(report: pb.StatusResponse) -> Iterator[Text]:
    yield from (Text(f"warning: {warning}", "yellow") for warning in report.warnings)
    yield from (Text(f"group {g.name}: {g.error}", "red") for g in report.groups if g.error)
    yield from (Text(f"host {about(h.name, h.error)}", "red") for h in report.hosts if h.error)
    yield from map(Text, upkeep.summary(report))
    for machine in report.machines:
        if machine.last_error:
            yield _failure(machine.name, machine.last_error, machine.failure.console)
    for past in report.failures[:_FAILURES_SHOWN]:
        subject = f"{past.machine} (deleted {past.deleted_at})"
        yield _failure(subject, past.failure.message, past.failure.console)


def _failure(subject: str, message: str, console: str) -> Text:
    tail = "".join(f"\n  | {line}" for line in console.splitlines()[-_CONSOLE_LINES:])
    return Text.assemble((f"{subject}: {message}", "red"), (tail, "dim"))


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A column with nothing in it is left out."""
    table, cells = Table(box=None, pad_edge=False), list(rows)
    columns = [at for at in range(len(headers)) if not cells or any(row[at] != "" for row in cells)]
    for at in columns:
        # A name is there to be copied, so the first column is the last to give way.
        table.add_column(headers[at], overflow="fold", no_wrap=at == 0)
    for row in cells:
        shown = (row[at] for at in columns)
        table.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in shown))
    return table
