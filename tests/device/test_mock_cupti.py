"""Getting CUPTI's bindings, and what is said of records that it loses, with no GPU."""

import sys
import types

import pytest

from pytest_gpuaccel import GpuAccelError, profile
from pytest_gpuaccel.device import activity

EXTRA = "pip install 'pytest-gpuaccel[cupti]'"
FOR_12 = f"{EXTRA} 'cupti-python<13'"
NONE_FOR_12 = "for CUDA 12 they are not available here, only on x86-64 with Python 3.11 or 3.12"


@pytest.mark.parametrize(
    ("state", "host", "python", "advice"),
    [
        ({"version": 13000}, "Linux aarch64", (3, 14), EXTRA),
        ({"version": 12080}, "Linux x86_64", (3, 12), FOR_12),
        ({"wheels": ("cupy-cuda12x",)}, "Linux x86_64", (3, 11), FOR_12),
        ({"gpus": [(7, 0)]}, "Linux x86_64", (3, 12), FOR_12),
        ({"version": 12080}, "Linux x86_64", (3, 13), NONE_FOR_12),
        ({"version": 12080}, "Linux aarch64", (3, 12), NONE_FOR_12),
        ({}, "Windows AMD64", (3, 12), "they are not available on this system, only on Linux"),
    ],
)
def test_the_advice_is_for_the_cuda_in_use(state, host, python, advice, machine, monkeypatch):
    machine(**state)
    system, processor = host.split()
    monkeypatch.setitem(sys.modules, "cupti.cupti", None)
    monkeypatch.setattr(activity, "sys", types.SimpleNamespace(version_info=python))
    monkeypatch.setattr(
        activity,
        "platform",
        types.SimpleNamespace(system=lambda: system, machine=lambda: processor),
    )
    with pytest.raises(GpuAccelError) as raised, profile(mode="predict", kernels=True):
        pass
    assert str(raised.value) == f"kernel times need NVIDIA's CUPTI bindings: {advice}"
