"""The hooks that a backend's package implements, under the entry point group `gpuaccel`."""

from __future__ import annotations

import pluggy

from pytest_gpuaccel.backends.contract import Backend

PROJECT = "gpuaccel"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def gpuaccel_backend() -> Backend | None:
    """Return a backend, which `--gpu-backend` then knows by its `name`."""
