"""Builds a self-booting Kubernetes node image from Debian's packages. Needs root on x86-64.

It uses only the standard library, so that a checkout can build an image with nothing installed.
"""

from cloudprovider.image.builder import PROGRAMS, Recipe, build
from cloudprovider.image.errors import BuildError
from cloudprovider.image.files import Copy
from cloudprovider.image.workshop import Online, cache_directory

__all__ = ["PROGRAMS", "BuildError", "Copy", "Online", "Recipe", "build", "cache_directory"]
