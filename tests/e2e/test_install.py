"""From an installation outside the checkout to a first VM."""

import pytest

from tests.support.libvirt_hosts import running_bridge, running_host
from tests.support.wheel import build_wheel, first_machine, git_url, install

SOURCES = {"wheel": lambda directory: build_wheel(directory).as_uri(), "git": git_url}


@pytest.fixture
def host():
    with running_bridge(), running_host() as host:
        yield host


@pytest.mark.parametrize("source", SOURCES)
def test_init_check_serve_and_a_first_machine(source, host, tmp_path, monkeypatch):
    program = install(f"hotnode[libvirt] @ {SOURCES[source](tmp_path)}", tmp_path)
    monkeypatch.chdir(tmp_path)
    with first_machine(program, "libvirt", host.uri) as name:
        assert host.virsh("domstate", name).strip() == "running"
