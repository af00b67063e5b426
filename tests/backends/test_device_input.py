"""Tensors, cuDF frames and other arrays on a GPU: as mocks on the stand-in, and real on a GPU."""

import sys
from types import SimpleNamespace

import gpu_libraries
import numpy as np
import pandas as pd
import pytest
from gpu_libraries import as_pandas
from parity import assert_same, completed, records
from samples import ON_MATRICES, arguments, data_for, make, methods_of
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from verified import agreeing_on_the_gpu

from pytest_gpuaccel import profile
from pytest_gpuaccel.device import interchange

X, y = data_for(Ridge(), 40, 3)
KINDS = "cupy", "torch", "dlpack", "interface", "cudf"


class OnlyDlpack:
    def __init__(self, array):
        self.array, self.shape = array, array.shape  # as scikit-learn's functions require

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Libraries:
    """Makes each kind of input, and reads results."""

    def __init__(self, is_real):
        self.is_real = is_real

    def module(self, name):
        return pytest.importorskip(name) if self.is_real else getattr(gpu_libraries, name)

    def put(self, kind, values, gpu=0):
        if kind == "cudf":
            frame = as_pandas(values) if isinstance(values, np.ndarray) else values
            return self.module("cudf").from_pandas(frame)
        cupy = self.module("cupy")
        with cupy.cuda.Device(gpu):
            array = cupy.asarray(values)
        if kind == "torch":
            return self.module("torch").from_dlpack(array)
        if kind == "dlpack":
            return (OnlyDlpack if self.is_real else gpu_libraries.DlpackArray)(array)
        if kind == "interface" and self.is_real:
            interface = array.__cuda_array_interface__
            return SimpleNamespace(a=array, shape=array.shape, __cuda_array_interface__=interface)
        return gpu_libraries.InterfaceArray(array) if kind == "interface" else array

    def read(self, kind, result, gpu=0):
        """Check the type of a result and its GPU, and copy it to the host."""
        expected = self.module("torch").Tensor if kind == "torch" else self.module("cupy").ndarray
        assert (type(result), interchange.gpu_of(result)) == (expected, gpu)
        return interchange.to_host(result)


@pytest.fixture
def libraries(backend, monkeypatch):
    if backend == "standin":
        for name in ("cupy", "torch"):
            monkeypatch.setitem(sys.modules, name, getattr(gpu_libraries, name))
    return Libraries(is_real=backend != "standin")


@pytest.mark.parametrize("mode", ["gpu", "predict"])
@pytest.mark.parametrize("positive", [False, True], ids=["on the GPU", "a fallback"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_pipeline_takes_it_and_gives_its_kind_back(kind, positive, mode, libraries, backend):
    model = make_pipeline(StandardScaler(), MinMaxScaler(), Ridge(positive=positive))
    rows, targets = libraries.put(kind, X), libraries.put(kind, y)
    with profile(mode=mode, backend=backend) as result:
        predicted = model.fit(rows, targets).predict(X=rows)
    assert (result.gpu_calls, result.cpu_calls) == ((4, 2) if positive else (6, 0))
    np.testing.assert_allclose(libraries.read(kind, predicted), clone(model).fit(X, y).predict(X))
    assert list(getattr(model, "feature_names_in_", [])) == ["x0", "x1", "x2"] * (kind == "cudf")


@pytest.mark.parametrize("kind", KINDS)
def test_the_rows_never_pass_through_the_host(kind, libraries, backend, device):
    scaler = StandardScaler().fit(as_pandas(X) if kind == "cudf" else X)
    rows = libraries.put(kind, X)
    device.meter.take()  # what earlier tests moved outside any call
    with profile(mode="gpu", backend=backend) as result:
        scaler.transform(rows)
    assert max(result.transfers[:2]) < X.nbytes / 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["torch", "cudf"])
@pytest.mark.parametrize("name", ON_MATRICES)
def test_every_estimator_gives_what_it_does_for_host_data(name, kind, libraries, backend):
    ours, theirs = make(name), make(name)
    data = data_for(ours, 30)
    for method in methods_of(ours)[:4]:
        if (name, method, kind) == ("SimpleImputer", "inverse_transform", "cudf"):
            continue  # scikit-learn takes no frame there
        if (name, method, kind) == ("NMF", "inverse_transform", "cudf"):
            continue  # scikit-learn gives a frame there, so it falls back
        given = arguments(theirs, method, *data)
        is_array = [type(each) is np.ndarray and each.dtype.kind in "biuf" for each in given]
        pairs = list(zip(given, is_array, strict=True))
        on_gpu = [libraries.put(kind, each) if moves else each for each, moves in pairs]
        on_host = [as_pandas(each) if moves and kind == "cudf" else each for each, moves in pairs]
        with profile(mode="gpu", backend=backend) as result:
            expected = completed(getattr(theirs, method)(*on_host))
            actual = completed(getattr(ours, method)(*on_gpu))
        assert (result.gpu_calls, result.cpu_calls) == (2, 0), method
        if actual is not ours:
            assert_same(_on_host(actual), expected, 1e-6, method)
    assert vars(ours).keys() == vars(theirs).keys()


def _on_host(result):
    if type(result) in (tuple, list):
        return type(result)(map(_on_host, result))
    return interchange.to_host(result) if interchange.is_on_a_gpu(result) else result


@pytest.mark.parametrize("positive", [False, True], ids=["on the GPU", "a fallback"])
@pytest.mark.parametrize("kind", KINDS[:4])
def test_the_result_lies_on_the_inputs_gpu(kind, positive, libraries, backend, device):
    if device.n_gpus < 2:
        pytest.skip("needs two GPUs")
    other, model = (device.index + 1) % device.n_gpus, Ridge(positive=positive).fit(X, y)
    with profile(mode="gpu", backend=backend):
        predicted = model.predict(libraries.put(kind, X, other))
    np.testing.assert_allclose(libraries.read(kind, predicted, other), model.predict(X))


@pytest.mark.parametrize("mode", ["gpu", "predict"])
@pytest.mark.parametrize("kind", KINDS[1:])
def test_searches_drivers_and_unions_take_it(kind, mode, libraries, backend):
    model = make_pipeline(make_union(StandardScaler(), MinMaxScaler()), Ridge())
    search = GridSearchCV(model, {"ridge__alpha": [0.1, 10]}, cv=2)
    rows, targets = libraries.put(kind, X), libraries.put(kind, y)
    with profile(mode=mode, backend=backend) as result:
        scores = cross_val_score(model, rows, targets, cv=2)
        predicted = search.fit(rows, targets).predict(rows)
        in_pipeline = clone(model).fit(rows, targets).predict(rows)
    assert result.pct == 100
    np.testing.assert_allclose(scores, cross_val_score(model, X, y, cv=2))
    np.testing.assert_allclose(libraries.read(kind, predicted), clone(search).fit(X, y).predict(X))
    np.testing.assert_allclose(libraries.read(kind, in_pipeline), model.fit(X, y).predict(X))


def test_cudf_frames_keep_their_text_their_index_and_their_names(libraries, backend):
    frame = pd.DataFrame({"size": X[:, 0], "kind": ["one two", "three"] * 20}, index=range(5, 45))
    columns = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["kind"]))
    numbers = frame[["size"]]
    with agreeing_on_the_gpu(backend):
        encoded = columns.fit_transform(libraries.put("cudf", frame))
        terms = TfidfVectorizer().fit_transform(libraries.put("cudf", frame["kind"]))
        scaler = StandardScaler().set_output(transform="pandas")
        scaled = scaler.fit_transform(libraries.put("cudf", numbers))
    np.testing.assert_allclose(libraries.read("cudf", encoded), columns.fit_transform(frame))
    assert_same(terms, TfidfVectorizer().fit_transform(frame["kind"]), 1e-12)
    pd.testing.assert_frame_equal(scaled, scaler.fit_transform(numbers))
    with profile(mode="gpu", backend=backend), pytest.raises(ValueError, match="feature names"):
        StandardScaler().fit(numbers).transform(libraries.put("cudf", X[:, :1]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_function_takes_it_and_is_verified(kind, libraries, backend):
    rows, others = libraries.put(kind, X), libraries.put(kind, X[:5])
    with agreeing_on_the_gpu(backend):
        distances = pairwise_distances(rows, others, metric="manhattan")
    expected = pairwise_distances(X, X[:5], metric="manhattan")
    np.testing.assert_allclose(libraries.read(kind, distances), expected)


@pytest.mark.parametrize("mode", ["gpu", "predict"])
@pytest.mark.parametrize("kind", KINDS[:4])
def test_bad_input_is_treated_as_on_the_host(kind, mode, libraries, backend):
    with profile(mode=mode, backend=backend) as result:
        StandardScaler().fit(libraries.put(kind, X.astype(np.float16)))
        with pytest.raises(ValueError, match="Input X contains NaN"):
            Ridge().fit(libraries.put(kind, X * np.nan), y)
    assert records(result) == {"StandardScaler.fit cpu:unsupported-input": 1}


def test_without_cupy_an_array_that_numpy_can_read_is_left_to_sklearn(predicted, monkeypatch):
    class LikeJax(gpu_libraries.DlpackArray):
        def __array__(self, *args, **kwargs):
            return X

    monkeypatch.setitem(sys.modules, "cupy", None)
    model = Ridge().fit(X, y)
    np.testing.assert_array_equal(model.predict(LikeJax(gpu_libraries.on_gpu(X))), model.predict(X))


@pytest.mark.parametrize("backend", ["standin"])
@pytest.mark.usefixtures("never_alone")
def test_cudfs_own_lack_of_memory_is_out_of_memory(libraries, backend, monkeypatch):
    def astype(self, dtype):
        raise MemoryError("std::bad_alloc: out_of_memory")

    monkeypatch.setattr(gpu_libraries.CudfData, "astype", astype)
    with profile(mode="gpu", backend=backend) as result:
        Ridge().fit(libraries.put("cudf", X), y)
    assert records(result) == {"Ridge.fit cpu:out-of-memory": 1}


def test_objects_that_answer_to_any_name_are_not_taken_for_gpu_data():
    class Lenient(dict):
        __getattr__ = dict.get

    class Strict(dict):
        __getattr__ = dict.__getitem__

    assert not any(map(interchange.is_foreign, [Lenient(), Strict(), as_pandas(X), Ridge()]))


@pytest.mark.gpu
def test_work_that_is_queued_on_torchs_stream_is_waited_for():
    torch = pytest.importorskip("torch")
    scaler = StandardScaler().fit(X)
    with profile(mode="gpu"), torch.cuda.stream(torch.cuda.Stream()):
        rows = torch.zeros(X.shape, dtype=torch.float64, device="cuda", requires_grad=True)
        values = torch.tensor(X, device="cuda")
        scaler.transform(rows)  # so that nothing is left to compile
        torch.cuda._sleep(200_000_000)
        scaled = scaler.transform(rows + values)
        halves = scaler.transform(values.bfloat16())
    np.testing.assert_allclose(scaled.cpu().numpy(), scaler.transform(X))
    assert halves.dtype == torch.float32


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cupy"])
@pytest.mark.parametrize(
    "error", [MemoryError, type("OutOfMemoryError", (RuntimeError,), {})], ids=["RMM", "torch"]
)
@pytest.mark.usefixtures("never_alone")
def test_another_allocators_lack_of_memory_is_out_of_memory(error, device):
    def allocate(size):
        raise error("out of memory")

    with profile(mode="gpu") as result, device.xp.cuda.using_allocator(allocate):
        Ridge().fit(X, y)
    assert records(result) == {"Ridge.fit cpu:out-of-memory": 1}
