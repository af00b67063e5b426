"""Each way in which a GPU can be missing, with a mock of the driver."""

import sys
import threading
import types
from pathlib import Path

import pytest

from pytest_gpuaccel.device import discovery
from pytest_gpuaccel.device.startup import StartupClock

BROKEN = [
    ({"status": 100}, "CUDA_VISIBLE_DEVICES is ''"),
    ({"status": 803}, "CUDA error 803"),
    ({"version": 11080}, "for CUDA 11: upgrade"),
    ({"version": 12040}, "CuPy is not installed; run: pip install 'cupy-cuda12x[ctk]'"),
    ({"version": 14000}, "CuPy is not installed; run: pip install 'cupy-cuda13x[ctk]'"),
    ({"wheels": ("cupy-cuda12x", "cupy-cuda13x")}, "overwrite each other"),
    ({"wheels": ("cupy-cuda13x",), "version": 12040}, "needs a newer driver"),
    ({"wheels": ("cupy-cuda12x",)}, "run: pip install 'cupy-cuda12x[ctk]'"),
    ({"gpus": [(7, 0)]}, "CuPy is not installed; run: pip install 'cupy-cuda12x[ctk]'"),
    ({"gpus": [(7, 5)]}, "CuPy is not installed; run: pip install 'cupy-cuda13x[ctk]'"),
    ({"gpus": [(8, 9), (6, 1)]}, "CuPy is not installed; run: pip install 'cupy-cuda12x[ctk]'"),
    (
        {"gpus": [(6, 0)], "wheels": ("cupy-cuda13x",)},
        "capability 6.0; run: pip uninstall -y cupy-cuda13x && pip install 'cupy-cuda12x[ctk]'",
    ),
]


def assert_usage_error(result, message):
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    (line,) = filter(None, result.errlines)
    assert message in line
    assert "passed" not in result.stdout.str()


@pytest.mark.parametrize("mode", ["gpu", "auto"])
@pytest.mark.parametrize(("state", "message"), BROKEN)
def test_a_driver_with_no_usable_gpu_is_an_error_and_never_a_prediction(
    state, message, mode, project, machine
):
    machine(**state)
    project.write("def test_a(): gpu()")
    assert_usage_error(project.run("--gpu-accel", f"--gpu-mode={mode}"), message)


@pytest.mark.parametrize("state", [{"driver": False}, {"status": 34}], ids=["none", "stub"])
def test_with_no_driver_auto_predicts_and_gpu_refuses(state, project, machine):
    machine(**state)
    project.write("@pytest.mark.require_gpu\ndef test_a(): gpu()")
    result = project.run("--gpu-mode=auto")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*GPU coverage (predicted)*", "Predicted (no NVIDIA driver)*"])
    assert_usage_error(project.run("--gpu-mode=gpu"), "no NVIDIA driver: install one")


def test_a_cupy_that_does_not_import_is_named_on_one_line(project, machine, monkeypatch, tmp_path):
    machine()
    monkeypatch.delitem(sys.modules, "cupy")
    Path(tmp_path, "cupy.py").write_text("raise ImportError('=====\\nlibnvrtc.so.13 is\\nmissing')")
    monkeypatch.syspath_prepend(tmp_path)
    project.write("def test_a(): pass")
    assert_usage_error(project.run("--gpu-mode=gpu"), "libnvrtc.so.13 is missing")


def test_cuda_13_is_not_refused_for_one_old_gpu_beside_a_new_one(project, machine):
    machine(gpus=[(8, 9), (6, 1)], wheels=("cupy-cuda13x",))
    project.write("def test_a(): pass")
    assert_usage_error(project.run("--gpu-mode=gpu"), "CuPy is not installed")


@pytest.mark.gpu
def test_the_driver_gives_the_compute_capability_that_cupy_sees():
    import cupy

    major, minor = discovery._compute_capabilities()[0]
    assert f"{major}{minor}" == cupy.cuda.Device(0).compute_capability


def test_nested_start_up_work_is_timed_once(monkeypatch):
    ticks = iter(range(10))
    monkeypatch.setattr(
        "pytest_gpuaccel.device.startup.time",
        types.SimpleNamespace(perf_counter=lambda: next(ticks)),
    )
    clock = StartupClock()
    clock.timed(clock.timed(lambda: None))()
    assert clock.seconds == 3
    elsewhere = threading.Thread(target=clock.timed(lambda: None))
    elsewhere.start(), elsewhere.join()
    assert (clock.seconds, clock.on_thread.seconds) == (4, 3)


@pytest.mark.parametrize(("bindings", "removes"), [("13.5.1", True), ("12.8.0", False)])
def test_bindings_for_cuda_13_are_named_where_cupy_for_12_does_not_import(
    bindings, removes, project, machine, monkeypatch, tmp_path
):
    machine(wheels=("cupy-cuda12x",))
    monkeypatch.delitem(sys.modules, "cupy")
    Path(tmp_path, "cupy.py").write_text("raise ImportError('wrong bindings')")
    (folder := tmp_path / f"cuda_bindings-{bindings}.dist-info").mkdir()
    (folder / "METADATA").write_text(f"Name: cuda-bindings\nVersion: {bindings}\n")
    monkeypatch.syspath_prepend(tmp_path)
    project.write("def test_a(): pass")
    removal = "pip uninstall -y cupti-python cuda-bindings && " if removes else ""
    assert_usage_error(
        project.run("--gpu-mode=gpu"), f"run: {removal}pip install 'cupy-cuda12x[ctk]'"
    )
