import asyncio
import json
import subprocess
import sys
import threading
from html.parser import HTMLParser

import numpy as np
import pytest
from joblib import Parallel, delayed
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from pytest_gpuaccel import GpuAccelError, install, profile, region

X = np.random.default_rng(0).normal(size=(20, 3))
y = X[:, 0]


def gpu():
    return Ridge().fit(X, y)


def cpu():
    return Ridge(positive=True).fit(X, y)


def counts(figures):
    return figures.gpu_calls, figures.cpu_calls


def region_counts(result):
    return {name: (row.hits, *counts(row)) for name, row in result.regions.items()}


def test_the_accessors_agree_with_the_records(predicted):
    gpu().predict(X)
    for _ in range(2):
        cpu()
    assert {name: counts(row) for name, row in predicted.calls.items()} == {
        "Ridge.fit": (1, 2),
        "Ridge.predict": (1, 0),
    }
    assert predicted.calls["Ridge.fit"].pct == 33.33
    (fallback,) = predicted.fallbacks
    assert (fallback.method, fallback.code, fallback.count) == ("fit", "unsupported-parameter", 2)
    assert fallback.seconds == predicted.calls["Ridge.fit"].cpu_seconds > 0
    (line,) = (line for line in predicted.lines if line.cpu_calls)
    assert (f"{line.file}:{line.line}", line.hits) == (fallback.site, None)
    assert line.source == "return Ridge(positive=True).fit(X, y)"
    assert (predicted.transfers, predicted.kernel_times) == ((0, 0, 0), {})
    predicted.pause()
    assert json.loads(json.dumps(predicted.to_dict())) == predicted.to_dict()


def test_the_frame_has_a_row_for_each_record_and_its_columns_when_empty(predicted, monkeypatch):
    columns = list(predicted.to_frame())
    with region("a"):
        gpu(), cpu()
    frame = predicted.to_frame()
    assert list(frame) == columns
    assert frame[["target", "region", "predicted", "count"]].to_numpy().tolist() == [
        ["gpu", "a", True, 1],
        ["cpu", "a", True, 1],
    ]
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(GpuAccelError, match="pip install pandas"):
        predicted.to_frame()


def test_html_says_predicted_and_keeps_users_text_as_text():
    attack = "<script>alert(1)</script>"
    with profile(mode="predict", lines=True) as result, region(attack):
        type(attack, (Ridge,), {})(positive=True).fit(X, y)  # <img src=x>
    tags, text = set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), text.append
    parser.feed(result._repr_html_())
    assert "table" in tags
    assert tags.isdisjoint({"script", "img"})
    assert {attack, f"{attack}.fit", "GPU coverage (predicted)"} <= set(text)
    assert any("<img src=x>" in each for each in text)


def test_an_exception_propagates_and_keeps_the_results():
    with pytest.raises(KeyError), profile(mode="predict", lines=True) as result, region("a"):  # noqa: PT012
        gpu()
        raise KeyError
    cpu()
    assert region_counts(result) == {"a": (1, 1, 0)}
    assert "raise KeyError" in str(result)


def test_transfers_are_counted_for_each_method(backend):
    data = np.ones((1000, 8))
    with profile(mode="gpu", backend=backend) as result:
        StandardScaler().fit(data).transform(data)
        cpu()
    moved = result.calls["StandardScaler.transform"].transfers
    assert data.nbytes <= moved.bytes_to_gpu < 1.01 * data.nbytes
    assert moved.bytes_from_gpu == data.nbytes
    assert result.calls["Ridge.fit"].transfers == (0, 0, 0)
    assert 2 * data.nbytes <= result.transfers.bytes_to_gpu < 2.02 * data.nbytes
    assert "Moved 125 KiB to the GPU" in str(result)
    with pytest.raises(GpuAccelError, match="kernels=True"):
        _ = result.kernel_times


def test_kernels_without_the_extra_get_one_line(machine, monkeypatch):
    machine()
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setitem(sys.modules, "cupti.cupti", None)
    with (
        pytest.raises(GpuAccelError, match=r"^[^\n]*pytest-gpuaccel\[cupti\]'$"),
        profile(mode="predict", kernels=True),
    ):
        pass


def test_a_prediction_has_no_kernels_and_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupti.cupti", object())
    with profile(mode="predict", kernels=True) as result:
        gpu()
    assert result.kernel_times == {}
    assert "No kernel ran in a prediction" in str(result)


class TestDecorator:
    def test_it_adds_up_calls_and_counts_a_recursive_one_once(self):
        @profile(mode="predict")
        def train(depth):
            """Its own words."""
            return train(depth - 1) if depth else gpu()

        assert repr(train.profile) == "<Profile: not started>"
        assert isinstance(train(3), Ridge)
        cpu()
        train(0)
        assert (counts(train.profile), train.__doc__) == ((2, 0), "Its own words.")

    def test_it_needs_no_parentheses(self):
        install(mode="predict")
        train = profile(cpu)
        train()
        assert counts(train.profile) == (0, 1)

    def test_threads_share_it(self):
        train = profile(mode="predict", lines=True)(gpu)
        threads = [threading.Thread(target=lambda: [train() for _ in range(5)]) for _ in range(4)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        assert counts(train.profile) == (20, 0)
        assert [(line.hits, line.gpu_calls) for line in train.profile.lines] == [(20, 20)]
        assert "lost" not in train.profile.to_dict()

    def test_it_can_go_to_a_worker_process(self, predicted):
        train = profile(lambda: Ridge().fit(np.eye(2), [0, 1]))
        Parallel(2)(delayed(train)() for _ in range(2))
        assert counts(predicted) == (2, 0)

    def test_a_coroutine_and_a_generator_are_recorded_as_they_run(self):
        result = profile(mode="predict")

        @result
        async def waits():
            await asyncio.sleep(0)
            gpu()

        @result
        def yields():
            try:
                yield (yield gpu())
            except KeyError:
                yield gpu()

        asyncio.run(waits())
        steps = yields()
        next(steps)
        cpu()
        assert steps.send(7) == 7
        steps.throw(KeyError)
        steps.close()
        assert counts(result) == (3, 0)

    def test_it_never_mixes_a_prediction_with_a_measurement(self):
        train = profile()(gpu)
        with profile(mode="predict"):
            train()
        with profile(mode="gpu", backend="standin"), pytest.raises(GpuAccelError, match="mode"):
            train()

    @pytest.mark.parametrize("given", ["predict", Ridge])
    def test_anything_but_a_function_is_refused(self, given):
        with pytest.raises(GpuAccelError, match="expected a function"):
            profile(given)


class TestPausing:
    def test_paused_and_stopped_work_is_left_out_but_still_dispatched(self):
        with profile(mode="gpu", backend="standin", lines=True) as result:
            gpu()
            result.pause()
            with region("unseen"), profile() as inner:
                cpu(), gpu()
            result.resume()
            gpu()
            result.stop()
            cpu()
            with pytest.raises(GpuAccelError, match="stopped"):
                result.resume()
        assert (counts(result), result.regions) == ((2, 0), {})
        assert (counts(inner), inner.to_dict()["backend"]) == ((1, 1), "standin")
        assert not any("cpu()" in line.source for line in result.lines)

    @pytest.mark.parametrize("action", ["pause", "stop"])
    def test_it_hides_nothing_from_the_gate(self, action, project):
        project.write(f"""
            from pytest_gpuaccel import profile
            @pytest.mark.require_gpu
            def test_a():
                with profile() as result:
                    gpu(); result.{action}(); cpu()
                assert result.pct == 100
        """)
        result = project.run()
        result.assert_outcomes(failed=1)
        result.stdout.fnmatch_lines(["*50% of calls (1 of 2) on the GPU*"])


class TestRegions:
    def test_they_nest_with_their_own_shares_and_times(self, predicted):
        fit = region("fit")(gpu)
        with region("train"):
            fit(), fit()
            with region("check"):
                cpu()
        with region("load"):
            pass
        fit()
        assert list(region_counts(predicted).items()) == [
            ("train", (1, 2, 1)),
            ("train/fit", (2, 2, 0)),
            ("train/check", (1, 0, 1)),
            ("load", (1, 0, 0)),
            ("fit", (1, 1, 0)),
        ]
        train, inner = predicted.regions["train"], predicted.regions["train/fit"]
        assert train.seconds > inner.seconds > inner.gpu_seconds > 0
        assert (train.pct, predicted.regions["load"].pct) == (66.67, None)
        assert "\n  check " in str(predicted)

    def test_one_that_is_still_open_has_calls_and_no_time(self, predicted):
        with region("a"):
            gpu()
            assert region_counts(predicted) == {"a": (None, 1, 0)}

    def test_one_object_serves_interleaved_tasks(self, predicted):
        shared = region("shared")

        async def work(name, call):
            with region(name), shared:
                await asyncio.sleep(0)
                call()

        async def both():
            await asyncio.gather(work("a", gpu), work("b", cpu))

        asyncio.run(both())
        found = region_counts(predicted)
        assert (found["a/shared"], found["b/shared"]) == ((1, 1, 0), (1, 0, 1))

    @pytest.mark.parametrize("pool", ["threading", "loky"])
    def test_they_follow_work_into_pools(self, pool, predicted):
        def work():
            with region("inner"):
                Ridge().fit(np.eye(2), [0, 1])

        with region("outer"):
            Parallel(2, backend=pool)(delayed(work)() for _ in range(3))
        assert region_counts(predicted) == {"outer": (1, 3, 0), "outer/inner": (3, 3, 0)}

    def test_they_follow_work_into_a_child_python(self, predicted):
        code = (
            "from pytest_gpuaccel import region; from sklearn.linear_model import Ridge\n"
            "with region('inner'): Ridge().fit([[0], [1]], [0, 1])"
        )
        with profile() as result, region("outer"):
            subprocess.run([sys.executable, "-c", code], check=True)
        assert region_counts(result) == {"outer": (1, 1, 0), "outer/inner": (1, 1, 0)}

    def test_with_dispatch_off_one_does_nothing(self):
        assert isinstance(region("a")(gpu)(), Ridge)

    @pytest.mark.parametrize("name", ["", None, gpu])
    def test_a_name_is_needed(self, name):
        with pytest.raises(GpuAccelError, match="expected a name"):
            region(name)

    def test_a_tests_regions_reach_the_summary_and_the_json(self, project, gpuaccel):
        project.write("""
            from pytest_gpuaccel import region
            def test_a(gpu_profile):
                with region("fit"): gpu(); cpu()
                assert gpu_profile.regions["fit"].pct == 50
        """)
        result = project.record()
        result.assert_outcomes(passed=1)
        result.stdout.re_match_lines([r"fit +1 .* 1 +1 +50% "])
        assert [call["region"] for call in result.tests["test_a"]["calls"]] == [["fit"]] * 2
        assert "\nfit  " in gpuaccel("report", "report.json")[1]
