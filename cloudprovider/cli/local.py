"""Commands that work from a config file, with no running provider.

They import the provider when they run, so that the other commands start quickly.
"""

import signal
import threading
from pathlib import Path

import click

from cloudprovider.cli import options, signals
from cloudprovider.cli.output import CommandError, paint, say


@click.command()
@click.option(
    "--config",
    "-c",
    "file",
    type=options.FILE,
    metavar="FILE",
    help="Without it: one simulated group.",
)
@click.option(
    "--log-format",
    type=click.Choice(("console", "json")),
    default="console",
    envvar="HOTNODE_LOG_FORMAT",
    show_envvar=True,
)
@click.option(
    "--log-level", type=click.Choice(("debug", "info", "warning", "error")), default="info"
)
def serve(file: Path | None, log_format: str, log_level: str) -> None:
    """Run the provider."""
    stopping = threading.Event()
    signals.catch((signal.SIGTERM, signal.SIGINT), lambda _: stopping.set())

    from cloudprovider import config, logs, serving

    logs.configure(as_json=log_format == "json", level=log_level)
    serving.serve(config.load(file) if file else config.default_config(), file, stopping)


@click.command(short_help="Validate a config and what it points to.")
@options.config
@click.option(
    "--launch",
    is_flag=True,
    help="Also boot, join, grow, shrink and delete a machine for each group and host.",
)
@click.option("--group", multiple=True, metavar="NAME", help="With --launch: only this group.")
@click.option("--host", multiple=True, metavar="NAME", help="With --launch: only this host.")
def check(file: Path, launch: bool, group: tuple[str, ...], host: tuple[str, ...]) -> None:
    """Validate a config and what it points to. Without --launch, it changes nothing."""
    import yaml

    from cloudprovider import config, preflight
    from cloudprovider.cli import trials
    from cloudprovider.sdk import Shape

    if (group or host) and not launch:
        raise CommandError("--group and --host choose what --launch tries: add --launch")
    loaded, errors = config.load(file), 0
    shapes: dict[str, Shape] = {}
    for finding in preflight.findings(loaded, shapes):
        errors += finding.severity == "error"
        style = "red" if finding.severity == "error" else "yellow"
        say(paint((f"{finding.severity}: {finding.problem}", style)))
        say(f"  fix: {finding.fix}")
    if errors:
        raise CommandError(f"{file} has {errors} problem(s)")
    if launch:
        trials.run(loaded, list(group), list(host))
    print(f"{file} is ready: {', '.join(loaded.groups) or 'no groups'}")
    print("\nRun cluster-autoscaler with:", *preflight.autoscaler_flags(loaded, shapes), sep="\n  ")
    lines = yaml.safe_dump(preflight.cloud_config(loaded)).splitlines()
    print("\nand this cloud-config.yaml:", *lines, sep="\n  ")
