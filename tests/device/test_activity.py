"""CUPTI is NVIDIA's own witness of what ran on the GPU."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from parity import completed
from samples import CLASSES, arguments, data_for, fitted, make, methods_of
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from pytest_gpuaccel import profile

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings("ignore:divide by zero encountered in log"),
]


# Their fits only check the values, which for so few the host does.
ONLY_CHECK = ("Binarizer", "KernelDensity", "Normalizer", "PolynomialFeatures")


@pytest.fixture(autouse=True)
def cupti():
    return pytest.importorskip("cupti.cupti", reason="needs the cupti extra")


def watched(call, *args):
    with profile(mode="gpu", kernels=True) as result:
        completed(call(*args))
    return result


@pytest.mark.parametrize("name", CLASSES)
def test_each_gpu_call_runs_kernels_and_each_fallback_none(name):
    model = make(name)
    X, y = data_for(model)
    for method in methods_of(model):
        result = watched(getattr(model, method), *arguments(model, method, X, y))
        kinds = {row.kind for row in result.kernel_times.values() if row.seconds > 0}
        only_loads = method == "fit" and ("Neighbors" in name or name in ONLY_CHECK)
        assert (result.pct, ("copy" if only_loads else "kernel") in kinds) == (100, True), method
    odd = np.longdouble if name in ("PowerTransformer", "TfidfTransformer") else np.float16
    result = watched(fitted, model, X.astype(odd), y)
    assert (result.pct, result.kernel_times) == (0, {})


@pytest.mark.parametrize("model", [Ridge(positive=True), GaussianProcessRegressor()], ids=repr)
def test_a_refused_model_runs_nothing(model):
    X, y = data_for(model)
    result = watched(lambda: model.fit(X, y).predict(X))
    assert (result.cpu_calls, result.kernel_times) == (2, {})


@pytest.mark.parametrize("rows", [1000, 300_000, 1_200_000])
def test_the_bytes_and_times_that_we_report_are_those_that_cupti_saw(rows):
    X = np.ones((rows, 8))
    scaler = StandardScaler().fit(X)
    result = watched(scaler.transform, X)
    seen = [
        result.kernel_times[f"copy {way}"].bytes for way in ("host to device", "device to host")
    ]
    assert list(result.transfers[:2]) == pytest.approx(seen, abs=256)
    assert X.nbytes / 3 < result.transfers.peak_bytes
    kernels = sum(row.seconds for row in result.kernel_times.values() if row.kind == "kernel")
    assert 0 < kernels < result.calls["StandardScaler.transform"].gpu_seconds


def test_nothing_is_said_to_be_dropped_from_an_ordinary_run():
    X, y = data_for(Ridge())
    result = watched(lambda: [Ridge().fit(X, y) for _ in range(200)])
    assert result.kernel_times
    assert "CUPTI dropped" not in str(result)


def test_profiles_nest_and_pause():
    X, y = data_for(Ridge())
    with profile(mode="gpu", kernels=True) as outer:
        inner = watched(Ridge().fit, X, y)
        outer.pause()
        Ridge().fit(X, y)
        outer.resume()
        Ridge().fit(X, y)
    assert outer.kernel_times["center_rows"].count == 2 * inner.kernel_times["center_rows"].count


def test_a_trace_puts_each_kernel_inside_its_call(project):
    project.write("def test_a(): gpu(); cpu(); gpu()")
    project.run("--gpu-mode=gpu", "--gpu-report=trace", "-n2", fresh=True).assert_outcomes(passed=1)
    events = json.loads((project.path / "gpuaccel-trace.json").read_text())["traceEvents"]
    calls, kernels = ([e for e in events if e.get("cat") == kind] for kind in ("gpu", "kernel"))
    inside = [[k for k in kernels if 0 < k["ts"] - c["ts"] < c["dur"]] for c in calls]
    assert [bool(each) for each in inside] == [True, True]
    assert sum(map(len, inside)) == len(kernels)


HEARS_NVTX = """
from cupti import cupti
from pytest_gpuaccel import region
def test_a():
    with region("train"): gpu()
names = []
def receive(records): names.extend(record.name for record in records)
cupti.activity_register_callbacks(lambda: (1 << 20, 0), receive)
cupti.activity_enable(cupti.ActivityKind.MARKER)
def test_b():
    cupti.activity_flush_all(1)
    assert {"test_a.py::test_a", "train", "Ridge.fit"} <= set(names)
"""


def test_nvtx_ranges_reach_a_tool(project, monkeypatch):
    libraries = [found for path in sys.path for found in Path(path).glob("nvidia/**/libcupti.so*")]
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(libraries[0]))
    project.write(HEARS_NVTX)
    project.run("--gpu-mode=gpu", "--gpu-accel", fresh=True).assert_outcomes(passed=2)
