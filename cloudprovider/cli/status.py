"""Commands that show things."""

import json
import sys
from collections.abc import Iterator

import click

from cloudprovider.cli import options, upkeep
from cloudprovider.cli.client import Client
from cloudprovider.cli.output import (
    Painted,
    about,
    age,
    paint,
    print_message,
    printable,
    say,
    shown,
    table,
)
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
    if output in ("table", "wide") and sys.stdout.isatty():
        from rich.live import Live
        from rich.text import Text

        with Live(auto_refresh=False) as live:
            for report in client.follow(every=1):
                lines = map(shown, _sections(report, output))
                live.update(Text.from_ansi("\n".join(lines)), refresh=True)
    last = None
    for report in client.follow(every=1):
        if report != last:
            _print(last := report, output, one_of_many=True)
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
        say(*_sections(report, output))


def _sections(report: pb.StatusResponse, output: str) -> Iterator[str]:
    yield from table(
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
            yield from table((*_MACHINE_COLUMNS, *_WIDE_COLUMNS), rows)
        else:
            yield from table(_MACHINE_COLUMNS, map(_row, report.machines))
    yield ""
    yield from table(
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
    is_bound_for_pool = machine.standby and machine.state not in ("settling", "standby")
    state = paint(
        (machine.state, _STYLES.get(machine.state, "yellow")),
        (", outdated" if machine.outdated else "", "yellow"),
        (", for standby" if is_bound_for_pool else "", None),
        (", adopted" if machine.adopted else "", None),
    )
    sizes = (machine.initial, machine.wanted, machine.actual)
    renamed = machine.node not in ("", machine.name)
    name = f"{machine.name}\n({machine.node})" if renamed else machine.name
    return name, state, machine.host or "-", *map(size_text, sizes), "\n".join(machine.addresses)


def _wide_row(machine: pb.Machine) -> tuple[object, ...]:
    names = machine.type, machine.group, machine.node or "-"
    since = machine.created and age(machine.created)
    return size_text(machine.largest), *names, since, machine.provider_id


def _host_state(host: pb.Host) -> Painted:
    state = ("answering", "green") if host.answering else ("silent", "red")
    if host.draining:
        return paint(state, (", draining" if host.machines else ", drained", "yellow"))
    return paint(state, (", cordoned" if host.cordoned else "", "yellow"))


def _room(free: pb.Size) -> str:
    return f"{free.cpu} CPU, {_gibibytes(free.memory)}" if free.memory else "-"


def _gibibytes(quantity: str) -> str:
    return quantity and f"{parse_quantity(quantity) / GiB:.1f}Gi"


def _notes(report: pb.StatusResponse) -> Iterator[str]:
    yield from (paint((f"warning: {warning}", "yellow")) for warning in report.warnings)
    yield from (paint((f"group {g.name}: {g.error}", "red")) for g in report.groups if g.error)
    yield from (paint((f"host {about(h.name, h.error)}", "red")) for h in report.hosts if h.error)
    yield from upkeep.summary(report)
    for machine in report.machines:
        if machine.last_error:
            yield _failure(machine.name, machine.last_error, machine.failure.console)
    for past in report.failures[:_FAILURES_SHOWN]:
        subject = f"{past.machine} (deleted {past.deleted_at})"
        yield _failure(subject, past.failure.message, past.failure.console)


def _failure(subject: str, message: str, console: str) -> Painted:
    tail = "".join(f"\n  | {line}" for line in console.splitlines()[-_CONSOLE_LINES:])
    return paint((f"{subject}: {message}", "red"), (tail, None))
