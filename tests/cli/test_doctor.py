import json
import sys
from unittest import mock

import pytest


@pytest.mark.parametrize(
    ("state", "fix"),
    [
        ({"driver": False}, "install one from nvidia.com/drivers"),
        ({"status": 100}, "CUDA_VISIBLE_DEVICES is ''"),
        ({"version": 11080}, "upgrade to 12 or later"),
        ({"version": 12040}, "run: pip install 'cupy-cuda12x[ctk]'"),
        (
            {"wheels": ("cupy-cuda12x", "cupy-cuda13x")},
            "run: pip uninstall -y cupy-cuda12x cupy-cuda13x && pip install 'cupy-cuda13x[ctk]'",
        ),
        (
            {"wheels": ("cupy-cuda13x",), "version": 12040},
            "run: pip uninstall -y cupy-cuda13x && pip install 'cupy-cuda12x[ctk]'",
        ),
    ],
)
def test_it_gives_the_fix_in_text_and_in_json(state, fix, machine, gpuaccel):
    machine(**state)
    code, text = gpuaccel("doctor")
    assert (code, fix in " ".join(text.split())) == (1, True)
    code, text = gpuaccel("doctor", "--json")
    found = json.loads(text)
    assert (code, found["gpu_mode"], found["measurements"]) == (1, False, None)
    assert any(
        fix in f"{c['text']} run: {c['command']}"
        for c in found["checks"]
        if c["status"] == "failed"
    )


def test_a_missing_cuda_library_is_named_with_the_wheel_that_brings_it(
    machine, gpuaccel, monkeypatch
):
    machine(version=13000)
    cupy = mock.MagicMock(__version__="14")
    cupy.cuda.runtime.memGetInfo.return_value = 1 << 30, 1 << 30
    cupy.cuda.runtime.runtimeGetVersion.return_value = 12090
    cupy.linalg.eigh.side_effect = ImportError("libcusolver.so.11: cannot open")
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    checks = json.loads(gpuaccel("doctor", "--json")[1])["checks"]
    (failed,) = (check for check in checks if check["status"] == "failed")
    assert failed["name"] == "cuSOLVER"
    assert failed["command"] == "pip install 'cupy-cuda12x[ctk]'"


@pytest.mark.gpu
def test_it_measures_a_gpu_and_goes_on_past_sizes_that_fail(gpuaccel):
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.set_limit(size=pool.used_bytes() + (600 << 20))
    try:
        (code, text), (_, shown) = gpuaccel("doctor", "--json"), gpuaccel("doctor")
    finally:
        pool.set_limit(size=0)
    measured = json.loads(text)["measurements"]
    *copies, largest = measured.pop("copies")
    errors = measured.pop("errors")
    assert (code, copies[0]["bytes"], largest.pop("bytes")) == (0, 64, 1 << 30)
    assert list(largest.values()) == [None] * len(errors) == [None] * 3
    assert all(each["seconds"] > 0 for row in copies for each in list(row.values())[1:])
    assert [value > 0 for value in measured.values()] == [True] * 6
    assert "Failed: host_to_device, 1,073,741,824 B: OutOfMemoryError" in shown
