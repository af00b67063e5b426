import threading
from unittest import mock

import numpy as np
import pytest
import standin
from parity import records
from sklearn.linear_model import Ridge

import pytest_gpuaccel
from pytest_gpuaccel import GpuAccelError, install, profile, uninstall
from pytest_gpuaccel.errors import NoDriverError

X = np.random.default_rng(0).normal(size=(20, 3))
y = X[:, 0]


def runs_on_the_device():
    device = standin.NumpyDevice
    with mock.patch.object(device, "launch", autospec=True, side_effect=device.launch) as kernel:
        Ridge().fit(X, y)
    return kernel.called


def test_the_public_names():
    assert pytest_gpuaccel.__all__ == [
        "Explanation",
        "FallbackError",
        "FallbackWarning",
        "GpuAccelError",
        "Profile",
        "Stats",
        "explain",
        "install",
        "profile",
        "region",
        "stats",
        "uninstall",
    ]
    assert all(hasattr(pytest_gpuaccel, name) for name in pytest_gpuaccel.__all__)


def test_install_dispatches_until_uninstall_and_both_can_repeat():
    for _ in range(2):
        install(backend="standin")
    assert runs_on_the_device()
    for _ in range(2):
        uninstall()
    assert not runs_on_the_device()


def test_predict_mode_runs_nothing_on_the_device(monkeypatch):
    monkeypatch.setenv("GPUACCEL_MODE", "predict")
    with profile(backend="standin") as result:
        assert not runs_on_the_device()
    assert (result.predicted, result.gpu_calls) == (True, 1)
    assert "predicted" in str(result)
    assert "predicted" in repr(result)


def test_with_no_driver_install_says_so_or_raises(caplog, monkeypatch):
    monkeypatch.setattr(
        standin.StandinBackend, "start", mock.Mock(side_effect=NoDriverError("no driver"))
    )
    install(backend="standin")
    assert "no driver, so scikit-learn stays on the CPU" in caplog.text
    with pytest.raises(GpuAccelError, match="no usable GPU"):
        install(mode="gpu", backend="standin")


def test_a_profile_prints_nothing_and_reads_as_a_summary(capsys):
    with profile(mode="predict") as result:
        Ridge().fit(X, y)
        Ridge(positive=True).fit(X, y).predict(X)
    assert capsys.readouterr() == ("", "")
    assert (result.gpu_calls, result.cpu_calls, result.pct) == (1, 2, 33.33)
    assert "positive=True" in str(result)


def test_profiles_nest_and_take_the_mode_in_force():
    install(backend="standin")
    with profile() as outer:
        Ridge().fit(X, y)
        with profile() as inner:
            uninstall()
            assert runs_on_the_device()
        with pytest.raises(GpuAccelError, match="cannot change the mode"), profile(mode="predict"):
            pass
    assert (outer.gpu_calls, inner.gpu_calls, inner.predicted) == (2, 1, False)


def test_profiles_in_different_threads_keep_apart():
    results, both_open = {}, threading.Barrier(2)

    def work(fits):
        with profile(mode="predict") as results[fits]:
            both_open.wait()
            for _ in range(fits):
                Ridge().fit(X, y)
            both_open.wait()

    threads = [threading.Thread(target=work, args=(fits,)) for fits in (1, 3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert {n: records(result) for n, result in results.items()} == {
        n: {"Ridge.fit gpu": n} for n in (1, 3)
    }


@pytest.mark.parametrize("start", [install, lambda **kwargs: profile(**kwargs).__enter__()])
@pytest.mark.parametrize("argument", ["mode", "backend"])
def test_a_bad_argument_is_named(start, argument):
    with pytest.raises(GpuAccelError, match=f"{argument}: expected one of .*, got 'fast'"):
        start(**{argument: "fast"})


def test_a_profile_is_used_once_and_read_after_it_starts():
    result = profile(mode="predict")
    with pytest.raises(GpuAccelError, match="has not started"):
        result.to_dict()
    with result, pytest.raises(GpuAccelError, match="has been used"), result:
        pass
