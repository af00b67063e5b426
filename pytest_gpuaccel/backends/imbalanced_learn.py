"""Declares imbalanced-learn's pipeline a container: it adds samplers, and computes nothing."""

from __future__ import annotations

from pytest_gpuaccel.backends.hookspecs import hookimpl


@hookimpl
def gpuaccel_containers() -> list[str]:
    return ["imblearn.pipeline.Pipeline"]
