"""Getting CUPTI's bindings, and what is said of records that it loses, with no GPU."""

import ctypes
import enum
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


class MockCupti:
    """At each flush it delivers one timed fill, and loses what it has been told to."""

    ActivityKind = enum.IntEnum("ActivityKind", "CONCURRENT_KERNEL MEMCPY MEMSET MARKER")

    def __init__(self, dropped=0, untimed_kind=None):
        self.dropped, self.untimed_kind = dropped, untimed_kind
        self.activity_enable = self.activity_disable = lambda kind: None
        self.get_timestamp = lambda: 3000

    def activity_register_callbacks(self, request, complete):
        self.complete = complete

    def activity_flush_all(self, flag):
        records = [("MEMSET", 1000, 2000)]
        if self.untimed_kind:
            records.append((self.untimed_kind, 0, 0))
        self.complete(
            types.SimpleNamespace(
                kind=self.ActivityKind[kind], start=start, end=end, device_id=0, stream_id=0
            )
            for kind, start, end in records
        )

    def activity_get_num_dropped_records(self, context, stream_id, address):
        ctypes.c_size_t.from_address(address).value, self.dropped = self.dropped, 0


@pytest.mark.parametrize(
    ("loss", "notes"),
    [
        ({}, 0),
        ({"dropped": 3}, 1),
        ({"untimed_kind": "CONCURRENT_KERNEL"}, 1),
        ({"untimed_kind": "MARKER"}, 0),
    ],
    ids=["none", "no buffer", "no timestamps", "another tool's"],
)
def test_dropped_records_are_reported_once(loss, notes, project, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupti.cupti", MockCupti(**loss))
    project.write("def test_a(): gpu()\ndef test_b(): gpu()")
    result = project.record("--gpu-mode=gpu", "--gpu-backend=standin", "--gpu-report=trace")
    result.assert_outcomes(passed=2)
    assert result.stdout.str().count("CUPTI dropped records") == notes
    assert len(result.report.get("profile_notes", ())) == notes


def test_a_profile_keeps_the_records_that_arrived_and_says_that_others_did_not(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupti.cupti", MockCupti(dropped=1))
    with profile(mode="gpu", backend="standin", kernels=True) as result:
        pass
    assert list(result.kernel_times) == ["fill memory"]
    assert "CUPTI dropped records" in str(result)
