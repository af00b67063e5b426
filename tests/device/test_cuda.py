"""What only the real device can show: transfers, memory, CuPy input and start-up time."""

import gc
import threading
import uuid

import numpy as np
import pytest
from families import traits_of
from parity import assert_same, completed, form_of, pair_of, records
from samples import CLASSES, arguments, data_for, fitted, make, methods_of
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeClassifier

from pytest_gpuaccel import profile
from pytest_gpuaccel.backends.cupy import CupyBackend

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings("ignore:divide by zero encountered in log"),
    pytest.mark.parametrize("backend", ["cupy"]),
]
every_estimator = pytest.mark.parametrize("name", CLASSES)

LAYOUTS = {
    "C": lambda X: X,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X[::-1, ::2],
    "long strided rows": lambda X: X.reshape(2, -1)[:, ::2],
    "vector": lambda X: X.ravel(),
}


@pytest.fixture
def pool(device, never_alone):
    pool = device.xp.get_default_memory_pool()
    gc.collect()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(size=0)


@pytest.fixture
def never_streamed(device, monkeypatch):
    """There is no room for a block either. tests/engine/test_streaming.py gives it some."""
    monkeypatch.setattr(device, "available_bytes", lambda: 0)


@pytest.fixture
def in_blocks(monkeypatch):
    monkeypatch.setattr("pytest_gpuaccel.device.cuda.PIPELINED_BYTES", 32 << 20)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_large_array_survives_the_round_trip(layout, device):
    X = LAYOUTS[layout](np.random.default_rng(0).normal(size=(300_002, 37)))
    on_device = device.upload(X)
    np.testing.assert_array_equal(on_device.get(), X)
    np.testing.assert_array_equal(device.download(on_device), X)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_mapped_in_blocks_come_back_in_place(layout, device, in_blocks):
    X = LAYOUTS[layout](np.random.default_rng(0).random((600_002, 37)))
    np.testing.assert_array_equal(
        device.map_rows(X, lambda block: block[..., None] * 2)[..., 0], X * 2
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_streamed_blocks_come_back_in_place(layout, device):
    """A column of such a block is longer than a pinned buffer."""
    X = LAYOUTS[layout](np.random.default_rng(0).random((2_400_002, 3)))
    step = len(X) // 4 + 1
    numbers = np.arange(len(X), dtype=np.int32)
    blocks = ([X[i : i + step], numbers[i : i + step]] for i in range(0, len(X), step))
    sums = ((block.T + own).T for block, own in device.upload_blocks(blocks))
    np.testing.assert_array_equal(device.download_blocks(sums, len(X)), (X.T + numbers).T)


def test_a_bad_value_in_a_late_block_gets_sklearns_exception(backend, in_blocks):
    X, y = data_for(Ridge(), 1_000_000, 16)
    model = Ridge().fit(X[:99], y[:99])
    X[-200_000, 0] = np.nan
    with profile(mode="gpu"), pytest.raises(ValueError, match="Input X contains NaN"):
        model.predict(X)


def test_many_parts_are_joined_in_order(device):
    parts = [np.random.default_rng(i).random((i * 3001, 2, 3)) for i in range(40)]
    np.testing.assert_array_equal(device.upload_joined(parts).get(), np.concatenate(parts))


def test_more_than_2_to_the_31_elements(backend):
    """All that tells the rows apart lies past the 2**31st element."""
    X = np.zeros((2**21 + 64, 1024), np.float32)
    X[-32:, -1] = 1
    y = X[:, -1].copy()
    with profile(mode="gpu") as result:
        assert make("MinMaxScaler").fit(X).data_max_[-1] == 1
        assert Ridge(1e-6).fit(X, y).coef_[-1] == pytest.approx(1)
        assert KMeans(2, init=X[[0, -1]], max_iter=2).fit(X).labels_.sum() == 32
        tree = DecisionTreeClassifier(max_depth=1).fit(X, y)
        assert tree.score(X, y) == 1
        nearest = NearestNeighbors(n_neighbors=1).fit(X).kneighbors(X[-1:], return_distance=False)
    assert nearest == len(X) - 32
    assert result.pct == 100


def test_threads_can_fit_large_data_at_once(backend):
    X, y = data_for(Ridge(), 200_000, 20)
    models = [Ridge(alpha) for alpha in (1, 1e3, 1e5, 1e7)]
    with profile(mode="gpu") as result:
        threads = [threading.Thread(target=model.fit, args=(X, y)) for model in models]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert records(result) == {"Ridge.fit gpu": 4}
    for model in models:
        assert_same(model.coef_, Ridge(model.alpha).fit(X, y).coef_, 1e-8)


@every_estimator
def test_data_large_enough_for_staging_gives_sklearns_results(name, backend, in_blocks):
    X, y = data_for(make(name), 540_000, 16)
    pair = pair_of(make(name), backend, at_least=1e-6)
    methods = methods_of(pair.gpu)
    if (rows := traits_of(name).max_rows) < len(X):
        while methods and "fit" in methods[0]:
            pair.call(methods[0], *arguments(pair.gpu, methods.pop(0), X[:rows], y[:rows]))
    by_pairs = "KernelDensity", "KernelRidge", "LocalOutlierFactor", "OneClassSVM"
    if name in ("KNNImputer", "SVC", "SVR", *by_pairs):  # or scikit-learn takes minutes
        X, y = X[:10_000], y[:10_000]
    if "Neighbors" in name:  # likewise
        pair.call(methods.pop(0), X, y)
        X, y = X[:200] + 0.1, y[:200]
    for method in methods:
        pair.call(method, *arguments(pair.gpu, method, X, y))


@every_estimator
def test_cupy_in_gives_cupy_out_and_numpy_attributes(name, device):
    cupy = device.xp
    X, y = data_for(make(name))
    ours, theirs = make(name), make(name)
    for method in methods_of(ours):
        args = arguments(ours, method, X, y)
        given = [cupy.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        expected = completed(getattr(theirs, method)(*args))
        with profile(mode="gpu") as result:
            actual = completed(getattr(ours, method)(*given))
        assert result.pct == 100
        if method == "kneighbors":
            actual, expected = actual[1], expected[1]
        if method == "sample":
            continue
        if isinstance(expected, np.ndarray) and expected.dtype != object:
            tolerance = max(traits_of(name).tolerance["float64"], 1e-6)
            assert form_of(actual.get()) == form_of(expected)
            if not traits_of(name).judged:
                assert_same(actual.get(), expected, tolerance)
        np.testing.assert_array_equal(given[0].get(), args[0])
        assert not any(isinstance(value, cupy.ndarray) for value in vars(ours).values())


def test_cupy_input_survives_a_fallback_and_gets_sklearns_errors(device):
    X, y = map(device.xp.asarray, data_for(Ridge()))
    with profile(mode="gpu") as result:
        predicted = Ridge(positive=True).fit(X, y).predict(X)
        X[0, 0] = np.nan
        with pytest.raises(ValueError, match="Input X contains NaN"):
            Ridge().fit(X, y)
    assert isinstance(predicted, device.xp.ndarray)
    assert (result.gpu_calls, result.cpu_calls) == (0, 2)


@every_estimator
def test_too_little_memory_is_a_recorded_fallback_with_the_right_result(name, pool, never_streamed):
    X, y = data_for(make(name), min(40_000, traits_of(name).max_rows), 8)
    pool.set_limit(size=pool.total_bytes() + X.nbytes // 16)
    with profile(mode="gpu") as result:
        ours = fitted(make(name), X, y)
    assert records(result) == {f"{name}.fit cpu:out-of-memory": 1}
    assert_same(ours, fitted(make(name), X, y), 1e-10)


@every_estimator
def test_a_fit_takes_at_most_two_and_a_half_times_its_input(
    name, pool, never_streamed, monkeypatch
):
    # Or scikit-learn would take up to an hour.
    monkeypatch.setattr(CupyBackend, "run_on_cpu", lambda *_: pytest.fail("it fell back"))
    X, y = data_for(make(name), 200_000, 48, np.float32)
    pool.set_limit(size=pool.used_bytes() + int(2.5 * X.nbytes))
    with profile(mode="gpu") as result:
        fitted(make(name), X, y)
    assert records(result) == {f"{name}.fit gpu": 1}


@every_estimator
def test_memory_stays_flat_with_the_collector_off(name, pool):
    X, y = data_for(make(name), 2000, 8)
    used = []
    gc.disable()
    try:
        with profile(mode="gpu") as result:
            for _ in range(50):
                fitted(make(name), X, y)
                used.append(pool.used_bytes())
    finally:
        gc.enable()
    assert result.gpu_calls == 50
    assert max(used) == used[0] < X.nbytes


def test_compiling_a_cupy_operation_is_start_up_time(device):
    before = device.startup_seconds
    name = f"unseen_{uuid.uuid4().hex}"
    device.xp.ElementwiseKernel("T x", "T y", "y = x", name)(device.upload(np.ones(3)))
    assert device.startup_seconds > before


def test_a_cold_kernel_cache_changes_no_verdict_and_no_call_time(project, monkeypatch, backend):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(project.path / "cache"))
    project.write("@pytest.mark.require_gpu\ndef test_a(): gpu().predict(X)")
    result = project.record("--gpu-mode=gpu", fresh=True)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["Measured on NVIDIA*"])
    seconds = sum(call["seconds"] for call in result.tests["test_a"]["calls"])
    assert seconds < result.report["startup_seconds"]


def test_a_hidden_gpu_is_a_usage_error(project, monkeypatch, backend):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    project.write("def test_a(): gpu()")
    result = project.run("--gpu-accel", "--gpu-mode=gpu", fresh=True)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*sees no GPU: CUDA_VISIBLE_DEVICES is ''*"])
