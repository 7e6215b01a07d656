"""Commands for node images. They need no running provider."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import Progress
from rich.text import Text

from cloudprovider.cli.local import ConfigFile
from cloudprovider.cli.output import CommandError, about, err, out

image = typer.Typer(help="Manage the base images on hosts.")


@image.command()
def push(
    source: Annotated[Path, typer.Argument(metavar="IMAGE", exists=True, dir_okay=False)],
    file: ConfigFile,
    name: Annotated[
        str | None, typer.Option(help="Its name on the hosts, if not the file's.")
    ] = None,
    backend: Annotated[str | None, typer.Option(help="Only this backend's hosts.")] = None,
) -> None:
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
            with Progress(console=err, transient=True, disable=not err.is_terminal) as bar:
                task = bar.add_task(host, total=source.stat().st_size)
                uploaded = store.push_image(host, name, source, partial(bar.advance, task))
            out.print(f"{host}: {name} {'uploaded' if uploaded else 'is already there'}")
        except BackendError as error:
            out.print(Text(about(host, str(error)), "red"), soft_wrap=True)
            failed.append(host)
    if failed:
        raise CommandError(f"{name} was not uploaded to {', '.join(failed)}")
