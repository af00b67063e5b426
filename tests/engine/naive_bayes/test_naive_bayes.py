import numpy as np
import pytest
from parity import Pair
from samples import data_for
from sklearn.naive_bayes import GaussianNB, MultinomialNB

X, y = data_for(GaussianNB(), 80, 4)
X += 50


@pytest.mark.parametrize("model", [GaussianNB(), MultinomialNB(alpha=0.3)], ids=str)
def test_batches_that_lack_a_class_add_up_as_in_sklearn(model, backend):
    pair = Pair(model, backend, 1e-9)
    weights = np.linspace(0, 2, len(y))
    for batch in (y == 2, y < 2, slice(30)):
        pair.call("partial_fit", X[batch], y[batch], [0, 1, 2], sample_weight=weights[batch])
    pair.call("predict_log_proba", X)


def test_an_alpha_for_each_feature_serves_later_batches_too(backend):
    pair = Pair(MultinomialNB(alpha=np.arange(1.0, 5)), backend, 1e-9)
    pair.call("partial_fit", X, y, [0, 1, 2])
    pair.call("partial_fit", X, y)
