"""The testbed's node image: that of `hotnode image build`, with a few more files."""

import argparse
import hashlib
import shutil
import sys
from pathlib import Path

from cloudprovider import image
from cloudprovider.image.builder import check_output, new_file
from cloudprovider.image.workshop import Report, locked, silent
from testbed import tools
from testbed.errors import SetupError

PROGRAMS = tuple(image.PROGRAMS)
WORKLOAD_IMAGE = "localhost/busybox:testbed"
"""In the testbed's flavour: a busybox that sleeps, which serves as the pause image too."""

_FILES = Path(__file__).with_name("image_files")


def build(
    kubernetes: str | None = None,
    *,
    testbed: bool = True,
    fresh: bool = False,
    online: tools.Online = list,
    report: Report = silent,
) -> Path:
    """Return the image's path in the cache, building it first unless it is there.

    `testbed` adds a pod network and a container image, so that pods run with no registry. `fresh`
    fetches Debian's updates. `online` wraps the commands that download.
    """
    version = tools.version_of(tools.find(kubernetes, online))
    # image_files/node is for files of one's own, and goes into both flavours.
    flavours = ["node", "testbed"] if testbed else ["node"]
    layers = [_FILES / name for name in flavours if (_FILES / name).exists()]
    cache, stem = tools.cache_directory() / "images", f"{flavours[-1]}-{version}"
    cached = cache / f"{stem}-{_digest(Path(image.__file__).parent, *layers)}.qcow2"
    with locked(cache / "testbed.lock", report):
        if fresh or not cached.exists():
            recipe = image.Recipe(version, files=[image.Copy(layer) for layer in layers])
            built = cache / f"{stem}.new"
            built.unlink(missing_ok=True)
            try:
                image.build(recipe, built, fresh=fresh, online=online, report=report)
            except image.BuildError as error:
                raise SetupError(str(error)) from error
            for outdated in cache.glob(f"{stem}-*.qcow2"):
                outdated.unlink()
            built.rename(cached)
    return cached


def _digest(*directories: Path) -> str:
    digest = hashlib.sha256()
    for directory in directories:
        for file in sorted(directory.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(bytes(file.relative_to(directory)) + file.read_bytes())
    return digest.hexdigest()[:12]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m testbed.image", description=__doc__)
    add = parser.add_argument
    add("--kubernetes", metavar="VERSION", help=f"such as {tools.KUBERNETES_VERSION}")
    add("-o", "--output", type=Path, help="without it, only cache the testbed's own image")
    add("--testbed", action="store_true", help="add an offline pod network and container image")
    add("--fresh", action="store_true", help="fetch Debian's packages again, for their updates")
    arguments = parser.parse_args()
    output: Path | None = arguments.output
    try:
        if output:
            check_output(output)
        cached = build(
            arguments.kubernetes,
            testbed=arguments.testbed or not output,
            fresh=arguments.fresh,
            report=lambda phase: print(phase, file=sys.stderr),
        )
        if output:
            with new_file(output) as draft:
                shutil.copyfile(cached, draft)
        print(output or cached)
    except (SetupError, image.BuildError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
