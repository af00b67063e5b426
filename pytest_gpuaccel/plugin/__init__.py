"""The pytest plugin. A run that does not use it loads only `activation` and `options`."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


class _PlainFinder:
    """Keeps this package from pytest's assertion rewriter, which has nothing to do here.

    The rewriter ignores installed bytecode, so where it cannot cache its own, as in most
    containers, it would compile our modules again in every run.
    """

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_gpuaccel.") else None


sys.meta_path.insert(0, _PlainFinder)

from pytest_gpuaccel.plugin.activation import (  # noqa: E402
    gpu_profile,
    pytest_configure,
    pytest_load_initial_conftests,
)
from pytest_gpuaccel.plugin.options import pytest_addoption  # noqa: E402

__all__ = ["gpu_profile", "pytest_addoption", "pytest_configure", "pytest_load_initial_conftests"]
