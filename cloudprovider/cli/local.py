"""Commands that work from a config file, with no running provider.

They import the provider when they run, so that the other commands start quickly.
"""

import signal
import threading
from pathlib import Path
from typing import Annotated, Literal

import typer
import yaml
from rich.text import Text

from cloudprovider.cli import signals
from cloudprovider.cli.output import CommandError, out

ConfigFile = Annotated[
    Path, typer.Option("--config", "-c", metavar="FILE", help="The config file.")
]


def serve(
    file: Annotated[
        Path | None,
        typer.Option("--config", "-c", metavar="FILE", help="Without it: one simulated group."),
    ] = None,
    log_format: Annotated[
        Literal["console", "json"], typer.Option(envvar="HOTNODE_LOG_FORMAT")
    ] = "console",
    log_level: Literal["debug", "info", "warning", "error"] = "info",
) -> None:
    """Run the provider."""
    stopping = threading.Event()
    signals.catch((signal.SIGTERM, signal.SIGINT), lambda _: stopping.set())

    from cloudprovider import config, logs, serving

    logs.configure(as_json=log_format == "json", level=log_level)
    serving.serve(config.load(file) if file else config.default_config(), file, stopping)


def check(
    file: ConfigFile,
    launch: Annotated[
        bool,
        typer.Option(
            "--launch",
            help="Also boot, join, grow, shrink and delete a machine for each group and host.",
        ),
    ] = False,
    group: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="With --launch: only this group.")
    ] = None,
    host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="With --launch: only this host.")
    ] = None,
) -> None:
    """Validate a config and what it points to. Without --launch, it changes nothing."""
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
        out.print(Text(f"{finding.severity}: {finding.problem}", style), soft_wrap=True)
        out.print(f"  fix: {finding.fix}", soft_wrap=True)
    if errors:
        raise CommandError(f"{file} has {errors} problem(s)")
    if launch:
        trials.run(loaded, group or [], host or [])
    print(f"{file} is ready: {', '.join(loaded.groups) or 'no groups'}")
    print("\nRun cluster-autoscaler with:", *preflight.autoscaler_flags(loaded, shapes), sep="\n  ")
    lines = yaml.safe_dump(preflight.cloud_config(loaded)).splitlines()
    print("\nand this cloud-config.yaml:", *lines, sep="\n  ")
