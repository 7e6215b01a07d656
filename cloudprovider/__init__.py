"""The hotnode core: everything but the backends."""
