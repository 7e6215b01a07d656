"""Telling a host that turns us away from one that is down. libvirt has one code for both."""

import errno
import socket
from urllib.parse import urlsplit

import libvirt

from providers.libvirt.errors import errno_of

_NETWORK_ERRORS = {
    errno.ECONNREFUSED,
    errno.ECONNRESET,
    errno.EHOSTUNREACH,
    errno.ENETUNREACH,
    errno.EPIPE,
    errno.ETIMEDOUT,
}
_LOCAL_USER = "add the provider's user to the group libvirt"
_TLS_FILES = (
    "the provider's user must be able to read cacert.pem, clientcert.pem and clientkey.pem "
    "(?pkipath=DIR in the uri says where), and the host must trust that certificate"
)
# By what OpenSSH prints, which libvirt quotes and which is never translated.
_SSH_REFUSALS = {
    "Host key verification failed": "put the host's present key in known_hosts",
    "Permission denied (": "authorize the provider's key on the host (?keyfile=PATH in the uri)",
    "Too many authentication failures": "name the right key with ?keyfile=PATH in the uri",
}


def advice_for(uri: str, error: libvirt.libvirtError) -> str | None:
    """Return what a person has to do, or None if opening a connection may work next time."""
    parts = urlsplit(uri)
    transport = parts.scheme.partition("+")[2] or ("tls" if parts.hostname else "unix")
    if transport == "ssh":
        return next((fix for words, fix in _SSH_REFUSALS.items() if words in str(error)), None)
    if transport == "tls":
        reached = errno_of(error) not in _NETWORK_ERRORS and _resolves(parts.hostname)
        return _TLS_FILES if reached else None
    return _LOCAL_USER if errno_of(error) == errno.EACCES else None


def _resolves(host: str | None) -> bool:
    try:
        return bool(socket.getaddrinfo(host or "localhost", None))
    except OSError:
        return False
