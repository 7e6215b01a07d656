"""Commands that show things."""

import json
from collections.abc import Iterable, Iterator, Sequence

import click
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from cloudprovider.cli import options, upkeep
from cloudprovider.cli.client import Client
from cloudprovider.cli.output import about, age, out, print_message, printable
from cloudprovider.rpc.generated import admin_pb2 as pb
from cloudprovider.units import GiB, parse_quantity

_STYLES = {"running": "green", "standby": "blue"} | dict.fromkeys(
    ("failed", "unreachable", "missing", "stopped", "notReady"), "red"
)
_MACHINE_COLUMNS = ("MACHINE", "STATE", "HOST", "INITIAL", "WANTED", "ACTUAL", "ADDRESS")
_WIDE_COLUMNS = ("LARGEST", "TYPE", "GROUP", "NODE", "AGE", "PROVIDER ID")
_FAILURES_SHOWN = 5
_CONSOLE_LINES = 10


@click.command()
@options.output("table", "wide", "json", "yaml")
@click.option("--watch", "-w", is_flag=True, help="Keep it up to date.")
@options.connected
def status(client: Client, output: str, watch: bool) -> None:
    """Show groups, machines and hosts."""
    report = client.status()
    if not watch:
        return _print(report, output, one_of_many=False)
    if output in ("table", "wide") and out.is_terminal:
        from rich.live import Live

        with Live(Group(*_sections(report, output)), console=out, auto_refresh=False) as live:
            for report in client.follow(every=1):
                live.update(Group(*_sections(report, output)), refresh=True)
    shown = None
    for report in client.follow(every=1):
        if report != shown:
            _print(shown := report, output, one_of_many=True)
    return None


@click.command(short_help="Print the Node from which the autoscaler plans.")
@click.argument("group", shell_complete=options.names_of("groups"))
@options.output("yaml", "json")
@options.connected
def template(client: Client, group: str, output: str) -> None:
    """Print the Node from which the autoscaler plans for a group."""
    reply = client.call(client.admin.Template, pb.TemplateRequest(group=group))
    node = json.loads(reply.node_json)
    if output == "json":
        return print(json.dumps(node, indent=2))
    import yaml

    source = "recorded from real nodes" if reply.recorded else "estimated, until a node has joined"
    return print(f"# {source}\n{yaml.safe_dump(node, sort_keys=False)}", end="")


@click.command(
    short_help="Say what growth will do for a pod.",
    epilog="POD is NAME, pod/NAME or NAMESPACE/NAME.",
)
@click.argument("pod")
@click.option("--namespace", "-n", default="default", metavar="NAME")
@options.connected
def explain(client: Client, pod: str, namespace: str) -> None:
    """Say what growth will do for a pod, or why no node can grow for it."""
    prefix, _, name = pod.rpartition("/")
    # kubectl prints a pod's name as pod/NAME.
    request = pb.ExplainRequest(namespace=namespace if prefix in ("", "pod") else prefix, pod=name)
    print(*map(printable, client.call(client.admin.Explain, request).lines), sep="\n")


def size_text(size: pb.Size) -> str:
    return f"{size.cpu} CPU, {size.memory}" if size.memory else "-"


def _print(report: pb.StatusResponse, output: str, *, one_of_many: bool) -> None:
    if output in ("json", "yaml"):
        print_message(report, output, one_of_many=one_of_many)
    else:
        out.print(Group(*_sections(report, output)), crop=False)


def _sections(report: pb.StatusResponse, output: str) -> Iterator[RenderableType]:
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
        if output == "wide":
            rows = ((*_row(machine), *_wide_row(machine)) for machine in report.machines)
            yield _unfolded(_table((*_MACHINE_COLUMNS, *_WIDE_COLUMNS), rows))
        else:
            yield _table(_MACHINE_COLUMNS, map(_row, report.machines))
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


def _wide_row(machine: pb.Machine) -> tuple[object, ...]:
    names = machine.type, machine.group, machine.node or "-"
    since = machine.created and age(machine.created)
    return size_text(machine.largest), *names, since, machine.provider_id


def _unfolded(table: Table) -> Table:
    """Like kubectl's, it runs past the terminal's edge, where folding would leave it unreadable."""
    table.width = out.measure(table, options=out.options.update_width(10_000)).maximum
    return table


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
