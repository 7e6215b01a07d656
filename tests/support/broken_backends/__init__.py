"""Backends that are each wrong in one way, with the rule of the kit that must notice."""

from importlib import import_module
from pkgutil import iter_modules

from tests.support.broken_backends.catalogue import BROKEN, RULES

__all__ = ["BROKEN", "RULES"]

for _module in iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)
