"""Fitted state stays on the device between calls, and every edit shows in the next one."""

import copy
import gc
import operator
import pickle
import random
import sys
import threading
import time
import tracemalloc
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import standin
from parity import assert_same, completed
from samples import CLASSES, arguments, data_for, fitted, make, methods_of
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity, KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC
from verified import agreeing_on_the_gpu

from pytest_gpuaccel import install, profile, stats, uninstall
from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.device.interface import DeviceMemoryError
from pytest_gpuaccel.engine import access_tracking, resident_models
from pytest_gpuaccel.engine.resident_models import ResidentModels
from pytest_gpuaccel.errors import SettingError

X, y = data_for(Ridge(), 60, 4)
LABELS = (y > 0).astype(int)
ROW = (X[:1] + 0.1).astype(np.float32)  # which is as it goes up for every model


@pytest.fixture
def models(backend, device, monkeypatch):
    fresh = ResidentModels(device)
    monkeypatch.setattr(find_backend(backend), "models", fresh)
    return fresh


@pytest.fixture
def as_large(monkeypatch):
    """All state is tracked and none is compared, as if it were of many megabytes."""
    monkeypatch.setattr(resident_models, "_MIN_TRACKED_BYTES", 0)
    monkeypatch.setattr(resident_models, "_MAX_COMPARED_BYTES", -1)


@pytest.fixture(params=["small", "large"])
def either_size(request):
    if request.param == "large":
        request.getfixturevalue("as_large")


@pytest.fixture
def predict(backend, models):
    """Predicts on the GPU. It gives the result, and the bytes that it uploaded beside the rows."""

    def run(model, rows=ROW):
        with profile(mode="gpu", backend=backend) as result:
            predicted = model.predict(rows)
        assert (result.cpu_calls, result.gpu_calls > 0) == (0, True)
        return predicted, result.transfers.bytes_to_gpu - rows.nbytes

    return run


def forest():
    return RandomForestRegressor(3, max_depth=3, random_state=0).fit(X, y)


def neighbors(**parameters):
    return KNeighborsRegressor(**{"algorithm": "brute"} | parameters).fit(X.copy(), y.copy())


MODELS = {
    "linear": lambda: LogisticRegression().fit(X, LABELS),
    "forest": forest,
    "boosting": lambda: HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=3).fit(X, y),
    "neighbours": neighbors,
    "k-d tree": lambda: KNeighborsClassifier(algorithm="kd_tree").fit(X.copy(), LABELS),
    "ball tree": lambda: neighbors(algorithm="ball_tree"),
    "search": lambda: GridSearchCV(make_pipeline(forest()), {}, cv=2).fit(X, y),
}
ARRIVALS = {
    "as fitted": lambda model, path: model,
    "pickle 4": lambda model, path: pickle.loads(pickle.dumps(model, 4)),
    "pickle 5": lambda model, path: pickle.loads(pickle.dumps(model, 5)),
    "joblib": lambda model, path: joblib.load(*joblib.dump(model, path)),
}


@pytest.mark.parametrize("arrival", ARRIVALS)
@pytest.mark.parametrize("kind", MODELS)
def test_a_second_call_uploads_only_its_rows(kind, arrival, either_size, predict, tmp_path):
    model = ARRIVALS[arrival](MODELS[kind](), tmp_path / "model")
    expected = model.predict(ROW)
    (first, uploaded), (second, uploaded_again) = predict(model), predict(model)
    np.testing.assert_allclose([first, second], [expected, expected])
    assert (uploaded > 0, uploaded_again) == (True, 0)


@pytest.mark.parametrize("kind", ["linear", "forest", "k-d tree"])
def test_a_model_from_the_gpu_stays_too_and_under_verification(kind, as_large, backend, models):
    with agreeing_on_the_gpu(backend):
        model = MODELS[kind]()
        model.predict(ROW)
    with agreeing_on_the_gpu(backend) as ledger:
        model.predict(ROW)
    assert [usage.bytes_to_gpu for usage in ledger.usage.values()] == [ROW.nbytes]


@pytest.mark.parametrize("edited", ["points", "weights"])
def test_a_density_stays_until_an_array_that_its_tree_shares_is_edited(
    edited, either_size, backend, models
):
    def score():
        with profile(mode="gpu", backend=backend) as result:
            found = model.score_samples(ROW)
        assert_same(found, _unseen_copy(model).score_samples(ROW), 1e-6)
        return result.transfers.bytes_to_gpu - ROW.nbytes

    model = KernelDensity(leaf_size=len(X)).fit(X.copy(), sample_weight=LABELS + 1.0)
    assert (score() > 0, score()) == (True, 0)
    shared = (model.tree_.data if edited == "points" else model.tree_.sample_weight).base
    score()
    shared[...] = shared[::-1]  # which leaves the tree's bounds and total true
    assert score() > 0


def test_an_encoders_categories_of_numbers_stay(predict):
    ids = np.arange(500.0)[:, None]
    model = make_pipeline(TargetEncoder(), Ridge()).fit(ids, np.sin(ids[:, 0]))
    first, second = (predict(model, ids[:3])[1] for _ in range(2))
    assert second < 100 < 2 * ids.nbytes < first


def test_a_scaler_and_an_svm_stay(predict):
    model = make_pipeline(StandardScaler(), SVC()).fit(X, LABELS)
    assert [predict(model)[1] > 0 for _ in range(2)] == [True, False]


def _tree(model):
    return model.estimators_[1]


def _doubled(tree):
    tree = copy.deepcopy(tree)
    tree.value[...] *= 2
    return tree


def _replace_at_the_same_address(taken):
    model, address = taken
    other = _tree(forest()).tree_
    _tree(model).tree_ = None
    new = {id(tree): tree for tree in [_doubled(other) for _ in range(50)]}
    _tree(model).tree_ = new.get(address) or _doubled(other)


def _triple(array):
    array *= 3


class Aliased(Ridge):
    weights = property(operator.attrgetter("coef_"))


# Each takes something of a model before its first prediction, and then edits through that.
EDITS = {
    "a fresh read": (forest, lambda m: m, lambda m: _triple(_tree(m).tree_.value)),
    "a held tree": (forest, lambda m: _tree(m).tree_, lambda t: _triple(t.value)),
    "a held view": (forest, lambda m: _tree(m).tree_.value[1:], _triple),
    "vars": (forest, lambda m: m, lambda m: _triple(vars(_tree(m))["tree_"].value)),
    "held vars": (forest, lambda m: vars(_tree(m)), lambda v: _triple(v["tree_"].value)),
    "a copy": (forest, lambda m: m, lambda m: _triple(copy.copy(_tree(m)).tree_.value)),
    "a held copy": (forest, lambda m: copy.copy(_tree(m)), lambda t: _triple(t.tree_.value)),
    "its state": (forest, _tree, lambda t: _triple(t.__getstate__()["tree_"].value)),
    "a new tree_": (forest, lambda m: (m, id(_tree(m).tree_)), _replace_at_the_same_address),
    "past __setattr__": (
        forest,
        lambda m: (_tree(m), _doubled(_tree(m).tree_)),
        lambda held: object.__setattr__(held[0], "tree_", held[1]),
    ),
    "one tree less": (forest, lambda m: m.estimators_, list.pop),
    "a warm start": (
        forest,
        lambda m: m,
        lambda m: m.set_params(warm_start=True, n_estimators=5).fit(X, y),
    ),
    "the training points": (neighbors, lambda m: m._fit_X, _triple),
    "a weak reference": (neighbors, lambda m: weakref.ref(m._fit_X), lambda r: _triple(r())),
    "a memoryview": (neighbors, lambda m: m._fit_X.data, lambda v: _triple(np.asarray(v))),
    "the targets": (neighbors, lambda m: m, lambda m: _triple(m._y)),
    "another model": (neighbors, lambda m: m, lambda m: _triple(clone(m).fit(m, y)._fit_X)),
    "a search tree's points": (
        lambda: neighbors(algorithm="kd_tree", leaf_size=100),
        lambda m: m._tree,
        lambda tree: _triple(tree.get_arrays()[0]),
    ),
    "sparse points": (
        lambda: KNeighborsRegressor().fit(sparse.csr_matrix(X), y),
        lambda m: m._fit_X.data,
        _triple,
    ),
    "a booster's leaves": (
        MODELS["boosting"],
        lambda m: m._predictors[1][0],
        lambda tree: _triple(tree.nodes["value"]),
    ),
    "a booster's baseline": (MODELS["boosting"], lambda m: m._baseline_prediction, _triple),
    "an alias": (lambda: Aliased().fit(X, y), lambda m: m, lambda m: _triple(m.weights)),
    "coef_": (lambda: Ridge().fit(X, y), lambda m: m, lambda m: _triple(m.coef_)),
}


@pytest.mark.parametrize("route", EDITS)
def test_an_edit_shows_by_whatever_route(route, either_size, predict):
    build, take, edit = EDITS[route]
    model = build()
    taken = take(model)
    before = predict(model, X)[0]
    predict(model, X)
    edit(taken)
    after = predict(model, X)[0]
    assert not np.allclose(before, after)
    np.testing.assert_allclose(after, model.predict(X))


def test_a_mapped_file_is_never_taken_to_be_unchanged(as_large, predict, tmp_path):
    (path,) = joblib.dump(neighbors(), tmp_path / "model")
    model = joblib.load(path, mmap_mode="r")
    predict(model, X)
    _triple(joblib.load(path, mmap_mode="r+")._fit_X)
    np.testing.assert_allclose(predict(model, X)[0], model.predict(X))


def test_it_stays_again_once_the_doubt_is_gone(as_large, predict):
    model = forest()
    held = _tree(model).tree_
    assert all(predict(model)[1] for _ in range(2))
    del held
    assert [predict(model)[1] > 0 for _ in range(2)] == [True, False]


def test_tracking_begins_again_after_a_read_that_changed_nothing(predict, monkeypatch):
    monkeypatch.setattr(resident_models, "_MIN_TRACKED_BYTES", 0)
    model, compared, matches = forest(), [], resident_models.Snapshot.matches
    predict(model)
    monkeypatch.setattr(
        resident_models.Snapshot, "matches", lambda *args: compared.append(1) or matches(*args)
    )
    assert model.feature_importances_.any()
    assert [predict(model)[1] for _ in range(4)] == [0] * 4
    assert len(compared) == 1


def test_a_transformer_that_gives_frames_stays(as_large, predict):
    model = make_pipeline(PCA(2).set_output(transform="pandas"), Ridge()).fit(X, y)
    predict(model)
    assert predict(model)[1] == (2 + 4) * 8  # the frame's row, and the mean, which is not tracked


def test_a_mixins_own_methods_still_run_and_uninstall_leaves_nothing(
    as_large, predict, backend, models
):
    class Audit:
        def __setattr__(self, name, value):
            seen.append(name)
            super().__setattr__(name, value)

    class Audited(Ridge, Audit):
        pass

    seen, plain = [], Ridge().fit(X, y)
    predict(plain)
    audited = Audited().fit(X, y)
    assert "coef_" in seen
    assert all(predict(audited)[1] for _ in range(2))
    install(mode="gpu", backend=backend)
    uninstall()
    assert (models.nbytes, Ridge.__getattribute__) == (0, object.__getattribute__)


def test_threads_that_make_the_first_call_together_start_one_device():
    fresh = standin.StandinBackend()
    fresh._find_device = lambda index: time.sleep(0.1) or standin.NumpyDevice()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(fresh._started_device, range(4)))) == 1


@pytest.mark.gpu
def test_a_stream_that_the_user_chose_is_still_current_after_the_first_call():
    import cupy

    model, stream = forest(), cupy.cuda.Stream(non_blocking=True).use()
    try:
        with profile(mode="gpu"):
            predicted = model.predict(cupy.asarray(X))
        assert cupy.cuda.get_current_stream() == stream
    finally:
        cupy.cuda.Stream.null.use()
    np.testing.assert_allclose(predicted.get(), model.predict(X))


def test_pickles_and_vars_stay_plain(as_large, predict):
    class Subclass(KNeighborsRegressor):
        pass

    for model in forest(), Subclass().fit(X.copy(), y.copy()):
        names = list(vars(model))
        assert [predict(model)[1] > 0 for _ in range(2)] == [True, False]
        assert list(vars(model)) == names
        assert b"gpuaccel" not in pytest.importorskip("cloudpickle").dumps(model)


def test_it_is_freed_with_the_model_and_by_a_refit(either_size, predict, models, backend):
    model, other = forest(), neighbors()
    predict(model), predict(other)
    both = models.nbytes
    with profile(mode="gpu", backend=backend):
        other.fit(X, y)
    assert 0 < models.nbytes < both
    del model
    gc.collect()
    assert models.nbytes == 0


def test_past_the_budget_the_least_recently_used_goes(predict, models):
    a, b, c = (forest() for _ in range(3))
    predict(a)
    models.budget = 2 * models.nbytes
    uploads = [predict(model)[1] > 0 for model in (b, a, c, a, c, b)]
    assert uploads == [True, False, True, False, False, True]
    assert models.nbytes == models.budget
    models.budget = 10
    assert all(predict(model)[1] for model in 2 * [forest()])


def test_the_budget_comes_from_the_environment(backend, device, monkeypatch):
    fresh = type(find_backend(backend))()
    fresh._device = device
    monkeypatch.setenv("GPUACCEL_MODEL_MEMORY_MIB", " 3 ")
    assert fresh.models.budget == 3 << 20
    monkeypatch.setenv("GPUACCEL_MODEL_MEMORY_MIB", "2GB")
    with pytest.raises(SettingError, match=r"GPUACCEL_MODEL_MEMORY_MIB: .* got '2GB'"):
        install(mode="predict", backend=backend)


def test_models_make_way_for_a_call_that_runs_out_of_memory(
    predict, models, device, never_alone, monkeypatch
):
    model, upload = forest(), device.upload
    predict(model)

    def unless_full(array):
        if models.nbytes:
            raise DeviceMemoryError
        return upload(array)

    monkeypatch.setattr(device, "upload", unless_full)
    np.testing.assert_allclose(predict(model)[0], model.predict(ROW))


def _float_arrays(value, depth=3):
    """The arrays of floats in a model's state, which are reached as a user would reach them."""
    if type(value) is np.ndarray:
        return [value] if value.dtype.kind == "f" and value.flags.writeable else []
    if hasattr(value, "node_count"):
        return [value.value, value.threshold]
    if hasattr(value, "nodes"):
        return [value.nodes["value"], value.nodes["num_threshold"]]
    if hasattr(value, "get_params"):
        # An edit would break a search tree's bounds, and a fit fixes the bins and categories.
        fixed = (
            "_bin_mapper",
            "categories_",
            "classes_",
            *["_fit_X"] * bool(vars(value).get("_tree")),
        )
        value = [each for name, each in vars(value).items() if name not in fixed]
    parts = value if type(value) is list and depth else ()
    return [array for part in parts for array in _float_arrays(part, depth - 1)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", [n for n in CLASSES if any("fit" not in m for m in methods_of(make(n)))]
)
def test_fits_edits_pickles_and_predictions_in_any_order(name, either_size, backend, models):
    rng, model, held = random.Random(name), make(name), []
    if "algorithm" in model.get_params() and "Neighbors" in name:
        model.set_params(algorithm="brute")
    model = fitted(model, *data_for(model, 30))
    rows, targets = data_for(model, 30)
    methods = [m for m in methods_of(model) if "fit" not in m and m != "sample"]
    steps = ["edit", "edit", "edit", "hold", "edit held", "pickle", "fit", "fit on the CPU"]
    for step in ["none", *rng.sample(steps, len(steps))]:
        if step == "fit":
            with profile(mode="gpu", backend=backend):
                fitted(model, *data_for(model, 30))
        elif step == "fit on the CPU":
            fitted(model, *data_for(model, 30))
        elif step == "pickle":
            model = pickle.loads(pickle.dumps(model))
        elif step == "hold":
            held = _float_arrays(model)
        elif step != "none":
            for array in held if step == "edit held" else _float_arrays(model):
                array *= 1.25 if rng.random() < 0.7 else 1
            array, held = None, [] if step == "edit held" else held
        for method in 2 * rng.sample(methods, min(len(methods), 2)):
            # From a copy, since scikit-learn's own reads would end the tracking.
            twin = _unseen_copy(model)
            given = arguments(twin, method, rows, targets)
            expected = completed(getattr(twin, method)(*given))
            with profile(mode="gpu", backend=backend) as result:
                actual = completed(getattr(model, method)(*given))
            assert (result.gpu_calls, result.cpu_calls) == (1, 0), (step, method)
            assert_same(actual, expected, 1e-6, f"{method} after {step}")


def _unseen_copy(model):
    tokens = access_tracking._tokens.copy()
    twin = copy.deepcopy(model)
    access_tracking._tokens.update(tokens)
    return twin


def test_eight_threads_get_the_serial_answers_with_flat_memory(as_large, backend, models):
    served = [MODELS[kind]() for kind in ("linear", "forest", "boosting", "k-d tree")]
    expected = [model.predict(X) for model in served]
    n_requests = 100_000 if backend == "cupy" else 240
    install(mode="gpu", backend=backend, on_fallback="raise")
    start = threading.Barrier(8)

    def serve(requests):
        start.wait()
        for i in requests:
            which, row = i // 8 % len(served), i % len(X)
            answer = served[which].predict(X[row : row + 1])[0]
            assert answer == pytest.approx(expected[which][row])

    def held_after(count):
        list(pool.map(serve, [range(first, count, 8) for first in range(8)]))
        gc.collect()
        on_gpu = device_pool.used_bytes() if device_pool else 0
        containers = (each for each in gc.get_objects() if type(each) in (list, dict, set, deque))
        on_host = sys.getallocatedblocks(), sum(map(sys.getsizeof, containers))
        return np.array([*on_host, tracemalloc.get_traced_memory()[0]]), models.nbytes, on_gpu

    device_pool = backend == "cupy" and pytest.importorskip("cupy").get_default_memory_pool()
    # Tracing triples a request's time. In the GPU's long run, a leak shows in the count of objects.
    if not device_pool:
        tracemalloc.start()
    try:
        with ThreadPoolExecutor(8) as pool:
            (host, *before), (host_later, *after) = held_after(96), held_after(n_requests)
    finally:
        tracemalloc.stop()
    assert before == after
    assert before[0] > 0
    more_objects, more_bytes, more_traced = host_later - host
    assert more_traced < 200_000
    assert (more_objects < 2000, more_bytes < 200_000) == (True, True), host_later - host
    assert stats().gpu_calls == 96 + n_requests
