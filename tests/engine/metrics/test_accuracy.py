"""A classifier's `score` takes a short cut, which must be `accuracy_score` in all that shows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

from pytest_gpuaccel.engine.metrics import accuracy

FORMS = (
    *(np.asarray, list, pd.Series, lambda y: pd.Series(y, dtype="category")),
    *(lambda y: y.astype(np.int8), lambda y: y > 0, lambda y: y + 0.5, lambda y: y.astype(str)),
    *(lambda y: y[:, None], lambda y: y[1:], lambda y: pd.Series(y, dtype="Int64").shift()),
)


def outcome(function):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function()
        except (ValueError, TypeError) as error:
            result = str(error)
    return result, type(result), [str(each.message) for each in caught]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_labels", [1, 2, 9, 60])
def test_it_gives_the_same_score_warnings_and_errors(form, n_labels):
    rng = np.random.default_rng(n_labels)
    truth, predicted = rng.integers(-1, n_labels - 1, (2, 41))
    for weights in (None, rng.random(41)):
        expected = outcome(
            lambda w=weights: accuracy_score(form(truth), predicted, sample_weight=w)
        )
        assert outcome(lambda w=weights: accuracy(form(truth), predicted, w)) == expected
