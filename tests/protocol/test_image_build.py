"""`hotnode image build` for real, from a wheel outside the checkout. Journeys boot its images."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from cloudprovider.image import PROGRAMS, cache_directory
from cloudprovider.image.bootdisk import ROOT_OFFSET
from testbed.tools import KUBERNETES_VERSION
from tests.protocol.test_install import installed  # noqa: F401
from tests.support import machine
from tests.support.waiting import until

# The first build installs Debian.
pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def start(installed, tmp_path):  # noqa: F811
    machine.require(*PROGRAMS, "micromamba", "debugfs")
    (tmp_path / "out").mkdir()

    def start(*arguments):
        command = [installed, "image", "build", f"--kubernetes=v{KUBERNETES_VERSION}", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(machine.online(command), cwd=tmp_path / "out", umask=0o077, **pipes)

    return start


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def assert_nothing_is_left(tmp_path):
    assert not list((tmp_path / "out").iterdir())
    # Under the lock, because a build that somebody else runs has a scratch directory too.
    cache = cache_directory() / "images"
    subprocess.run(
        ["flock", cache / "build.lock", "test", "!", "-e", cache / "scratch"], check=True
    )
    assert str(cache) not in Path("/proc/mounts").read_text()


def test_files_keep_their_modes_and_their_links_stay_in_the_image(start, tmp_path):
    site, outside = tmp_path / "site", tmp_path / "outside"
    outside.mkdir()
    tool = write(site / "lib/site/tool", "#!/bin/sh\n", 0o750)
    tool.with_name("twin").hardlink_to(tool)
    write(site / "etc/hosts", "10.0.0.1 mine\n")
    script = "#!/bin/sh\nkubelet --version > /etc/built\n"
    write(site / "etc/hotnode/build.d/note", script, 0o755)
    write(site / str(outside / "here").lstrip("/"), "")
    (site / "etc").chmod(0o700)
    (site / "srv").mkdir()
    (site / "srv/link").symlink_to(outside)
    secret = write(tmp_path / "it's $a secret", "key", 0o600)

    build = start("--file", site, "--file", f"{secret}:/srv/link/key", "-f", f"{secret}:/opt")
    output, progress = build.communicate()

    assert (build.returncode, output) == (0, f"node-{KUBERNETES_VERSION}.qcow2\n"), progress
    assert re.search("Finding Kubernetes.*Unpacking.*Adding.*Writing the disk", progress, re.DOTALL)
    (image,) = (tmp_path / "out").iterdir()
    subprocess.run(["qemu-img", "convert", image, tmp_path / "raw"], check=True)

    def look(request):
        command = ["debugfs", "-R", request, f"{tmp_path}/raw?offset={ROOT_OFFSET}"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def mode(path):
        return re.search(
            r"Type: (\w+) +Mode: +(\d+).*\n.*\nUser: +0 ", look(f'stat "{path}"')
        ).groups()

    assert mode("/usr/lib/site/tool") == mode("/usr/lib/site/twin") == ("regular", "0750")
    assert mode(f"/opt/{secret.name}") == ("regular", "0600")
    assert mode("/etc") == mode("/") == ("directory", "0755")
    assert mode("/lib") == mode("/srv/link") == ("symlink", "0777")
    assert mode("/usr/sbin/qemu-ga") == ("regular", "0755")
    assert mode("/etc/systemd/system/kubelet.service") == ("regular", "0644")
    assert look("cat /etc/hosts") == "10.0.0.1 mine\n"
    assert look("cat /etc/built") == f"Kubernetes v{KUBERNETES_VERSION}\n"
    assert look(f"cat {outside}/key") == "key"
    assert not list(outside.iterdir())
    image.unlink()
    (tmp_path / "raw").unlink()


def test_an_unknown_package_is_named_before_anything_is_installed(start, tmp_path):
    build = start("--package=nfs-comon")
    _, progress = build.communicate()
    assert build.returncode == 1
    assert progress.splitlines()[-1].startswith("error: Unable to locate package nfs-comon: give")
    assert "Installing" not in progress
    assert_nothing_is_left(tmp_path)


def test_a_failed_script_fails_the_build_with_its_last_words(start, tmp_path):
    script = write(tmp_path / "broken", "#!/bin/sh\necho no licence\nexit 3\n", 0o755)
    build = start(f"--file={script}:/etc/hotnode/build.d/")
    _, progress = build.communicate()
    assert build.returncode == 1
    assert progress.endswith("no licence; /etc/hotnode/build.d/broken ended with status 3\n")
    assert_nothing_is_left(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_installation_leaves_nothing(start, tmp_path, number):
    def mounters():
        found = ["grep", "-ls", f"{cache_directory()}/images/scratch/", *processes]
        return subprocess.run(found, capture_output=True).stdout

    build = start("--fresh")
    assert any(line.startswith("Installing") for line in build.stderr)
    processes = list(Path("/proc").glob("[0-9]*/mounts"))
    until(mounters, "mmdebstrap to mount /proc", timeout=600)
    build.send_signal(number)
    assert build.communicate() == ("", "")
    assert build.returncode == 130
    assert not mounters()
    assert_nothing_is_left(tmp_path)
