"""Reads the config file. Every error names the file, the line, the key and the cause."""

from cloudprovider.config.document import ConfigError
from cloudprovider.config.loading import BackendChoice, Config, default_config, load, parse
from cloudprovider.config.watching import Watcher

__all__ = [
    "BackendChoice",
    "Config",
    "ConfigError",
    "Watcher",
    "default_config",
    "load",
    "parse",
]
