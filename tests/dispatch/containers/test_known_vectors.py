"""A search uploads each fold's targets and weights once, and scores predictions where they are."""

import numpy as np
import pytest
from residence import run, same_as_sklearn
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_gpuaccel.engine.known_vectors import MIN_KNOWN_ROWS, KnownVectors
from pytest_gpuaccel.engine.model_selection import scores

N = 3300
X = np.random.default_rng(0).normal(size=(N, 20))
y = X[:, 0] + np.random.default_rng(1).normal(size=N)
LABELS = np.where(y > 0, 7, 3)


@pytest.mark.parametrize(
    ("model", "targets", "scoring", "dtype"),
    [
        (Ridge(), y, None, np.float64),
        (RidgeClassifier(), LABELS, ["accuracy", "f1_macro"], np.float64),
        (LogisticRegression(solver="newton-cholesky"), y > 0, "roc_auc", np.float32),
        (GaussianNB(), y > 0, "average_precision", np.float64),
    ],
)
def test_the_upload_does_not_grow_with_the_candidates(
    model, targets, scoring, dtype, backend, monkeypatch
):
    monkeypatch.setattr(scores, "MIN_SCORED_ROWS", 100)
    model, rows = make_pipeline(StandardScaler(), model), X.astype(dtype)

    def search(n_candidates):
        found = GridSearchCV(model, [{}] * n_candidates, cv=3, scoring=scoring, refit=False)
        results = found.fit(rows, targets).cv_results_
        return [values for name, values in results.items() if name.startswith("mean_test")]

    one, three = run(lambda: search(1), backend), same_as_sklearn(lambda: search(3), backend, 1e-5)
    assert three.uploaded < 2 * rows.nbytes
    # What is left is the models' own numbers: less than one fold's predictions.
    assert (three.uploaded - one.uploaded) / 2 < N * 8 / 3


def uploads(device, work):
    device.meter.take()
    with device.session():
        result = device.download(work())
    return result, device.meter.take().bytes_to_gpu


def test_only_the_very_same_values_are_known_and_their_user_may_overwrite_them(device):
    known, vector = KnownVectors(N), y.copy()
    for edit, is_uploaded in [(0, True), (0, False), (1, True), (0, False), (-1, True)]:
        vector[5] = vector[5] + edit * 1e-9 if edit >= 0 else -0.0
        found, n_bytes = uploads(device, lambda: known.upload(device, vector))
        assert (found.tobytes(), n_bytes > 0) == (vector.tobytes(), is_uploaded)
        known.upload(device, vector).fill(0)


def test_short_vectors_those_past_the_budget_and_any_after_the_search_are_not_kept(device):
    def is_kept(vector):
        known.upload(device, vector)
        return not uploads(device, lambda: known.upload(device, vector))[1]

    known = KnownVectors(N)
    assert not is_kept(y[:MIN_KNOWN_ROWS])
    assert [is_kept(y + i) for i in range(26)] == [True] * 24 + [False] * 2
    known.close()
    assert not is_kept(y)


@pytest.mark.parametrize("result", [np.c_[y, -y], y.astype(np.float32), (y > 0).astype(np.int32)])
def test_predictions_that_were_edited_on_the_host_are_uploaded(result, device):
    known = KnownVectors(N)
    on_host = known.download(device, device.upload(result)).reshape(N, -1)
    for is_edited in (False, True):
        on_host[9] += 5 * is_edited
        values = on_host[:, -1].astype(np.float64)
        found, n_bytes = uploads(device, lambda values=values: known.predictions(device, values))
        assert (found.tolist(), n_bytes > N) == (values.tolist(), is_edited)


@pytest.mark.parametrize("shape", [(0, 2000), (2000, 0)])
def test_an_empty_array_passes_through(shape, device):
    known = KnownVectors(N)
    assert known.download(device, known.upload(device, np.empty(shape))).shape == shape
