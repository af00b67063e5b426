from dataclasses import replace
from unittest import mock

import numpy as np
from scipy import sparse
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR
from traits import Traits

from pytest_gpuaccel.engine.svm import smo


def _scaled_down(X):
    """On large values, a linear or polynomial kernel takes millions of steps."""
    return X / max(abs(X).max() / 8, 1)


_IN_FLOAT64 = {"test_a_fit_takes_at_most_two_and_a_half_times_its_input": "it works in float64"}
_KERNEL = Traits(
    exempt=_IN_FLOAT64,
    prepare=_scaled_down,
    judged=True,
    learned=lambda model: model.support_vectors_,
    max_rows=4000,
)
# Or scikit-learn would warn that it has not converged, where the GPU has.
_MANY_ITERATIONS = {"max_iter": 100_000}

TRAITS = {
    "SVC": _KERNEL,
    "SVR": replace(_KERNEL, parameters={"epsilon": 1.5}),
    "OneClassSVM": _KERNEL,
    "LinearSVC": Traits(
        _MANY_ITERATIONS, prepare=_scaled_down, judged=True, max_rows=20_000, exempt=_IN_FLOAT64
    ),
    "LinearSVR": Traits(
        _MANY_ITERATIONS, prepare=_scaled_down, judged=True, max_rows=5000, exempt=_IN_FLOAT64
    ),
}


def use_kernels():
    X = np.random.default_rng(0).normal(size=(141, 7))
    y, rows = np.digitize(X[:, 0], [-0.5, 0.5]), sparse.csr_array(X * (X > 0))
    model = SVC(probability=True, max_iter=5, random_state=0).fit(rows, y)
    model.predict_proba(rows[:9])
    model.decision_function(X[:9])
    with mock.patch.object(smo, "WORKING_SET", 64):
        SVC(max_iter=20).fit(X, y)
        with mock.patch.object(smo, "MAX_TILED_COLUMNS", 0):
            SVC(cache_size=1e-3, max_iter=20).fit(X, y)
    SVR(max_iter=5).fit(X, y).predict(X[:3])
    LinearSVC(max_iter=2).fit(rows, y)
    LinearSVR(max_iter=2).fit(X, y)
