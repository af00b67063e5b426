"""Applies `no_gpu_accel` in a run with no gate, where only `install()` switches dispatch on."""

from __future__ import annotations

import sys
from collections.abc import Generator

import pytest

from pytest_gpuaccel.plugin.markers import Exempt, closest_marker


class Exemption:
    """Switches dispatch off around each test that has the marker."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        context = sys.modules.get("pytest_gpuaccel.dispatch.context")
        if context is None or not isinstance(closest_marker(item), Exempt):
            return (yield)
        with context.test_scope(context.OFF):
            return (yield)
