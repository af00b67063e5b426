import logging
import re

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from pytest_gpuaccel import GpuAccelError, install, uninstall

X = np.random.default_rng(0).normal(size=(20, 3))


@pytest.fixture
def logged(caplog):
    def fit_twice():
        caplog.clear()
        for positive in (False, True):
            Ridge(positive=positive).fit(X, X[:, 0])
        return [re.sub(r"[\d.]+ m?s, at \S+:\d+", "...", line) for line in caplog.messages]

    return fit_twice


def test_by_default_it_is_quiet_even_where_the_root_logger_is_not(logged, caplog):
    caplog.set_level(logging.DEBUG)
    install(mode="predict")
    assert logged() == []


@pytest.mark.parametrize("level", ["info", "INFO", logging.INFO])
def test_info_gives_each_calls_target_and_reason(level, logged):
    install(mode="predict", log_level=level)
    assert logged() == [
        "Ridge.fit: GPU (predicted), ...",
        "Ridge.fit: CPU (predicted), ...: positive=True is not supported on the GPU "
        "[unsupported-parameter]",
    ]
    uninstall()
    install(mode="predict")
    assert logged() == []


def test_debug_adds_planning_and_transfers(logged, backend):
    install(mode="gpu", backend=backend, log_level="debug")
    planned, ran, moved, refused, _ = logged()
    assert planned == "Ridge.fit: planned for the GPU, given ndarray float64 (20, 3)"
    assert ran == "Ridge.fit: GPU, ..."
    assert re.match(r"Ridge.fit: moved \d+ B to the GPU and \d+ B back", moved)
    assert "planned for the CPU [unsupported-parameter]" in refused


def test_the_argument_wins_over_the_environment(logged, monkeypatch):
    monkeypatch.setenv("GPUACCEL_LOG_LEVEL", "info")
    install(mode="predict")
    assert len(logged()) == 2
    install(mode="predict", log_level="warn")
    assert logged() == []


def test_a_level_set_through_logging_is_kept(logged, caplog):
    caplog.set_level(logging.INFO, "pytest_gpuaccel")
    install(mode="predict")
    assert len(logged()) == 2


def test_a_bad_level_is_named(monkeypatch, project):
    with pytest.raises(GpuAccelError, match="log_level: expected one of"):
        install(mode="predict", log_level="loud")
    with monkeypatch.context() as patch:
        patch.setenv("GPUACCEL_LOG_LEVEL", "loud")
        result = project.run("--gpu-accel")
    assert result.ret == 4
    result.stderr.fnmatch_lines(["*GPUACCEL_LOG_LEVEL: expected one of*"])
