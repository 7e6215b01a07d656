"""The little state that no reachable machine carries."""

from cloudprovider.journal.config_maps import ConfigMapStore
from cloudprovider.journal.journal import JOURNALLED, Journal
from cloudprovider.journal.stores import (
    DirectoryStore,
    JournalError,
    MemoryStore,
    Store,
)

__all__ = [
    "JOURNALLED",
    "ConfigMapStore",
    "DirectoryStore",
    "Journal",
    "JournalError",
    "MemoryStore",
    "Store",
]
