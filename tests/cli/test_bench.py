from pathlib import Path

import pytest
from samples import CLASSES

from pytest_gpuaccel.benchmarking import workloads
from pytest_gpuaccel.benchmarking.sweep import Sweep
from pytest_gpuaccel.dispatch import context, startup
from pytest_gpuaccel.dispatch.nesting import computes_nothing
from pytest_gpuaccel.reports.timings import markdown
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.results.timings import Timing, wins_from


def sweep(time, max_seconds=10):
    return Sweep(
        startup.create_dispatcher(Origin("gpu", "standin"), Path.cwd()), time, 4, max_seconds
    )


@pytest.mark.parametrize("name", CLASSES)
def test_every_estimator_has_a_workload_that_belongs_on_the_gpu(name, predicted):
    X = workloads.normal(40, 4)
    model = workloads.model_for(name, X)
    fit = model.fit_transform if computes_nothing(model, "fit") else model.fit
    fit(*workloads.data_for(model, X))
    assert predicted.pct == 100


def test_each_side_is_timed_where_it_belongs_and_slow_sizes_are_skipped():
    def time(call):
        call()
        return 1.0 if context.scope_of(context.current()).dispatcher else 2.0

    small, large = sweep(time).over("Ridge", "float64", [100, 1000])
    assert small == [Timing(f"Ridge.{m}", "float64", 100, 4, 1.0, 2.0) for m in ("fit", "predict")]
    assert [each.problem for each in large] == ["skipped: over 10 s a call"]


def test_a_fallback_is_never_shown_as_a_gpu_time(monkeypatch):
    monkeypatch.setitem(workloads._PARAMETERS, "Ridge", lambda X: {"positive": True})
    (timings,) = sweep(lambda call: 0.001).over("Ridge", "float32", [50])
    assert "| - | 1.0 ms | fell back: positive=True" in "\n".join(
        markdown(Origin("gpu", "x"), timings)
    )


def test_a_size_that_fails_is_reported_and_the_rest_go_on():
    few, enough = sweep(lambda call: 0.001).over("NearestNeighbors", "float32", [2, 20])
    assert few[-1].problem.startswith("failed: Expected n_neighbors")
    assert [each.problem for each in enough] == ["", ""]


@pytest.mark.parametrize(
    ("gpu_seconds", "expected"),
    [([2, 0.5, 0.5], 20), ([0.5, 2, 0.5], 30), ([0.5, 0.5, 2], None), ([0.5, 0.5, 0], 10)],
)
def test_the_gpu_wins_from_the_size_after_its_last_loss(gpu_seconds, expected):
    timings = [Timing("a", "b", 10 * n, 1, gpu, 1) for n, gpu in enumerate(gpu_seconds, 1)]
    assert wins_from(timings) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Rigde"], "did you mean Ridge?"),
        (["GaussianProcessRegressor"], "has no GPU implementation"),
        (["--rows=10,0"], "positive whole number, got '0'"),
        (["--dtypes=int8"], "expected float32 or float64"),
    ],
)
def test_bad_input_gets_one_line(arguments, message, gpuaccel):
    code, text = gpuaccel("bench", *arguments)
    assert (code, text.count("\n"), message in text) == (4, 1, True)


def test_with_no_gpu_it_predicts_no_times(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = project.pytester.runpython_c(
        "import sys, pytest_gpuaccel.cli as c; sys.exit(c.main(['bench']))"
    )
    assert (result.ret, result.outlines, len(result.errlines)) == (4, [], 1)
    assert "bench needs a GPU" in result.errlines[0]


@pytest.mark.gpu
def test_on_a_gpu_it_prints_both_tables_and_a_progress_bar(gpuaccel):
    code, text = gpuaccel("bench", "Ridge", "PCA", "--rows=100,1e3")
    assert code == 0
    assert text.count("x |\n") == 16
    assert text.partition("The GPU wins from")[2].count("| float") == 8
    assert "0/8" in text
