import asyncio
import io
import json
import pdb
import sys
import textwrap
import threading
import time

import pytest

from pytest_gpuaccel import profile

IMPORTS = """
import asyncio, threading, time
from joblib import Parallel, delayed
from pytest_gpuaccel import profile
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
X = np.random.default_rng(0).normal(size=(20, 3)); y = X[:, 0]
"""


@pytest.fixture
def lines_of(tmp_path):
    """Profile a program. Gives its lines, by the comment at the end of each."""

    def run(source, **names):
        path = tmp_path / "program.py"
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        exec(IMPORTS, names)
        with profile(mode="predict", lines=True) as run.result:
            exec(
                compile(path.read_text(), str(path), "exec"),
                names | {"__name__": "__main__", "__file__": path},
            )
        own = [line for line in run.result.lines if line.file == path.as_posix()]
        return {line.source.rpartition("# ")[2]: line for line in own if "# " in line.source}

    return run


def hits(lines):
    return {name: line.hits for name, line in lines.items()}


def calls(lines):
    return {name: (line.gpu_calls, line.cpu_calls) for name, line in lines.items()}


def test_a_statement_is_hit_once_each_time_that_it_runs(lines_of):
    lines = lines_of("""
        def halves(n):
            for i in range(n):
                yield i / 2  # yield
        for value in halves(3):  # for
            total = sum(
                [1 for _ in range(5)],
                start=0,
            )  # long
            with open(__file__):  # with
                pass  # body
            if value > 9:  # if
                pass  # never
        try:
            {}[0]  # raises
        except KeyError:  # except
            match value:
                case 0: pass  # wrong
                case _: pass  # right
    """)
    assert hits(lines) == {
        **dict.fromkeys(["yield", "long", "with", "body", "if"], 3),
        **dict.fromkeys(["raises", "except", "wrong", "right"], 1),
        "for": 4,
    }


def test_a_call_counts_on_its_line_and_on_those_that_led_there(lines_of):
    lines = lines_of("""
        def train(**options):
            return Ridge(**options).fit(X, y)  # site
        train()  # gpu
        train(positive=True)  # cpu
        X.sum()  # none
        GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2, n_jobs=2).fit(X, y)  # workers
    """)
    assert calls(lines) == {
        "site": (1, 1),
        "gpu": (1, 0),
        "cpu": (0, 1),
        "none": (0, 0),
        "workers": (9, 0),
    }
    assert [lines[name].time_pct for name in ("gpu", "cpu", "none")] == [100, 0, None]


def test_time_is_inclusive_and_the_slow_line_is_the_one_that_spent_it(lines_of):
    began = time.perf_counter()
    lines = lines_of("""
        def descend(depth):
            if depth:
                return descend(depth - 1)  # recursive
            time.sleep(0.05)  # sleeps
        descend(5)  # caller
    """)
    elapsed = time.perf_counter() - began
    assert 0.05 <= lines["sleeps"].seconds <= lines["recursive"].seconds
    assert lines["recursive"].seconds <= lines["caller"].seconds
    assert sum(line.own_seconds for line in lines_of.result.lines) <= elapsed
    assert lines["sleeps"].slow
    assert " * time.sleep(0.05)" in str(lines_of.result)


def test_the_users_code_is_followed_inside_estimators_and_on_new_threads(lines_of):
    lines = lines_of("""
        def double(X):
            return 2 * X  # function
        class Own(Ridge):
            def fit(self, X, y):
                self.helper_ = Ridge().fit(X, y)  # method
                return self
        make_pipeline(FunctionTransformer(double), Own()).fit(X, y)  # pipeline
        def work():
            Ridge().fit(X, y)  # thread
        thread = threading.Thread(target=work); thread.start(); thread.join()
    """)
    assert hits(lines) == {"function": 1, "method": 1, "pipeline": 1, "thread": 1}
    assert calls(lines)["pipeline"] == (1, 2)
    assert calls(lines)["thread"] == (1, 0)


@pytest.mark.parametrize("pool", ["threading", "loky"])
def test_the_line_that_starts_parallel_work_has_its_calls(pool, lines_of):
    source = """
        def work(): return make_pipeline(Ridge(positive=True)).fit(X, y)
        def spread():
            Parallel(2, pool)(delayed(work)() for _ in range(3))  # starts
        spread()  # caller
        for _ in range(4):
            work()  # one line
    """
    found = calls(lines_of(source, pool=pool))
    assert found == {"starts": (0, 3), "caller": (0, 3), "one line": (0, 4)}


def test_overlapping_tasks_keep_their_own_lines():
    async def follow(worker_indices):
        with profile(mode="predict", lines=True) as result:
            for _ in range(worker_indices):
                await asyncio.sleep(0)
        return [line.hits for line in result.lines if "await" in line.source]

    async def both():
        return await asyncio.gather(follow(1), follow(5))

    assert asyncio.run(both()) == [[1], [5]]


def test_nested_profiles_each_see_their_own_lines_and_leave_no_tracer():
    before = sys.gettrace(), threading.gettrace()
    with profile(mode="predict", lines=True) as outer:
        first = 1
        with profile(lines=True) as inner:
            second = first
        third = second
    assert (sys.gettrace(), threading.gettrace(), third) == (*before, 1)
    assignments = [
        [line.source.split()[0] for line in each.lines if " = " in line.source and line.hits == 1]
        for each in (outer, inner)
    ]
    assert assignments == [["first", "second", "third"], ["second"]]


def test_another_trace_function_gets_every_line_and_is_put_back(lines_of):
    heard = []

    def tracer(frame, event, arg):
        if frame.f_code.co_filename.endswith("program.py") and event == "line":
            heard.append(frame.f_lineno)
        return tracer

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        lines = lines_of("a = 1  # a\nRidge().fit(X, y)  # b\nc = 3  # c")
        after = sys.gettrace()
    finally:
        sys.settrace(before)
    assert (heard, after, hits(lines)) == ([1, 2, 3], tracer, {"a": 1, "b": 1, "c": 1})


def test_a_debugger_can_stop_step_and_continue(lines_of):
    shown = io.StringIO()
    commands = io.StringIO("next\nnext\np value * 21\ncontinue\n")
    debugger = pdb.Pdb(stdin=commands, stdout=shown, nosigint=True, readrc=False)
    source = """
        def work():
            debugger.set_trace()
            value = 2  # stepped
            Ridge().fit(X, y)  # fitted
            value += 0
            value += 0  # continued
        work()
        work = None  # outer
    """
    lines = lines_of(source, debugger=debugger)
    assert "(Pdb) 42\n" in shown.getvalue()
    assert hits(lines) == {"stepped": 1, "fitted": 1, "continued": 1, "outer": 1}


SUITE = """
@pytest.fixture(scope="module")
def model():
    yield gpu()
    cpu()  # teardown
@pytest.mark.parametrize("n", range(3))
def test_a(model, n):
    model.predict(X)  # body
@pytest.mark.no_gpu_accel
def test_b():
    cpu()  # exempt
"""


def stored_lines(project):
    lines = json.loads((project.path / "report.json").read_text())["lines"]
    return {
        line["source"].rpartition("# ")[2]: (line["hits"], line["gpu_calls"], line["cpu_calls"])
        for line in lines
        if "# " in line["source"]
    }


def test_the_report_covers_tests_and_fixtures_and_renders_again(project, gpuaccel):
    project.write(SUITE)
    result = project.record("--gpu-report=lines", "--gpu-report=lines:first")
    result.stdout.re_match_lines(
        [r"=+ Line profile \(predicted\)", r" +\d+ +3 .* 3/0 +100% . model.predict", "Total: "]
    )
    assert stored_lines(project) == {"teardown": (1, 0, 1), "body": (3, 3, 0)}
    gpuaccel("report", "report.json", "--report=lines:again")
    assert (project.path / "again").read_text() == (project.path / "first").read_text()


@pytest.mark.usefixtures("every_plugin")
def test_under_xdist_and_coverage_both_tools_see_every_line(project):
    project.write(SUITE)
    options = "-n2", "--cov=.", "--cov-fail-under=100", "--gpu-report=lines"
    assert project.record(*options, fresh=True).ret == 0
    assert stored_lines(project)["body"] == (3, 3, 0)


def test_a_report_with_no_line_profile_lists_the_lines_of_calls(project, gpuaccel):
    project.write("def test_a(): cpu()")
    project.record()
    _, text = gpuaccel("report", "report.json", "--report=lines")
    assert "def cpu(): return Ridge" in text
    assert "No line profile was taken" in " ".join(text.split())
