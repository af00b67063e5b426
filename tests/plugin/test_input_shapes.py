"""Reports give the shape of each call's input."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pytest_gpuaccel.dispatch.calls.input_shapes import shapes_of
from pytest_gpuaccel.reports.wording import shapes_phrase
from pytest_gpuaccel.results.shapes import Shapes, spanning

TESTS = """
import subprocess, sys
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
def test_batches():
    model = cpu()
    for n in (5, 1, 20, 7): model.predict(X=X[:n])
def test_steps(): make_pipeline(PolynomialFeatures(), Ridge()).fit(X, y)
def test_workers(): cross_val_score(Ridge(), X, y, cv=4, n_jobs=2)
def test_child(): subprocess.run([sys.executable, "-c", "import test_a; test_a.gpu()"])
"""


@pytest.mark.parametrize("mode", ["gpu", "predict"])
def test_each_call_has_its_shape_wherever_it_ran(mode, project, gpuaccel):
    project.write(TESTS)
    reports = "--gpu-report=trace", "--gpu-report=html"
    result = project.record(f"--gpu-mode={mode}", "--gpu-backend=standin", *reports)
    assert {
        name: [(call.get("smallest_shape"), call["shape"]) for call in test["calls"]]
        for name, test in result.tests.items()
    } == {
        "test_batches": [(None, [30, 3]), ([1, 3], [20, 3])],
        "test_steps": [(None, [30, 3]), (None, [30, 10])],
        "test_workers": [([22, 3], [23, 3]), ([7, 3], [8, 3])],
        "test_child": [(None, [30, 3])],
    }
    assert "1 to 20 x 3" in gpuaccel("report", "report.json", "--report=term-full")[1]
    assert "1 to 20 x 3" in (project.path / "gpuaccel.html").read_text()
    events = json.loads((project.path / "gpuaccel-trace.json").read_text())["traceEvents"]
    assert "7 x 3" in {event.get("args", {}).get("input") for event in events}


class Odd:
    def __init__(self, shape):
        self._shape = shape

    @property
    def shape(self):
        return self._shape()


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (np.zeros((1200, 3)), "1,200 x 3"),
        (pd.DataFrame(np.zeros((4, 2))), "4 x 2"),
        (sparse.eye(5, 7).tocsr(), "5 x 7"),
        ([[1, 2], [3, 4], [5, 6]], "3 x 2"),
        (["one", "two"], "2"),
        ([], "0"),
        (iter(["one"]), "-"),
        (None, "-"),
        (Odd(lambda: (float("nan"), 3)), "-"),
        (Odd(lambda: 1 / 0), "-"),
    ],
)
def test_any_input_has_a_shape_or_none(data, shown):
    assert shapes_phrase(shapes_of(data)) == shown


def test_the_order_of_calls_does_not_change_their_range():
    each = [Shapes(shape, shape) for shape in [(2, 6), (3, 4), (12,), (6, 2)]]
    assert all(spanning(a, b) == spanning(b, a) for a in each for b in each)
    assert shapes_phrase(spanning(each[0], each[1])) == "2 x 6 to 3 x 4"
