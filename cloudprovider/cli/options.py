"""The flags and arguments that several commands share, and their completion in a shell."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

import click

from cloudprovider.cli.client import Client
from cloudprovider.cli.output import CommandError
from cloudprovider.rpc.tls import TlsError

CommandT = TypeVar("CommandT", bound=Callable[..., None])

FILE = click.Path(path_type=Path)
ABOUT_MACHINE = "MACHINE is a name, a provider ID or a Node's name."

_COMPLETION_TIMEOUT = 2
_CONNECTION: dict[str, dict[str, Any]] = {
    "address": {"default": "127.0.0.1:8086", "metavar": "HOST:PORT", "help": "The provider's."},
    "cert": {"type": FILE, "help": "Client certificate, for TLS."},
    "key": {"type": FILE, "help": "Its key."},
    "ca": {"type": FILE, "help": "The CA of the provider's certificate."},
}


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the connection flags, and pass it the Client that they describe."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        command(Client(**{name: arguments.pop(name) for name in _CONNECTION}), **arguments)

    for name, keys in reversed(_CONNECTION.items()):
        click.option(f"--{name}", envvar=f"HOTNODE_{name.upper()}", show_envvar=True, **keys)(run)
    return run


def names_of(
    *kinds: Literal["groups", "machines", "hosts"],
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Completes from the running provider, and offers nothing if it does not answer."""

    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
        flags = {name: context.params[name] for name in _CONNECTION}
        try:
            report = Client(**flags, timeout=_COMPLETION_TIMEOUT).status()
        except (CommandError, TlsError):
            return []
        names = (each.name for kind in kinds for each in getattr(report, kind))
        return [name for name in names if name.startswith(typed) and name.isprintable()]

    return complete


class _Format(click.Choice[str]):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        """kubectl also takes -o=json."""
        return super().convert(value.removeprefix("="), param, ctx)


def output(*formats: str) -> Callable[[CommandT], CommandT]:
    """The first is the default."""
    return click.option("--output", "-o", type=_Format(formats), default=formats[0])


def wait(default: bool = True) -> Callable[[CommandT], CommandT]:
    return click.option("--wait/--no-wait", default=default, help="Wait for the outcome.")


def drain(command: CommandT) -> CommandT:
    text = "Keep the machine if its drain takes longer."
    click.option("--timeout", default="10m", metavar="DURATION", help=text)(command)
    return click.option("--force", is_flag=True, help="Do not drain first.")(command)


machine = click.argument("machine", shell_complete=names_of("machines"))
config = click.option(
    "--config", "-c", "file", type=FILE, required=True, metavar="FILE", help="The config file."
)
