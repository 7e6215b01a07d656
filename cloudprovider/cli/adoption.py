"""Commands that take on existing VMs, and let them go."""

import sys

import click

from cloudprovider.cli import options
from cloudprovider.cli.client import Client
from cloudprovider.cli.machines import raise_problems, seconds, wait_for
from cloudprovider.cli.output import CommandError, note, printable, say
from cloudprovider.cli.status import size_text
from cloudprovider.rpc.generated import admin_pb2 as pb


@click.command(epilog="VM is its name, UUID or instance ID.")
@click.argument("vm")
@click.option(
    "--group",
    required=True,
    metavar="NAME",
    shell_complete=options.names_of("groups"),
    help="The group that it joins.",
)
@click.option(
    "--node",
    default="",
    show_default=False,
    metavar="NAME",
    help="Its Node, if the system UUID does not find it.",
)
@click.option(
    "--host",
    default="",
    show_default=False,
    metavar="NAME",
    shell_complete=options.names_of("hosts"),
    help="Its host, if several have one.",
)
@click.option("--restart", is_flag=True, help="Drain and restart it, to make room for hot-plug.")
@click.option("--force", is_flag=True, help="With --restart: do not drain.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option(
    "--timeout", default="15m", metavar="DURATION", help="Give up a restart that takes longer."
)
@options.wait()
@options.connected
def adopt(
    client: Client,
    vm: str,
    group: str,
    node: str,
    host: str,
    restart: bool,
    force: bool,
    yes: bool,
    timeout: str,
    wait: bool,
) -> None:
    """Take on a VM that hotnode did not make. It can then be resized, and is never deleted."""
    request = pb.AdoptRequest(
        vm=vm,
        group=group,
        node=node,
        host=host,
        restart=restart,
        force=force,
        timeout_seconds=seconds(timeout),
        dry_run=True,
    )
    plan = client.call(client.admin.Adopt, request)
    name = printable(plan.machine.name)
    if plan.changes:
        say(f"For {name} on {printable(plan.machine.host)}, hotnode will:")
        print(*(f"  - {printable(change)}" for change in plan.changes), sep="\n", flush=True)
    for warning in plan.warnings:
        note(f"warning: {printable(warning)}")
    if plan.changes:
        if not yes:
            _confirm()
        request.dry_run, request.provider_id = False, plan.machine.provider_id
        request.host = plan.machine.host
        plan = client.call(client.admin.Adopt, request)
    if wait:
        machine = _settled(client, plan.machine)
        already = "" if plan.changes else "already "
        room = f", and can grow to {size_text(machine.largest)}" if machine.largest.cpu else ""
        print(f"{name} is {already}adopted, with {size_text(machine.actual)}{room}")


def _confirm() -> None:
    print("Go ahead? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandError("nothing was changed; --yes skips the question")


def _settled(client: Client, begun: pb.Machine) -> pb.Machine:
    def under_way(now: pb.Machine) -> bool:
        stranded = now.state == "unreachable" and now.resize.error
        restarting = begun.resize.state == now.resize.state == "running" and not stranded
        return restarting or (now.state == "joining" and now.ready)

    if not (ended := wait_for(client, [begun], under_way)):
        raise CommandError(f"{begun.name} has gone from its host")
    if begun.resize.state == "running" and (error := ended[0].resize.error):
        left = f"it is adopted, and {ended[0].state}"
        raise CommandError(f"restarting {begun.name} failed: {error}; {left}")
    return ended[0]


@click.command(short_help="Let an adopted machine go as it is.", epilog=options.ABOUT_MACHINE)
@options.machine
@options.wait()
@options.connected
def release(client: Client, machine: str, wait: bool) -> None:
    """Let an adopted machine go as it is: running, at its present size, with its Node."""
    going = client.call(client.admin.Release, pb.ReleaseRequest(machine=machine)).machine
    if wait:
        kept = wait_for(client, [going], lambda now: not now.last_error)
        raise_problems(f"{m.name} is not released yet: {m.last_error}" for m in kept)
        print(f"{printable(going.name)} released")


@click.command(short_help="Print the script that installs the resize hook.")
@click.option(
    "--restart-kubelet/--no-restart-kubelet", default=True, help="As resize.restartKubelet."
)
@click.option(
    "--reset-manager-state/--no-reset-manager-state",
    default=False,
    help="As resize.resetManagerState.",
)
def hook(restart_kubelet: bool, reset_manager_state: bool) -> None:
    """Print the script that installs the resize hook: hotnode hook | ssh VM sudo sh"""
    from cloudprovider.bootstrap.scripts import hook_installer
    from cloudprovider.fleet.settings.resize import ResizePolicy

    policy = ResizePolicy.model_construct(
        restart_kubelet=restart_kubelet, reset_manager_state=reset_manager_state
    )
    print(hook_installer(policy), end="")
