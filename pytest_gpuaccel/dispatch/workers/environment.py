"""Builds a child's environment: the one that it would have had, and its configuration."""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from pytest_gpuaccel.child_site import sitecustomize
from pytest_gpuaccel.child_start import VARIABLE


def for_child(given: Mapping[Any, Any] | None, config: str) -> dict[str, Any]:
    """Return what to pass as `env` in place of `given`."""
    if given is None:
        return _Inherited(sitecustomize.with_config(inherited(), config))
    return sitecustomize.with_config(given, config)


class _Inherited(dict[str, Any]):
    def get(self, name: str, default: object = None, /) -> Any:
        """Read `os.environ`, from which `subprocess` takes `PATH` when it is given no `env`."""
        return os.environ.get(name, default)


@contextmanager
def exported(config: str) -> Iterator[None]:
    """Export the configuration for a block, for a launcher that takes no `env`."""
    before = inherited()
    # Another thread may be in here too, so what it has exported is not to be put back.
    python_path = sitecustomize.without_folder(before.get("PYTHONPATH"))
    os.putenv(VARIABLE, config)
    os.putenv("PYTHONPATH", sitecustomize.with_folder(python_path))
    try:
        yield
    finally:
        for name, value in ((VARIABLE, os.environ.get(VARIABLE)), ("PYTHONPATH", python_path)):
            if value is None:
                os.unsetenv(name)
            else:
                os.putenv(name, value)


def inherited() -> dict[str, str]:
    """Return what a child inherits. `os.environ` misses changes by `os.putenv` and C libraries."""
    entries = _c_environ()
    if entries is None:
        return dict(os.environ)
    found: dict[str, str] = {}
    # The pointer itself is null after `clearenv`.
    for entry in itertools.takewhile(lambda each: each is not None, entries or ()):
        name, equals, value = os.fsdecode(entry).partition("=")
        if name and equals:
            found.setdefault(name, value)
    return found


@cache
def _c_environ() -> Any:
    """Return a live view of the C library's `environ`, or None where it has none, as on Windows."""
    try:
        return ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    except (OSError, TypeError, ValueError):
        return None
