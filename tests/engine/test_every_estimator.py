"""What must hold for each registered estimator and each of its methods."""

import copy
import pickle
import subprocess
import sys
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from families import traits_of
from parity import Pair, assert_same, completed, outcome, pair_of, records
from releases import RELEASE
from samples import (
    CLASSES,
    ON_MATRICES,
    arguments,
    data_for,
    fitted,
    make,
    methods_of,
    validated_methods,
)
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from pytest_gpuaccel import profile
from pytest_gpuaccel.device.interface import DeviceFaultError, DeviceMemoryError
from pytest_gpuaccel.dispatch.wrapping import is_compute_method
from pytest_gpuaccel.engine.registry import supported_estimators

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero encountered in log")
every_estimator = pytest.mark.parametrize("name", CLASSES)
on_matrices = pytest.mark.parametrize("name", ON_MATRICES)
# TfidfTransformer's result is sparse, whatever it is given.
every_transformer = pytest.mark.parametrize(
    "name", [n for n in ON_MATRICES if hasattr(make(n), "transform") and n != "TfidfTransformer"]
)


def pair_for(name, backend, dtype):
    return pair_of(make(name), backend, dtype)


def call_every_method(pair, X, y):
    for method in validated_methods(pair.gpu):
        pair.call(method, *arguments(pair.gpu, method, X, y))


def read_only(X, tmp_path):
    X.flags.writeable = False
    return X


def memory_mapped(X, tmp_path):
    np.save(tmp_path / "X.npy", X)
    return np.load(tmp_path / "X.npy", mmap_mode="r")


def named(X):
    return {f"c{i}": column for i, column in enumerate(X.T)}


FORMS = {
    "array": lambda X, _: X,
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X, 2, axis=1)[::-1, ::2][::-1],
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "big-endian": lambda X, _: X.astype(">f8"),
    "integer": lambda X, _: (X * 3).astype(np.int32),
    "boolean": lambda X, _: X > 0,
    "object": lambda X, _: X.astype(object),
    "list": lambda X, _: X.tolist(),
    "pandas": lambda X, _: pd.DataFrame(named(X), index=range(7, 7 + len(X))),
    "nullable": lambda X, _: pd.DataFrame(named(X)).astype("Float64"),
    "polars": lambda X, _: pytest.importorskip("polars").DataFrame(named(X)),
}


@every_estimator
def test_every_compute_method_but_a_trees_paths_has_a_gpu_implementation(name):
    plain = {method for method in dir(CLASSES[name]) if is_compute_method(method)}
    assert set(supported_estimators()[name].methods) >= plain - {
        "decision_path",
        "cost_complexity_pruning_path",
        *traits_of(name).host_methods,
    }


@on_matrices
def test_columns_with_the_same_categories_of_numbers_count_as_those_numbers(name, backend):
    """NumPy makes Python objects of such a frame, on which many of scikit-learn's methods fail."""
    X, y = data_for(make(name))
    X = (abs(X) * 2).round().clip(0, 3)
    frame = pd.DataFrame(X).astype(pd.CategoricalDtype([0.0, 1, 2, 3]))
    with profile(mode="gpu", backend=backend) as result:
        models = [make(name).fit(each, y) for each in (frame, X)]
        for method in [m for m in ("predict", "transform") if hasattr(models[0], m)]:
            outputs = [getattr(m, method)(rows) for m, rows in zip(models, (frame, X), strict=True)]
            assert_same(*outputs, 1e-9)
    assert result.pct == 100


@every_estimator
@pytest.mark.parametrize("form", FORMS)
def test_input_in_any_form_gives_sklearns_results(name, form, backend, tmp_path):
    X, y = data_for(make(name))
    pair = pair_for(name, backend, "float64")
    if form == "boolean" and name == "KMeans":
        pair = Pair(make(name).set_params(init=X[:3] / 10 + 0.5), backend, 1e-8)  # away from ties
    if form in ("boolean", "integer") and "Neighbors" in name:  # test_neighbors.py has the ties
        pair.call("fit", FORMS[form](X, tmp_path), y)
        return
    if form in ("boolean", "integer", "object") and name == "RidgeCV" and RELEASE == (1, 8):
        # That release casts its coefficients to the input's dtype, so it is right only on floats.
        X = FORMS[form](X, tmp_path)
        pair.cpu.fit(X.astype(float), y)
        with profile(mode="gpu", backend=backend) as result:
            pair.gpu.fit(X, y)
        assert result.pct == 100
        pair.call("predict", X)  # which compares the fitted state too
        pair.call("score", X, y)
        return
    call_every_method(pair, FORMS[form](X, tmp_path), y)


@pytest.mark.parametrize("name", [name for name in CLASSES if is_regressor(make(name))])
@pytest.mark.parametrize("dtype", [object, np.int8, bool, np.float16])
def test_whole_targets_of_any_dtype_give_sklearns_fit(name, dtype, backend):
    X, y = data_for(make(name))
    targets = (y * 3).astype(int).astype(dtype)
    pair = pair_for(name, backend, "float64")
    pair.call("fit", X, targets)


@every_estimator
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("backend", "seed"),  # the emulator is slow
    [("standin", 1), *(pytest.param("cupy", seed, marks=pytest.mark.gpu) for seed in range(4))],
)
def test_random_shapes_give_sklearns_results_and_leave_the_input_alone(name, dtype, seed, backend):
    rng = np.random.default_rng(seed)
    rows, columns = int(rng.integers(60, 700)), int(rng.integers(4, 12))
    X, y = data_for(make(name), rows, columns, dtype, seed)
    before = X.copy(), y.copy()
    call_every_method(pair_for(name, backend, dtype), X, y)
    np.testing.assert_array_equal(X, before[0])
    np.testing.assert_array_equal(y, before[1])


@every_transformer
@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_set_output_gives_the_same_frame(name, container, backend):
    pytest.importorskip(container)
    X, y = data_for(make(name))
    pair = pair_of(make(name).set_output(transform=container), backend)
    frame = FORMS["pandas"](X, None)
    pair.call("fit_transform", frame, y)
    assert type(pair.call("transform", frame)).__module__.startswith(container)


def with_value(X, value):
    X = X.copy()
    X[3, 1] = value
    return X


FAILURES = (DeviceMemoryError, "out-of-memory"), (DeviceFaultError, "device-error")
BAD_INPUT = {
    "nan": lambda X: with_value(X, np.nan),
    "infinity": lambda X: with_value(X, -np.inf),
    "no rows": lambda X: X[:0],
    "no columns": lambda X: X[:, :0],
    "one more column": lambda X: np.c_[X, X[:, 0]],
    "fewer rows than y": lambda X: X[:-1],
    "one dimension": lambda X: X[0],
    "three dimensions": lambda X: X[..., None],
    "complex": lambda X: X + 1j,
    "text": lambda X: np.full(X.shape, "a"),
    "none": lambda X: None,
}


@on_matrices
@pytest.mark.parametrize("fault", [*BAD_INPUT, "unfitted"])
def test_bad_input_gets_sklearns_exception(name, fault, backend):
    X, y = data_for(make(name))
    raised, model = 0, make(name) if fault == "unfitted" else make(name).fit(X, y)
    for method in validated_methods(make(name)):
        ours, theirs = copy.deepcopy(model), copy.deepcopy(model)
        first, *rest = arguments(ours, method, X, y)
        if np.isscalar(first) and fault != "unfitted":
            continue
        args = BAD_INPUT.get(fault, lambda X: X)(first), *rest
        expected, _ = outcome(lambda: getattr(theirs, method)(*args))  # noqa: B023
        with profile(mode="gpu", backend=backend) as result:
            actual, _ = outcome(lambda: getattr(ours, method)(*args))  # noqa: B023
        if isinstance(expected, Exception):
            raised += 1
            assert (type(actual), str(actual)) == (type(expected), str(expected)), method
            assert type(actual.__context__) is type(expected.__context__)
            assert records(result) == {}
            assert result.to_dict()["raised"][0]["error"] == type(expected).__name__
        else:
            assert records(result) == {f"{name}.{method} gpu": 1}
    accepted = (
        fault == "fewer rows than y"
        or (fault == "nan" and get_tags(ours).input_tags.allow_nan)
        or fault in traits_of(name).accepts
    )
    if all("fit" in method for method in methods_of(ours)):
        accepted |= fault in ("one more column", "unfitted")
    assert raised or accepted


@on_matrices
def test_a_bad_parameter_gets_sklearns_exception(name, backend):
    X, y = data_for(make(name))
    for parameter in make(name).get_params():
        if parameter in ("dtype", "fill_value", "precompute"):  # which can be any array
            continue
        if parameter == "l1_ratios" and RELEASE < (1, 8):  # which only an elastic net then reads
            continue
        model = make(name).set_params(**{parameter: np.array([["nonsense", "twice"]])})
        expected, _ = outcome(lambda: model.fit(X, y))  # noqa: B023
        with profile(mode="gpu", backend=backend):
            actual, _ = outcome(lambda: model.fit(X, y))  # noqa: B023
        assert isinstance(expected, Exception)
        assert (type(actual), str(actual)) == (type(expected), str(expected))


@every_estimator
def test_a_failure_at_any_step_is_retried_on_the_cpu_from_unchanged_state(
    name, backend, device, never_alone, monkeypatch
):
    X, y = data_for(make(name))

    def fresh():
        model = make(name)
        if "random_state" in model.get_params():
            model.random_state = np.random.RandomState(0)
        if name not in ("PCA", "IncrementalPCA") and "copy" in model.get_params():
            model.set_params(copy=False)
        return fitted(model, X.copy(), y)

    transfers = {name: getattr(device, name) for name in ("upload", "download")}
    for method in methods_of(make(name)):
        theirs = fresh()
        expected = completed(getattr(theirs, method)(*arguments(theirs, method, X.copy(), y)))
        for allowed, (error, code) in zip((0, 1, 3, 6, 12), cycle(FAILURES), strict=False):
            budget = iter(range(allowed))

            def failing(transfer, array, budget=budget, error=error):
                if next(budget, None) is None:
                    raise error("simulated")
                return transfer(array)

            for direction, transfer in transfers.items():
                monkeypatch.setattr(device, direction, partial(failing, transfer))
            ours = fresh()
            with profile(mode="gpu", backend=backend) as result:
                actual = completed(getattr(ours, method)(*arguments(ours, method, X.copy(), y)))
            if allowed and result.gpu_calls:
                break
            assert records(result) == {f"{name}.{method} cpu:{code}": 1}
            assert_same(actual, expected, 0)
            assert_same(ours, theirs, 0)


@every_estimator
def test_editing_a_fitted_attribute_changes_the_next_result(name, backend):
    X, y = data_for(make(name))
    pair = pair_for(name, backend, "float64")
    finest = ("decision_function", "transform", "predict_proba", "predict", "kneighbors")
    finest += ("score_samples", "mahalanobis")
    method = next(method for method in finest if hasattr(pair.gpu, method))
    if "Neighbors" in name:  # a search tree would go on describing the old points
        pair = Pair(make(name).set_params(algorithm="brute"), backend, 1e-6)
    pair.call("fit", X.copy(), y)
    before = pair.call(method, X)
    for model in (pair.gpu, pair.cpu):
        traits_of(name).learned(model)[...] *= 2
    after = pair.call(method, X)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_same(after, before, 1e-6)


@every_transformer
def test_the_step_after_a_gpu_step_gets_a_numpy_array(name, backend):
    seen = []
    spy = FunctionTransformer(lambda X: seen.append(type(X)) or np.asarray(X))
    X, y = data_for(make(name))
    with profile(mode="gpu", backend=backend):
        make_pipeline(make(name), spy, make("Ridge")).fit(X, y).predict(X)
    assert seen == [np.ndarray, np.ndarray]


@every_estimator
def test_8_rows_of_50_columns_give_sklearns_results(name, backend):
    # scikit-learn's distance from a point to itself is 1e-7 here.
    call_every_method(pair_of(make(name), backend, at_least=1e-5), *data_for(make(name), 8, 50))


@every_estimator
def test_five_seeded_fits_are_identical(name, backend):
    X, y = data_for(
        make(name),
        90 if backend == "standin" else min(30_000, 6 * traits_of(name).max_rows),
        dtype=np.float32,
    )
    with profile(mode="gpu", backend=backend):
        first, *others = (fitted(make(name), X, y) for _ in range(5))
    assert_same(others, [first] * 4, 0)


@pytest.mark.parametrize("name", [name for name in CLASSES if hasattr(make(name), "kneighbors")])
def test_a_float32_point_around_1000_is_its_own_nearest(name, backend):
    X, y = data_for(make(name), columns=20, dtype=np.float32)
    with profile(mode="gpu", backend=backend):
        distances, indices = make(name).fit(X + 1000, y).kneighbors(X + 1000, 1)
    assert (distances.max(), indices.ravel().tolist()) == (0, list(range(len(X))))


LOAD_WITHOUT_US = """
import pickle, sys
sys.modules["pytest_gpuaccel"] = sys.modules["cupy"] = None
import numpy as np
for model, X, expected in pickle.load(sys.stdin.buffer):
    found = model.predict(X) if hasattr(model, "predict") else model.kneighbors(X)
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    print("same")
"""


def test_a_pickled_pipeline_predicts_the_same_without_cupy_or_this_package(backend):
    cases = []
    with profile(mode="gpu", backend=backend) as result:
        for last in (name for name in CLASSES if hasattr(make(name), "predict")):
            X, y = data_for(make(last))
            steps = map(make, ("SimpleImputer", "StandardScaler", "PCA", "MinMaxScaler", last))
            model = make_pipeline(*steps).fit(X, y)
            cases.append((model, X, model.predict(X)))
        search = make("NearestNeighbors").fit(X, y)
        cases.append((search, X, search.kneighbors(X)))
    assert result.pct == 100
    command = [sys.executable, "-c", LOAD_WITHOUT_US]
    done = subprocess.run(command, input=pickle.dumps(cases), capture_output=True, check=False)
    assert done.stdout.split() == [b"same"] * len(cases) != [], done.stderr


@every_estimator
def test_predict_mode_gives_the_same_records(name, backend):
    X, y = data_for(make(name))
    runs = []
    for mode in ("gpu", "predict"):
        model = make(name)
        with profile(mode=mode, backend=backend) as result:
            for method in methods_of(model):
                completed(getattr(model, method)(*arguments(model, method, X, y)))
        runs.append([{**call, "seconds": 0} for call in result.to_dict()["calls"]])
    assert runs[0] == runs[1]
    assert len(runs[0]) == len(methods_of(model))


FITTING_WITH_OUTPUT = [
    (name, method, form)
    for name in ON_MATRICES
    for method in ("fit_transform", "fit_predict")
    if method in supported_estimators()[name].methods
    for form in ("dense", "csr")
    if form == "dense" or traits_of(name).takes_sparse
]


@pytest.mark.parametrize(("name", "method", "form"), FITTING_WITH_OUTPUT)
def test_fitting_with_an_output_uploads_the_rows_once(name, method, form, backend):
    model = make(name)
    X, y = data_for(model, 400, 12)
    if form == "csr":
        X = sparse.csr_array(X)
        model.set_params(**traits_of(name).sparse_parameters)

    def uploaded(method):
        with profile(mode="gpu", backend=backend) as result:
            getattr(clone(model), method)(X.copy(), y)
        assert result.pct == 100
        return result.transfers.bytes_to_gpu

    n_values = X.shape[0] * X.shape[1] if form == "dense" else X.nnz
    # Column indices take half as much as the values, and a fit need not have read them.
    assert uploaded(method) - uploaded("fit") < 0.75 * n_values * X.dtype.itemsize
