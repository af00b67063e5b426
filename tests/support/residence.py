"""Running a job with its data kept on the device, and again with each step through the host."""

from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from parity import assert_same, outcome, records

from pytest_gpuaccel import profile
from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.engine.residency import ResidentArray


class Run(NamedTuple):
    result: object
    warned: list
    records: dict
    uploaded: int
    downloaded: int


def _no_download_by_attribute(array, name):
    if not name.startswith("_") and hasattr(np.ndarray, name):
        pytest.fail(f"scikit-learn read a resident array's {name}, which downloads it")
    raise AttributeError(name)


def run(job, backend, *, resident=True):
    find_backend(backend).take_usage()  # what a test before has moved outside any call
    with (
        mock.patch.object(find_backend(backend), "keeps_data", resident),
        mock.patch.object(ResidentArray, "__getattr__", _no_download_by_attribute),
        profile(mode="gpu", backend=backend) as measured,
    ):
        result, warned = outcome(job)
    usage = measured.to_dict().get("transfers", {}).values()
    moved = (sum(each[key] for each in usage) for key in ("bytes_to_gpu", "bytes_from_gpu"))
    return Run(result, warned, records(measured), *moved)


def same_as_through_the_host(job, backend, tolerance=0):
    """Both runs, which must differ only in the bytes that they move."""
    kept, plain = run(job, backend), run(job, backend, resident=False)
    assert (kept.records, kept.warned) == (plain.records, plain.warned)
    assert_same(kept.result, plain.result, tolerance)
    return kept, plain


def same_as_sklearn(job, backend, tolerance=1e-9):
    """The run with resident data, which also has the records of one without."""
    kept, _ = same_as_through_the_host(job, backend, tolerance)
    expected, warned = outcome(job)
    assert kept.warned == warned
    assert_same(kept.result, expected, tolerance)
    return kept
