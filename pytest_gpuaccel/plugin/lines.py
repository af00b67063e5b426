"""Follows lines in tests and fixtures, and in as little of pytest's own work as it can."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from pytest_gpuaccel.profiling.instruments import Instruments


class LineFollower:
    """Holds the innermost hook wrappers, so inside those with which pytest-cov starts and stops."""

    def __init__(self, instruments: Instruments) -> None:
        self._instruments = instruments

    def _following(self) -> Generator[None, object, object]:
        with self._instruments.following_thread():
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(self) -> Generator[None, object, object]:
        return (yield from self._following())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        return (yield from self._following())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> Generator[None, object, object]:
        return (yield from self._following())
