"""imbalanced-learn, whose pipeline adds samplers to scikit-learn's and computes nothing itself."""

from __future__ import annotations

from pytest_gpuaccel.backends.hookspecs import hookimpl


@hookimpl
def gpuaccel_containers() -> list[str]:
    return ["imblearn.pipeline.Pipeline"]
