"""The little state that no reachable machine carries."""

from cloudprovider.journal.journal import Journal
from cloudprovider.journal.stores import (
    ConfigMapStore,
    DirectoryStore,
    JournalError,
    MemoryStore,
    Store,
)

__all__ = ["ConfigMapStore", "DirectoryStore", "Journal", "JournalError", "MemoryStore", "Store"]
