import json
import random
from unittest import mock

import standin

from pytest_gpuaccel.reports import trace
from pytest_gpuaccel.results.detail import Detail
from pytest_gpuaccel.results.records import Span
from pytest_gpuaccel.results.run import Origin, RunResults

SUITE = """
from sklearn.model_selection import cross_val_score
from pytest_gpuaccel import region
@pytest.mark.parametrize("n", ['"</b>'])
def test_a(n):
    with region("fit"):
        gpu(); cpu()
    {more}
"""


def bars(text):
    return [event for event in json.loads(text)["traceEvents"] if event["ph"] == "X"]


def ends(bar):
    return round(bar["ts"] * 1000), round((bar["ts"] + bar["dur"]) * 1000)


def holds(outer, inner):
    return ends(outer)[0] <= ends(inner)[0] and ends(inner)[1] <= ends(outer)[1]


def test_a_test_holds_its_regions_and_calls_and_its_workers_have_their_own_tracks(project):
    project.write(SUITE.format(more="cross_val_score(Ridge(), X, y, cv=2, n_jobs=2)"))
    project.run("--gpu-report=trace:out/trace.json").assert_outcomes(passed=1)
    test, region, gpu, cpu, driver, *others = bars(
        (project.path / "out" / "trace.json").read_text()
    )
    assert [bar["name"] for bar in (test, region, gpu, cpu)] == [
        'test_a.py::test_a["</b>]',
        "fit",
        "Ridge.fit [GPU, predicted]",
        "Ridge.fit [CPU, predicted]",
    ]
    assert (holds(test, region), holds(region, gpu), holds(region, cpu)) == (True, True, True)
    assert driver["name"].startswith("sklearn.model_selection.cross_val_score")
    assert cpu["args"]["code"] == "unsupported-parameter"
    assert [(holds(test, bar), bar["pid"] == test["pid"]) for bar in others] == [(True, False)] * 4


def test_ranges_for_nsight_mark_the_same(project):
    project.write(SUITE.format(more=""))
    device = standin.NumpyDevice
    with (
        mock.patch.object(device, "begin_range", side_effect=range(9)) as begin,
        mock.patch.object(device, "end_range") as end,
    ):
        project.run("--gpu-accel", "--gpu-mode=gpu", "--gpu-backend=standin")
    names = [call.args[0] for call in begin.mock_calls]
    assert names == ['test_a.py::test_a["</b>]', "fit", "Ridge.fit", "Ridge.fit"]
    assert [call.args[0] for call in end.mock_calls] == [2, 3, 1, 0]


def test_no_two_bars_on_a_track_cross():
    draw = random.Random(0)
    spans = [Span("region", "r", draw.random(), draw.random() / 5, 1, "t", {}) for _ in range(200)]
    drawn = bars(trace.render(RunResults(Origin("predict", "cupy"), detail=Detail(spans=spans))))
    assert len(drawn) == 200
    for index, a in enumerate(drawn):
        for b in drawn[index + 1 :]:
            assert a["tid"] != b["tid"] or holds(a, b) or ends(a)[1] <= ends(b)[0]


def test_a_stored_report_cannot_give_one(gpuaccel):
    code, text = gpuaccel("report", "--report=trace")
    assert (code, "holds no timeline" in text) == (4, True)
