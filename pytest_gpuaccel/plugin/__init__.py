"""The pytest plugin. A run that does not use it loads only `activation` and `options`."""

import sys

# pytest marks a plugin's whole package for assertion rewriting, which has nothing to do here. The
# rewriter ignores installed bytecode, so where it cannot cache its own, as in most containers, it
# would compile our modules again in every run. No public call takes the mark off.
for _finder in sys.meta_path:
    getattr(_finder, "_must_rewrite", set()).discard("pytest_gpuaccel")

from pytest_gpuaccel.plugin.activation import (  # noqa: E402
    gpu_profile,
    pytest_configure,
    pytest_load_initial_conftests,
)
from pytest_gpuaccel.plugin.options import pytest_addoption  # noqa: E402

__all__ = ["gpu_profile", "pytest_addoption", "pytest_configure", "pytest_load_initial_conftests"]
