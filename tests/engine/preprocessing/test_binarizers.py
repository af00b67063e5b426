import numpy as np
import pandas as pd
import pytest
from parity import Pair, assert_same, outcome, records
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import Binarizer, LabelBinarizer, TargetEncoder

from pytest_gpuaccel import profile

CODES = np.random.default_rng(0).integers(4, size=50)
NAMES = np.array(["pear", "fig", "apple", "date", "lime"])
FORMS = {
    "int8": lambda codes: codes.astype(np.int8),
    "floats": lambda codes: codes * -1.0,
    "column": lambda codes: codes[:, None],
    "strings": lambda codes: NAMES[codes],
    "objects": lambda codes: NAMES[codes].astype(object),
    "list": lambda codes: NAMES[codes].tolist(),
    "series": lambda codes: pd.Series(NAMES[codes], index=range(9, 9 + len(codes))),
    "categories": lambda codes: pd.Series(codes, dtype="category"),
    "frame": lambda codes: pd.DataFrame({"a": NAMES[codes]}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_classes", [1, 2, 4])
def test_labels_in_any_form_are_binarized_and_restored(form, n_classes, backend):
    y = FORMS[form](CODES % n_classes)
    for model in (LabelBinarizer(neg_label=-2, pos_label=0), LabelBinarizer(sparse_output=True)):
        pair = Pair(model, backend, 0)
        pair.call("inverse_transform", pair.call("fit_transform", y))
        pair.call("transform", FORMS[form](CODES % n_classes + 1))  # one of which is unknown


def test_mostly_distinct_labels_get_sklearns_warning(backend):
    assert Pair(LabelBinarizer(), backend, 0).call("fit_transform", np.arange(30)).shape == (30, 30)


@pytest.mark.parametrize("shape", [(50,), (50, 1), (50, 2)])
def test_scores_of_two_classes_are_held_to_the_threshold(shape, backend):
    pair = Pair(LabelBinarizer(), backend, 0)
    pair.call("fit", ["no", "yes"])
    scores = np.random.default_rng(0).random(shape).round(1).astype(np.float32)
    assert {*pair.call("inverse_transform", scores, threshold=0.3)} == {"no", "yes"}


def test_a_series_of_scores_is_inverted(backend):
    pair = Pair(LabelBinarizer(), backend, 0)
    pair.call("fit", ["no", "yes"])
    scores = pd.Series([0.9, 0.2, 0.6], index=[5, 3, 4])
    assert pair.call("inverse_transform", scores).tolist() == ["yes", "no", "yes"]


@pytest.mark.parametrize(
    "scores", [sparse.eye(3).todense(), np.empty((0, 3))], ids=["matrix", "empty"]
)
def test_scores_that_are_no_valid_features_fall_back(scores, backend):
    model = LabelBinarizer().fit(NAMES[:3])
    expected = model.inverse_transform(scores)
    with profile(mode="gpu", backend=backend) as result:
        np.testing.assert_array_equal(model.inverse_transform(scores), expected)
    assert records(result) == {"LabelBinarizer.inverse_transform cpu:unsupported-input": 1}


def test_multilabel_targets_fall_back(backend):
    with profile(mode="gpu", backend=backend) as result:
        model = LabelBinarizer()
        model.inverse_transform(model.fit_transform(np.eye(3, dtype=int)))
    assert {key.split()[1] for key in records(result)} == {"cpu:unsupported-input"}


@pytest.mark.parametrize("positive", [False, True])
def test_a_classifiers_own_binarizer_is_no_call(positive, backend):
    X = np.random.default_rng(0).normal(size=(50, 3))
    with profile(mode="gpu", backend=backend) as result:
        RidgeClassifier(positive=positive).fit(X, CODES).predict(X)
    assert sorted(result.calls) == ["RidgeClassifier.fit", "RidgeClassifier.predict"]


@pytest.mark.parametrize("threshold", [0, -0.0, 0.1, np.float64(0.1), -0.1, np.float64(-0.1), 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_values_at_and_around_the_threshold(threshold, dtype, backend):
    X = np.array([[0, 1e-40, 0.1, 0.1 + 1e-8, 2, 3]])
    Pair(Binarizer(threshold=threshold), backend, 0).call("transform", np.r_[X, -X].astype(dtype))


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("threshold", [1, 9])
def test_sparse_values_under_the_threshold_are_no_longer_stored(form, threshold, backend):
    X = form(CODES.reshape(10, 5))
    expected = Pair(Binarizer(threshold=threshold), backend, 0).call("fit_transform", X)
    with profile(mode="gpu", backend=backend):
        assert Binarizer(threshold=threshold, copy=False).transform(X) is X
    assert X.nnz == expected.nnz == (threshold < CODES).sum()


@pytest.mark.gpu
def test_many_labels_and_values():
    codes = np.random.default_rng(0).integers(40, size=500_000)
    for sparse_output in (False, True):
        pair = Pair(LabelBinarizer(sparse_output=sparse_output), "cupy", 0)
        pair.call("inverse_transform", pair.call("fit_transform", codes))
    Pair(Binarizer(threshold=20), "cupy", 0).call("transform", np.tile(codes, (20, 1)).T.copy())


@pytest.mark.parametrize("odd", [np.nan, 1, None, True], ids=str)
@pytest.mark.parametrize("container", [list, tuple, lambda y: [[each] for each in y]])
@pytest.mark.parametrize("model", [LabelBinarizer(), TargetEncoder()], ids=str)
def test_another_value_in_a_list_of_text_is_no_class(model, container, odd, backend):
    y = container(["a", "1", odd, "True"] * 5)
    given = (y,) if isinstance(model, LabelBinarizer) else (CODES[:20, None], y)
    expected, _ = outcome(lambda: model.fit(*given).classes_)
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: model.fit(*given).classes_)
    assert (type(actual), str(actual)) == (type(expected), str(expected))


@pytest.mark.parametrize("given", [[1, 2] * 3, [True, 1, 2.0] * 3, [np.float32(1)] * 4], ids=str)
def test_a_list_of_numbers_keeps_its_container_and_dtype(given, backend):
    Pair(LabelBinarizer(), backend, 0).call("fit_transform", given)
    model = LabelBinarizer().fit(NAMES)
    with profile(mode="gpu", backend=backend) as result:
        found = model.transform(given)
    assert result.pct == 100
    assert_same(found, model.transform(given), 0)
