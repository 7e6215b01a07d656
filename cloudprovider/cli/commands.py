"""Gathers the commands, and turns every error into one line and a non-zero exit."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from cloudprovider.cli import adoption, describe, image, local, machines, replace, safety, status
from cloudprovider.cli.output import CommandError, printable

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for command in (
    local.serve,
    local.check,
    status.status,
    describe.describe,
    status.template,
    machines.add,
    machines.delete,
    machines.resize,
    replace.replace,
    adoption.adopt,
    adoption.release,
    adoption.hook,
    status.explain,
    safety.pause,
    safety.resume,
):
    cli.command()(command)
cli.add_typer(safety.host, name="host")
cli.add_typer(image.image, name="image")


@cli.callback(invoke_without_command=True)
def hotnode(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A cluster-autoscaler cloud provider that also grows running nodes in place."""
    if show_version:
        print(f"hotnode {version('hotnode')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def run(arguments: list[str] | None = None) -> None:
    try:
        code = cli(arguments, standalone_mode=False) or 0
        sys.stdout.flush()
    except (KeyboardInterrupt, typer.Abort):
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    except Exception as error:
        if os.environ.get("HOTNODE_TRACEBACK"):
            raise
        for problem in getattr(error, "problems", None) or [_describe(error)]:
            print("error:", printable(" ".join(problem.split())), file=sys.stderr)
        code = getattr(error, "exit_code", 1)
    sys.exit(code)


def _describe(error: Exception) -> str:
    if format_usage_error := getattr(error, "format_message", None):
        return str(format_usage_error()).replace("Value error, ", "")
    if isinstance(error, CommandError) or type(error).__module__.startswith("cloudprovider."):
        return str(error)
    return f"{type(error).__name__}: {error} (HOTNODE_TRACEBACK=1 shows where)"
