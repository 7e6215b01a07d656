"""From what went wrong in libvirt to what the core should do next.

libvirt speaks the host's language, so its errors are told apart by their codes.
"""

import errno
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
    libvirt.VIR_ERR_XML_DETAIL,
    libvirt.VIR_ERR_XML_ERROR,
    libvirt.VIR_ERR_XML_INVALID_SCHEMA,
}
# Each with its wording by QEMU and qemu-img, which libvirt quotes and which is never translated.
_SYSTEM_ERRORS: dict[int, tuple[type[BackendError], str]] = {
    errno.ENOMEM: (NoCapacityError, "Cannot allocate memory"),
    errno.ENOSPC: (NoCapacityError, "No space left on device"),
    errno.EDQUOT: (NoCapacityError, "Disk quota exceeded"),
    errno.ENODEV: (MisconfiguredError, "No such device"),
    errno.ENOENT: (MisconfiguredError, "No such file or directory"),
    errno.EACCES: (MisconfiguredError, "Permission denied"),
    errno.EPERM: (MisconfiguredError, "Operation not permitted"),
    errno.EROFS: (MisconfiguredError, "Read-only file system"),
}


def is_disconnect(error: Exception) -> bool:
    transports = (libvirt.VIR_FROM_RPC, libvirt.VIR_FROM_REMOTE)
    return isinstance(error, libvirt.libvirtError) and error.get_error_domain() in transports


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def errno_of(error: libvirt.libvirtError) -> int | None:
    is_system_error = error.get_error_code() == libvirt.VIR_ERR_SYSTEM_ERROR
    return error.get_int1() if is_system_error and error.get_int1() > 0 else None


def kind_of(error: libvirt.libvirtError) -> type[BackendError]:
    if error.get_error_code() in _SET_UP_FAULTS:
        return MisconfiguredError
    if is_disconnect(error):
        return TryAgainError
    kinds = (kind for number, (kind, _) in _SYSTEM_ERRORS.items() if _is_caused_by(number, error))
    return next(kinds, TryAgainError)


def _is_caused_by(number: int, error: libvirt.libvirtError) -> bool:
    quoted = str(error) if error.get_error_code() == libvirt.VIR_ERR_INTERNAL_ERROR else ""
    return number == errno_of(error) or _SYSTEM_ERRORS[number][1] in quoted


@contextmanager
def if_denied(advice: str) -> Iterator[None]:
    """The host's own message names the file, but not the user who was refused."""
    try:
        yield
    except libvirt.libvirtError as error:
        if any(_is_caused_by(number, error) for number in (errno.EACCES, errno.EPERM)):
            raise MisconfiguredError(f"{error}; {advice}") from error
        raise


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
