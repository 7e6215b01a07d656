"""From what went wrong in libvirt to what the core should do next."""

from collections.abc import Iterator
from contextlib import contextmanager

import libvirt

from cloudprovider.sdk import BackendError, MisconfiguredError, NoCapacityError, TryAgainError

_SET_UP_FAULTS = {
    libvirt.VIR_ERR_ACCESS_DENIED,
    libvirt.VIR_ERR_AUTH_FAILED,
    libvirt.VIR_ERR_AUTH_UNAVAILABLE,
    libvirt.VIR_ERR_CONFIG_UNSUPPORTED,
    libvirt.VIR_ERR_INVALID_ARG,
    libvirt.VIR_ERR_NO_CONNECT,
    libvirt.VIR_ERR_NO_NETWORK,
    libvirt.VIR_ERR_NO_STORAGE_POOL,
    libvirt.VIR_ERR_NO_SUPPORT,
    libvirt.VIR_ERR_OPERATION_DENIED,
    libvirt.VIR_ERR_XML_ERROR,
}
# libvirt passes errno on only as text.
_SHORTAGES = ("Cannot allocate memory", "No space left on device", "Disk quota exceeded")
_MISSING = ("No such device", "No such file or directory", "Permission denied")


def is_disconnect(error: Exception) -> bool:
    transports = (libvirt.VIR_FROM_RPC, libvirt.VIR_FROM_REMOTE)
    return isinstance(error, libvirt.libvirtError) and error.get_error_domain() in transports


def kind_of(error: libvirt.libvirtError) -> type[BackendError]:
    if error.get_error_code() in _SET_UP_FAULTS:
        return MisconfiguredError
    if is_disconnect(error):
        return TryAgainError
    if any(text in str(error) for text in _SHORTAGES):
        return NoCapacityError
    if any(text in str(error) for text in _MISSING):
        return MisconfiguredError
    return TryAgainError


@contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    try:
        yield
    except libvirt.libvirtError as error:
        if error.get_error_code() not in codes:
            raise


@contextmanager
def partly_done() -> Iterator[None]:
    """For steps after a change: every error but TryAgainError promises that there was none."""
    try:
        yield
    except libvirt.libvirtError as error:
        if is_disconnect(error):
            raise
        raise TryAgainError(str(error)) from error
