"""The pytest plugin. Only this much is loaded into a run that does not use it."""

from __future__ import annotations

import pytest

from pytest_gpuaccel.plugin import options
from pytest_gpuaccel.plugin.activation import Activation, as_usage_error


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_to(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "require_gpu(min_pct=100, *, metric=None, only=(), allow=()): fail the test unless at "
        "least min_pct % of its scikit-learn calls run on the GPU.",
    )
    config.addinivalue_line(
        "markers", "no_gpu_accel: run the test on stock scikit-learn, and count none of its calls."
    )
    with as_usage_error():
        settings = options.read(config)
    config.pluginmanager.register(Activation(config, settings), "gpuaccel-activation")
