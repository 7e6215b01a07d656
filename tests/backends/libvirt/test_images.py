import os

import pytest

from cloudprovider.sdk import MachineState, MiB, MisconfiguredError, RefusedError, TryAgainError
from tests.support.libvirt_hosts import group, launch


@pytest.fixture
def image(host, tmp_path):
    """A qcow2 image with enough after it to need many pieces."""
    file = tmp_path / "node.qcow2"
    file.write_bytes((host.pool_directory / "tiny.qcow2").read_bytes() + os.urandom(8 * MiB))
    return file


def push(backend, file, sent=lambda length: None, name="node.qcow2"):
    return backend.push_image("a", name, file, sent)


def test_an_image_pushed_over_a_remote_uri_arrives_whole_and_can_be_used(host, connect, image):
    backend, pieces = connect(host.tcp_uri), []
    assert push(backend, image, pieces.append)
    assert sum(pieces) == image.stat().st_size
    assert (host.pool_directory / "node.qcow2").read_bytes() == image.read_bytes()
    assert backend.create(launch(group(image="node.qcow2"))).state is MachineState.RUNNING
    assert not push(backend, image)


def test_a_file_that_differs_in_one_byte_never_replaces_one_copied_in_by_hand(host, backend, image):
    theirs = bytearray(image.read_bytes())
    theirs[-1] ^= 1
    (host.pool_directory / "node.qcow2").write_bytes(theirs)
    with pytest.raises(RefusedError, match="pick a new name"):
        push(backend, image)
    assert (host.pool_directory / "node.qcow2").read_bytes() == theirs


def test_a_cancelled_push_leaves_nothing(host, backend, image):
    def cancel(length):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        push(backend, image, cancel)
    assert "node.qcow2" not in host.volumes()


def test_a_push_that_was_cut_off_is_unusable_until_it_is_repeated(host, backend, image, tmp_path):
    pieces = []

    def cut_off(length):
        pieces.append(length)
        if len(pieces) == 4:
            host.restart_libvirtd()

    with pytest.raises(TryAgainError):
        push(backend, image, cut_off)
    spec = group(image="node.qcow2")
    assert not (host.pool_directory / "node.qcow2").read_bytes().startswith(b"QFI")
    with pytest.raises(MisconfiguredError, match="has not finished"):
        backend.create(launch(spec))
    (other := tmp_path / "other").write_bytes(b"x" * MiB)
    with pytest.raises(RefusedError, match="unfinished upload of another file"):
        push(backend, other)

    assert push(backend, image)
    assert (host.pool_directory / "node.qcow2").read_bytes() == image.read_bytes()


def test_bad_files_and_names_get_one_line(host, backend, image, tmp_path):
    before = host.volumes()
    (empty := tmp_path / "empty").touch()
    with pytest.raises(RefusedError, match="too short"):
        push(backend, empty)
    with pytest.raises(MisconfiguredError, match=r"cannot read .*missing"):
        push(backend, tmp_path / "missing")
    with pytest.raises(RefusedError, match="cannot be the name"):
        push(backend, image, name="images/node.qcow2")
    assert host.volumes() == before
