"""The hooks that a package implements, in a module of the entry point group `gpuaccel`."""

from __future__ import annotations

from collections.abc import Sequence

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
    """Return what handles a library's own calls while the backend of that name is in use."""


@hookspec
def gpuaccel_containers() -> Sequence[str] | None:
    """Return the classes, each as `module.Class`, that only call the estimators they are given."""
