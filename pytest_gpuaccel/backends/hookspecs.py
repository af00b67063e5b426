"""The hooks that a package implements, in a module of the entry point group `gpuaccel`."""

from __future__ import annotations

import pluggy

from pytest_gpuaccel.backends.contract import Backend, Extension

PROJECT = "gpuaccel"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def gpuaccel_backend() -> Backend | None:
    """Return a backend, which `--gpu-backend` then knows by its `name`."""


@hookspec
def gpuaccel_extension(backend: str) -> Extension | None:
    """Return what places a library's own calls while the backend of that name is in use."""
