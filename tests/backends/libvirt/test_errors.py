"""What libvirt's errors mean, in any language."""

import errno

import libvirt
import pytest

from cloudprovider.sdk import MisconfiguredError, NoCapacityError, TryAgainError
from providers.libvirt.errors import kind_of
from tests.support.libvirt_hosts import contents, launch, libvirt_error, listed, ref
from tests.support.machine import free_port


@pytest.mark.parametrize(
    ("text", "number", "kind"),
    [
        ("Auf dem Gerät ist kein Speicherplatz mehr verfügbar", errno.ENOSPC, NoCapacityError),
        ("Nicht genügend Hauptspeicher verfügbar", errno.ENOMEM, NoCapacityError),
        ("Keine Berechtigung", errno.EACCES, MisconfiguredError),
        ("Kann 'No space left on device.qcow2' nicht lesen", errno.EIO, TryAgainError),
    ],
)
def test_the_number_decides_and_not_the_words(text, number, kind):
    assert kind_of(libvirt_error(text, libvirt.VIR_FROM_STORAGE, number)) is kind


def test_missing_tls_files_are_a_misconfiguration(connect, tmp_path):
    backend = connect(f"qemu+tls://127.0.0.1:{free_port()}/system?pkipath={tmp_path}")
    with pytest.raises(MisconfiguredError, match=r"cacert\.pem"):
        backend.list_machines("a")


def failing(message):
    def call(*_):
        raise libvirt_error(message, libvirt.VIR_FROM_QEMU, errno.EIO)

    return call


def test_a_launch_that_fails_after_the_start_keeps_its_cause(backend, monkeypatch):
    monkeypatch.setattr(libvirt.virDomain, "setMetadata", failing("the cause"))
    with pytest.raises(TryAgainError, match="has started, but is not finished: the cause"):
        backend.create(launch())


def test_a_launch_that_cannot_be_undone_keeps_both_causes(host, backend):
    before, request = contents(host), launch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(libvirt.virDomain, "create", failing("the first"))
        patch.setattr(libvirt.virDomain, "undefineFlags", failing("the second"))
        with pytest.raises(TryAgainError, match=r"the first; undoing .* the second"):
            backend.create(request)
    backend.delete(ref(listed(backend, request.name)))
    assert contents(host) == before
