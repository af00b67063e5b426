import warnings

import numpy as np
import pytest
from size_cases import on_gpu
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

X = np.linspace(-1, 1, 40)[:, None]
SURE_MODELS = (
    LogisticRegression(),
    MLPClassifier(3, activation="identity", solver="lbfgs", random_state=0),
    RandomForestClassifier(2, bootstrap=False),
    GradientBoostingClassifier(n_estimators=2, learning_rate=500),
)


@pytest.mark.parametrize("is_on_device", [False, True])
@pytest.mark.parametrize("model", SURE_MODELS, ids=lambda model: type(model).__name__)
def test_a_probability_of_zero_gives_numpys_warning_once(model, is_on_device, backend, device):
    rows = X * 1e6
    with warnings.catch_warnings(record=True, action="always") as expected:
        model.fit(X, X[:, 0] > 0).predict_log_proba(rows)
    given = device.upload(rows) if is_on_device else rows
    with warnings.catch_warnings(record=True, action="always") as found:
        on_gpu(backend, lambda: model.predict_log_proba(given))
    # Older releases of scikit-learn also call what NumPy has deprecated.
    messages = [str(each.message) for each in expected if each.category is not DeprecationWarning]
    assert [str(each.message) for each in found] == messages
    assert [each.category for each in found] == [RuntimeWarning]
    with np.errstate(divide="ignore"), warnings.catch_warnings(action="error"):
        on_gpu(backend, lambda: model.predict_log_proba(given))
