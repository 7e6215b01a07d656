"""Commands for node images. They need no running provider."""

import shlex
import signal
from collections.abc import Callable
from pathlib import Path

import click

from cloudprovider.cli import options
from cloudprovider.cli.output import CommandError, about, note, paint, progress, say


@click.group()
def image() -> None:
    """Build node images, and upload them to hosts."""


@image.command()
@click.option(
    "--kubernetes",
    required=True,
    metavar="VERSION",
    help="Your cluster's: 1.34.3, or 1.34 for its newest.",
)
@click.option(
    "--output", "-o", type=options.FILE, metavar="FILE", help="Without it: node-VERSION.qcow2."
)
@click.option(
    "--package",
    "-p",
    "packages",
    multiple=True,
    metavar="NAME",
    help="From Debian, to add. Repeatable.",
)
@click.option(
    "--file",
    "-f",
    "files",
    multiple=True,
    metavar="SOURCE:TARGET",
    help="A file or directory to copy in. A directory alone is laid over /. Repeatable.",
)
@click.option("--fresh", is_flag=True, help="Install Debian again, for its updates.")
def build(
    kubernetes: str,
    output: Path | None,
    packages: tuple[str, ...],
    files: tuple[str, ...],
    fresh: bool,
) -> None:
    """Build a Debian node image with kubelet, kubeadm and containerd. Needs root."""
    from cloudprovider.image import Copy, Recipe, build

    # These clear up as Ctrl-C does. One that is ignored, as under nohup, stays so.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    recipe = Recipe(kubernetes, packages, [Copy.parse(each) for each in files])
    with progress() as show:
        built = build(recipe, output, fresh=fresh, report=show)
    say(str(built))
    note(f"Next: hotnode image push --config FILE {shlex.quote(str(built))}")


@image.command()
@click.argument(
    "source", metavar="IMAGE", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@options.config
@click.option("--name", metavar="NAME", help="Its name on the hosts, if not the file's.")
@click.option("--backend", metavar="NAME", help="Only this backend's hosts.")
def push(source: Path, file: Path, name: str | None, backend: str | None) -> None:
    """Upload a base image to every host. An image that is already there is never overwritten."""
    from cloudprovider import app, config
    from cloudprovider.sdk import BackendError, ImageStore

    name, failed = name or source.name, []
    targets = [
        (opened, host)
        for key, opened in app.open_backends(config.load(file)).items()
        if isinstance(opened, ImageStore) and backend in (None, key)
        for host in opened.hosts()
    ]
    if not targets:
        raise CommandError(
            f"{file} has no backend {f'{backend} ' if backend else ''}that takes images"
        )
    for store, host in targets:
        try:
            with progress() as show:
                sent = _in_tenths(show, f"{host}: uploading", source.stat().st_size)
                uploaded = store.push_image(host, name, source, sent)
            say(f"{host}: {name} {'uploaded' if uploaded else 'is already there'}")
        except BackendError as error:
            say(paint((about(host, str(error)), "red")))
            failed.append(host)
    if failed:
        raise CommandError(f"{name} was not uploaded to {', '.join(failed)}")


def _in_tenths(show: Callable[[str], None], activity: str, total: int) -> Callable[[int], None]:
    done = 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        show(f"{activity}, {10 * done // max(total, 1) * 10}%")

    return advance
