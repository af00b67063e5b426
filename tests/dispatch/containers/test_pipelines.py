"""Data stays on the device through pipelines and unions, and nothing else changes."""

import gc
import pickle
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from families import traits_of
from parity import assert_same
from residence import run, same_as_sklearn, same_as_through_the_host
from samples import ON_MATRICES, data_for, make
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    StandardScaler,
)
from sklearn.svm import LinearSVC
from sklearn.utils import get_tags
from verified import verifying

from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.device.interface import DeviceFaultError, DeviceMemoryError
from pytest_gpuaccel.engine import residency, resident_csr

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 40)) * np.linspace(1, 5, 40)
y = X[:, :4].sum(axis=1)
S = sparse.csr_matrix(np.where(X > 1, X, 0))
FORMS = {"dense": X, "csr_matrix": S, "csr_array": sparse.csr_array(S)}
CODES = np.c_[X[:, :3], rng.integers(0, 30, (300, 2))]


def fit_and_use(model, data=X, method="predict"):
    def job():
        fitted = clone(model).fit(data, y)
        return getattr(fitted, method)(data)

    return job


def on_device():
    """The placeholders that still hold device memory."""
    holders = list(residency._holders.values())
    return [
        each
        for each in holders
        if resident_csr.is_resident(each) or is_cupy_array(vars(each).get("_values"))
    ]


def held():
    if residency._holders:  # a collection takes longer than most tests
        gc.collect()
    return len(residency._holders)


@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("name", ON_MATRICES)
def test_every_estimator_is_the_same_between_steps_that_keep_their_data(name, form, backend):
    model = make(name)
    if form == "sparse" and not get_tags(model).input_tags.sparse:
        pytest.skip("it takes no sparse input")
    if form == "sparse":
        model.set_params(**traits_of(name).sparse_parameters)
    rows, targets = data_for(model, rows=30)
    rows = sparse.csr_array(rows * (rows > 0.2)) if form == "sparse" else rows
    after = [MaxAbsScaler()] * hasattr(model, "transform")

    def job():
        pipeline = make_pipeline(MaxAbsScaler(), clone(model), *after).fit(rows, targets)
        uses = [each for each in ("transform", "predict", "score") if hasattr(pipeline, each)]
        outputs = [getattr(pipeline, use)(rows, *[targets] * (use == "score")) for use in uses]
        return pipeline[1], outputs, b"gpuaccel" in pickle.dumps(pipeline)

    kept, _ = same_as_through_the_host(job, backend, tolerance=1e-12)
    assert kept.result[2] is False
    assert not [each for each in kept.records if "error" in each]


def test_a_dense_pipeline_uploads_its_input_once_and_downloads_only_its_result(backend):
    steps = SimpleImputer(), StandardScaler(), make_pipeline(PCA(8), "passthrough"), Ridge()
    rows = np.tile(X, (4, 1))
    kept = same_as_sklearn(
        lambda: make_pipeline(*map(_cloned, steps)).fit(rows, np.tile(y, 4))[-1].coef_, backend
    )
    assert kept.uploaded < 1.2 * rows.nbytes
    assert kept.downloaded < 0.2 * rows.nbytes
    assert held() == 0


def _cloned(step):
    return step if isinstance(step, str) else clone(step)


def test_a_sparse_pipeline_does_so_too(backend):
    model = make_pipeline(MaxAbsScaler(), Normalizer(), LogisticRegression(max_iter=1))
    rows = sparse.csr_matrix(np.tile(S.toarray(), 4))
    size = rows.data.nbytes + rows.indices.nbytes
    kept, plain = same_as_through_the_host(lambda: clone(model).fit(rows, y > 0)[-1], backend)
    assert kept.uploaded < 1.2 * size < 2 * size < plain.uploaded
    assert kept.downloaded < 0.2 * size < plain.downloaded


@pytest.mark.parametrize(
    "steps",
    [
        (CountVectorizer(), TfidfTransformer(), LinearSVC(tol=1e-9)),
        (CountVectorizer(), MultinomialNB()),
        (make_union(TfidfVectorizer(), CountVectorizer(analyzer="char")), MultinomialNB()),
    ],
    ids=["counts and weights", "counts", "a union"],
)
def test_a_matrix_of_terms_never_comes_to_the_host(steps, backend, monkeypatch):
    texts = [" ".join(f"w{each}" for each in row) for row in (3 * X[:30, :9]).astype(int)]

    def scores():
        model = make_pipeline(*map(clone, steps)).fit(texts, y[:30] > 0)
        return (getattr(model, "predict_proba", None) or model.decision_function)(texts)

    expected = scores()
    monkeypatch.setattr(resident_csr, "to_host", lambda *_: pytest.fail("it was downloaded"))
    assert_same(run(scores, backend).result, expected, 1e-5)


def test_inverse_transform_keeps_its_data_in_the_other_direction(backend):
    model = make_pipeline(StandardScaler(), MinMaxScaler(), MaxAbsScaler()).fit(X)
    kept = same_as_sklearn(lambda: model.inverse_transform(X), backend)
    assert kept.downloaded < 1.2 * X.nbytes


def columns(*more, **options):
    parts = ("numbers", StandardScaler(), [0, 1]), ("codes", OneHotEncoder(), slice(3, 5)), *more
    return ColumnTransformer(list(parts), **options)


UNIONS = {
    "sparse": columns(),
    "made dense": columns(sparse_threshold=0),
    "remainder": columns(remainder="passthrough"),
    "mask": columns(("mask", MinMaxScaler(), np.arange(5) < 2), remainder=MaxAbsScaler()),
    "no columns": columns(("none", MinMaxScaler(), [])),
    "weights": columns(transformer_weights={"numbers": 2.0}),
    "callable": columns(("chosen", MinMaxScaler(), lambda X: [int(X.sum() > 0)])),
    "cpu branch": columns(("own", FunctionTransformer(np.abs), [2])),
    "union": make_union(StandardScaler(), PCA(2), make_pipeline(MinMaxScaler(), Normalizer())),
    "union with passthrough": FeatureUnion([("a", PCA(2)), ("b", "passthrough"), ("c", "drop")]),
    "nested": make_union(columns(), columns(remainder="passthrough")),
    "whole numbers": ColumnTransformer([("a", OneHotEncoder(dtype=np.int8), [3, 4])]),
}


@pytest.mark.parametrize("form", ["float64", "float32", "after a step", "frame"])
@pytest.mark.parametrize("union", UNIONS)
def test_a_union_stacks_what_sklearn_does(union, form, backend):
    before = [SimpleImputer()] * (form == "after a step")
    data = (
        pd.DataFrame(CODES) if form == "frame" else CODES.astype("f" if form == "float32" else "d")
    )
    if union == "callable":
        data = np.asarray(data)

    def job():
        model = make_pipeline(*map(clone, before), clone(UNIONS[union]))
        return model.fit_transform(data), model.transform(data[:7])

    same_as_sklearn(job, backend, 1e-4 if form == "float32" else 1e-9)
    assert held() == 0


@pytest.mark.parametrize("data", [X, pd.DataFrame(X).rename(columns=str)], ids=["array", "frame"])
def test_a_unions_result_reaches_the_model_without_the_host(data, backend):
    union = make_union(StandardScaler(), MinMaxScaler(), Normalizer())
    model = make_pipeline(union, ColumnTransformer([("a", PCA(3), slice(0, 9))]), Ridge())
    kept = same_as_sklearn(lambda: clone(model).fit(data, y)[-1].coef_, backend)
    assert kept.uploaded < 1.2 * X.nbytes
    assert kept.downloaded < 0.2 * X.nbytes


@pytest.mark.parametrize("other", ["csr", "csc", "dense"])
def test_a_union_leaves_a_rows_entries_in_the_order_that_scipy_does(other, backend):
    def beside(X):
        return X.toarray() if other == "dense" else X.sorted_indices().asformat(other)

    model, unsorted = make_union(MaxAbsScaler(), FunctionTransformer(beside)), S[:, ::-1]
    same_as_sklearn(lambda: clone(model).fit_transform(unsorted.copy()), backend)


def test_text_that_passes_through_is_stacked_on_the_host(backend):
    frame = pd.DataFrame(X[:, :2]).rename(columns=str).assign(word="a")
    model = ColumnTransformer([("a", StandardScaler(), ["0", "1"])], remainder="passthrough")
    assert (
        same_as_sklearn(lambda: clone(model).fit_transform(frame), backend).result.dtype == object
    )


class Spy(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.seen_ = type(X)
        return self

    def transform(self, X):
        return X


class ScalerSpy(MaxAbsScaler):
    def fit(self, X, y=None):
        self.seen_ = type(X)
        return super().fit(X)


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("spy", [Spy(), ScalerSpy()], ids=["own class", "subclass"])
@pytest.mark.parametrize(
    "around",
    [
        lambda spy: spy,
        lambda spy: make_pipeline("passthrough", spy),
        lambda spy: make_union(Normalizer(), spy),
        lambda spy: ColumnTransformer([("a", Normalizer(), [0, 1]), ("spy", spy, [2, 3])]),
    ],
    ids=["step", "pipeline", "union", "columns"],
)
def test_the_users_code_sees_only_host_arrays(around, spy, data, backend):
    seen = []
    fit = type(spy).fit
    with mock.patch.object(
        type(spy), "fit", lambda self, X, y=None: seen.append(type(X)) or fit(self, X)
    ):
        run(lambda: make_pipeline(MaxAbsScaler(), around(clone(spy))).fit(data), backend)
    assert seen == [type(data)]


@pytest.mark.parametrize("on", ["class", "instance"])
def test_nor_does_a_mock_see_others(on, backend):
    model = make_pipeline(StandardScaler(), Ridge()).fit(X, y)
    run(lambda: model.predict(X), backend)  # so that the class is wrapped before it is patched
    with mock.patch.object(Ridge if on == "class" else model[-1], "predict") as predict:
        run(lambda: model.predict(X), backend)
    assert type(predict.call_args.args[0]) is np.ndarray


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_a_step_that_falls_back_gets_the_data_on_the_host(data, backend):
    kept = same_as_sklearn(
        fit_and_use(make_pipeline(MaxAbsScaler(), Ridge(positive=True)), data), backend, 1e-6
    )
    assert kept.records["Ridge.fit cpu:unsupported-parameter"] == 1


def test_bad_values_get_sklearns_error_and_leave_the_steps_as_it_does(backend):
    gaps, states = np.where(X > 9, np.nan, X), []

    def job():
        model = make_pipeline(StandardScaler(), MinMaxScaler(), Ridge())
        try:
            model.fit(gaps, y)
        finally:
            states.append([sorted(vars(step)) for step in model])

    error = same_as_sklearn(job, backend).result
    assert "NaN" in str(error)
    assert states[0] == states[2]
    assert not on_device()


class Wrapper(BaseEstimator):
    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        self.model.fit(X, y)


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("inside", ["the user's estimator", "threads"])
def test_an_error_that_is_kept_holds_no_data_on_the_device(inside, data, backend):
    model = make_pipeline(MaxAbsScaler(), Normalizer(), Ridge(alpha=-1))

    def job():
        if inside != "threads":
            return Wrapper(clone(model)).fit(data, y)
        with joblib.parallel_config("threading"):
            return cross_val_score(model, data, y, cv=2, n_jobs=2, error_score="raise")

    error = run(job, backend).result
    assert "alpha" in str(error)
    assert not on_device()


@pytest.mark.parametrize("error", [DeviceMemoryError, DeviceFaultError])
def test_a_download_that_fails_inside_a_call_never_mixes_two_orders_of_the_entries(
    error, backend, device, never_alone, monkeypatch
):
    texts = ["zebra yak xenops", "yak ant zebra zebra", "xenops ant bee"]
    model = make_pipeline(TfidfVectorizer(), MaxAbsScaler())
    expected, download, failures = clone(model).fit_transform(texts), device.download, []

    def fail_once_on_the_indices(array):
        if array.dtype == np.int32 and array.size == expected.nnz and not failures:
            failures.append(error("injected"))
            raise failures[0]
        return download(array)

    monkeypatch.setattr(device, "download", fail_once_on_the_indices)
    actual = run(lambda: clone(model).fit_transform(texts), backend).result
    assert failures
    assert_same(actual.toarray(), expected.toarray(), 1e-12)


def test_without_copy_the_users_array_is_overwritten_as_in_sklearn(backend):
    def job():
        given = X.copy()
        union = make_union(MinMaxScaler(copy=False), Normalizer())
        return given, make_pipeline(StandardScaler(copy=False), union).fit_transform(given)

    assert not np.allclose(same_as_sklearn(job, backend).result[0], X)


def test_an_input_that_is_edited_between_calls_is_read_afresh(backend):
    def job():
        given, model = X.copy(), make_union(StandardScaler(), Normalizer())
        first = model.fit_transform(given)
        given[0] = 7
        return first, model.transform(given)

    same_as_sklearn(job, backend)


@pytest.mark.parametrize("framed", [0, 1, 2])
def test_set_output_and_feature_names_are_sklearns(framed, backend):
    frame = pd.DataFrame(X[:, :5], columns=list("abcde"), index=range(9, 309))

    def job():
        model = make_pipeline(StandardScaler(), make_union(PCA(2), Normalizer()), MinMaxScaler())
        model[framed].set_output(transform="pandas")
        names = [getattr(step, "feature_names_in_", None) for step in model.fit(frame)]
        return model.transform(frame), model.get_feature_names_out(), names

    same_as_sklearn(job, backend)


def test_routed_metadata_reaches_its_steps(backend):
    def job():
        with sklearn.config_context(enable_metadata_routing=True):
            scaler = StandardScaler().set_fit_request(sample_weight=True)
            model = make_pipeline(scaler, Ridge().set_fit_request(sample_weight=False))
            return model.fit(X, y, sample_weight=abs(y)).predict(X)

    same_as_sklearn(job, backend)


def test_a_cache_holds_plain_arrays(backend, tmp_path):
    model = make_pipeline(StandardScaler(), PCA(3), Ridge(), memory=str(tmp_path))
    expected = fit_and_use(clone(model).set_params(memory=None))()
    for _ in ("miss", "hit"):
        assert_same(run(fit_and_use(model), backend).result, expected, 1e-9)


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_when_memory_runs_short_the_calls_stay_on_the_gpu_through_the_host(
    data, backend, device, never_alone, monkeypatch
):
    job = fit_and_use(
        make_pipeline(make_union(MaxAbsScaler(), Normalizer()), MaxAbsScaler()), data, "transform"
    )
    upload, refusals = device.upload, []

    def upload_if_nothing_is_kept(array):
        if type(array) is not np.ndarray:
            refusals.append(array.shape)
            raise DeviceMemoryError
        return upload(array)

    monkeypatch.setattr(device, "upload", upload_if_nothing_is_kept)
    kept = same_as_sklearn(job, backend)
    assert refusals
    assert all(each.endswith(" gpu") for each in kept.records)


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_a_gpu_that_is_lost_with_the_data_on_it_costs_no_result(data, backend, device, monkeypatch):
    model = make_pipeline(
        MaxAbsScaler(), make_union(Normalizer(), MaxAbsScaler()), Ridge(solver="lsqr", tol=1e-12)
    )
    expected, is_lost = fit_and_use(model, data)(), []
    engine = find_backend(backend)
    attempt, session = engine._attempt, device.session

    def fail_at_the_model(call, *args, **kwargs):
        is_lost.extend([True] * isinstance(call.estimator, Ridge))
        return attempt(call, *args, **kwargs)

    def failing_session(**options):
        if is_lost:
            raise DeviceFaultError("an illegal address")
        return session(**options)

    monkeypatch.setattr(engine, "_attempt", fail_at_the_model)
    monkeypatch.setattr(engine, "_is_lost", False)
    monkeypatch.setattr(device, "session", failing_session)
    monkeypatch.setattr(device, "is_lost", lambda: bool(is_lost))
    kept = run(fit_and_use(model, data), backend)
    assert_same(kept.result, expected, 1e-8)
    assert kept.records["Ridge.fit cpu:device-error"] == 1


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_verification_sees_the_data_that_is_kept(data, backend, monkeypatch):
    model = make_pipeline(MaxAbsScaler(), make_union(Normalizer(), MaxAbsScaler()), MaxAbsScaler())
    with verifying(backend) as ledger:
        clone(model).fit(data).transform(data)
    assert (sum(ledger.checks.values()), ledger.differences) == (8, {})
    monkeypatch.setattr(
        "pytest_gpuaccel.engine.preprocessing.normalizer.normalize_rows", lambda *_: None
    )
    with verifying(backend) as ledger:
        clone(model).fit(data)
    assert [call.partition(" ")[0] for call in ledger.differences] == ["Normalizer.fit_transform"]


@pytest.mark.parametrize("seed", range(12))
def test_random_nestings_give_sklearns_results(seed, backend):
    draw = np.random.default_rng(seed)
    leaves = MaxAbsScaler(), Normalizer(), StandardScaler(with_mean=False), Spy(), "passthrough"

    def step(depth):
        kind = draw.integers(4 if depth else 1)
        if not kind:
            return _cloned(leaves[draw.integers(len(leaves))])
        parts = [(f"s{i}", step(depth - 1)) for i in range(draw.integers(1, 4))]
        if kind == 1:
            return make_pipeline(*(each for _, each in parts), MaxAbsScaler())
        if kind == 2:
            return FeatureUnion(parts)
        return ColumnTransformer(
            [(*each, [1, 0]) for each in parts], sparse_threshold=draw.random()
        )

    model, data = (
        make_pipeline(step(3), step(2), Normalizer()),
        [*FORMS.values()][seed % 3][:40, :4],
    )
    same_as_sklearn(fit_and_use_transform(model, data), backend)
    assert held() == 0


def fit_and_use_transform(model, data):
    return lambda: clone(model).fit(data).transform(data)


def test_the_branches_of_a_union_share_one_upload_of_a_sparse_matrix(backend):
    rows = sparse.csr_array(sparse.random(300, 40, density=0.5, random_state=0))
    model = FeatureUnion(
        [("a", MaxAbsScaler()), ("b", make_pipeline(Normalizer(), MaxAbsScaler()))]
    )
    kept = same_as_sklearn(lambda: model.fit_transform(rows), backend)
    assert kept.uploaded < 1.2 * (rows.data.nbytes + rows.indices.nbytes)
