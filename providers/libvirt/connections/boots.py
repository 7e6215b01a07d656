"""Noticing that a guest has booted again. A reset leaves no trace in its domain, only an event."""

import secrets
from collections.abc import Callable, Mapping

import libvirt

_GOES_ON = (libvirt.VIR_DOMAIN_EVENT_STOPPED_SAVED, libvirt.VIR_DOMAIN_EVENT_STOPPED_MIGRATED)


class Boots:
    def __init__(self) -> None:
        self._ids: dict[str, str] = {}

    @property
    def listeners(self) -> Mapping[int, Callable[..., None]]:
        return {
            libvirt.VIR_DOMAIN_EVENT_ID_REBOOT: self._on_reset,
            libvirt.VIR_DOMAIN_EVENT_ID_LIFECYCLE: self._on_lifecycle,
        }

    def id_of(self, uuid: str) -> str:
        return self._ids.get(uuid, "")

    def _on_reset(self, _connection: object, domain: libvirt.virDomain, _opaque: None) -> None:
        self._ids[domain.UUIDString()] = secrets.token_hex(4)

    def _on_lifecycle(
        self, connection: object, domain: libvirt.virDomain, event: int, detail: int, _opaque: None
    ) -> None:
        # At a stop and not at a start, whose event a new machine's first listing could overtake.
        if event == libvirt.VIR_DOMAIN_EVENT_STOPPED and detail not in _GOES_ON:
            self._on_reset(connection, domain, None)
        elif event == libvirt.VIR_DOMAIN_EVENT_UNDEFINED:
            self._ids.pop(domain.UUIDString(), None)
