"""The little state that no reachable machine carries."""

from cloudprovider.journal.config_maps import ConfigMapStore
from cloudprovider.journal.journal import Journal
from cloudprovider.journal.stores import (
    DirectoryStore,
    JournalError,
    MemoryStore,
    Store,
)

__all__ = ["ConfigMapStore", "DirectoryStore", "Journal", "JournalError", "MemoryStore", "Store"]
