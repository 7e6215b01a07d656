"""Gathers the commands, and turns every error into one line and a non-zero exit."""

import os
import sys

import click
from click.shell_completion import get_completion_class

from cloudprovider.cli import (
    adoption,
    authoring,
    describe,
    image,
    local,
    machines,
    replace,
    safety,
    status,
)
from cloudprovider.cli.output import CommandError, printable

_PROGRAM = "hotnode"
_SECTIONS: dict[str, tuple[click.Command, ...]] = {
    "Setting up": (authoring.init, authoring.schema, image.image, local.check, local.serve),
    "Looking": (status.status, describe.describe, status.template, status.explain),
    "Machines": (machines.add, machines.delete, machines.resize, replace.replace),
    "Existing VMs": (adoption.adopt, adoption.release, adoption.hook),
    "Maintenance": (safety.pause, safety.resume, safety.host),
}


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)  # click itself would print a line.

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        placed = [command for commands in _SECTIONS.values() for command in commands]
        others = [command for command in self.commands.values() if command not in placed]
        for title, commands in (*_SECTIONS.items(), ("Other", others)):
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:10}", c.get_short_help_str(64)) for c in commands])


@click.group(
    cls=_Commands,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ("-h", "--help"), "show_default": True},
)
@click.version_option(
    package_name=_PROGRAM, message="%(package)s %(version)s", help="Print the version."
)
def cli() -> None:
    """A cluster-autoscaler cloud provider that also grows running nodes in place."""


@cli.command()
def version() -> None:
    """Print the version."""
    cli(["--version"], standalone_mode=False)


@cli.command("help")
@click.argument("command", nargs=-1)
def show_help(command: tuple[str, ...]) -> None:
    """Print a command's help, as -h does."""
    cli([*command, "--help"], _PROGRAM, standalone_mode=False)


@cli.command()
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
def completion(shell: str) -> None:
    """Print the script for a shell's completion.

    \b
    bash, zsh:  source <(hotnode completion SHELL)
    fish:       hotnode completion fish | source
    """
    script = get_completion_class(shell)
    assert script
    print(script(cli, {}, _PROGRAM, "_HOTNODE_COMPLETE").source())


def run(arguments: list[str] | None = None) -> None:
    try:
        code = cli(arguments, _PROGRAM, standalone_mode=False) or 0
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as bare:
        print(bare.format_message())
        code = 0
    except (KeyboardInterrupt, click.Abort):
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
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, CommandError) or type(error).__module__.startswith("cloudprovider."):
        return str(error)
    return f"{type(error).__name__}: {error} (HOTNODE_TRACEBACK=1 shows where)"
