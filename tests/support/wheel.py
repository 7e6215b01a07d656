"""The package as users get it."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from cloudprovider.config.schema import DEFAULT_ADDRESS
from tests.support import machine
from tests.support.provider import hotnode
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
_UV = ROOT / ".tools/uv/bin/uv"


def uv(*arguments):
    if not _UV.exists():
        machine.missing("uv, which make installs")
    subprocess.run(machine.online([_UV, "--quiet", *arguments]), check=True)


def build_wheel(directory):
    uv("build", "--python", sys.executable, "--out-dir", directory, ROOT)
    (wheel,) = directory.glob("*.whl")
    return wheel


def git_url(directory):
    """Of a repository with the package as it is now, committed or not."""
    repository = directory / "repository"
    for name in ("cloudprovider", "providers"):
        shutil.copytree(ROOT / name, repository / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = "git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in ("init --quiet", "add --all", "commit --quiet --no-gpg-sign --message=test"):
        subprocess.run([*git, *command.split()], check=True)
    return f"git+{repository.as_uri()}"


def install(requirement, directory):
    """Into a new environment. Returns its command."""
    uv("venv", "--python", sys.executable, venv := directory / "venv")
    uv("pip", "install", "--python", venv, "-c", ROOT / "requirements.lock", requirement)
    return venv / "bin/hotnode"


@contextmanager
def first_machine(program, *places):
    """Runs init, check, serve and add in the working directory, and yields the machine's name."""
    address = f"127.0.0.1:{machine.free_port()}"

    def run(*arguments, check=True):
        result = hotnode(*arguments, program=program, env={"HOTNODE_ADDRESS": address})
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    run("init", *places, "--no-kubernetes")
    # The only edit, because the usual port may be somebody's.
    (file := Path("hotnode.yaml")).write_text(file.read_text().replace(DEFAULT_ADDRESS, address))
    run("check", "--config", file)
    with subprocess.Popen([program, "serve", "--config", file]) as provider:
        try:
            until(lambda: run("status", check=False).returncode == 0, "the provider")
            yield run("add", "workers", "1", "--wait").stdout.strip()
        finally:
            provider.terminate()
    assert provider.returncode == 0
