from unittest import mock

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from traits import Traits

from pytest_gpuaccel.engine.tree import growth

_TREE = Traits(
    learned=lambda model: model.tree_.threshold,
    max_rows=5000,  # or scikit-learn takes minutes
    exempt={"test_a_fit_takes_at_most_two_and_a_half_times_its_input": "nodes take more"},
)
TRAITS = {"DecisionTreeClassifier": _TREE, "DecisionTreeRegressor": _TREE}


def use_kernels():
    """Blocks sort large nodes and share their features; few blocks bound the scores first."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(333, 11)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1], [0, 1])
    gapped = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    gapped[:, 3] = 1
    tall, labels = np.tile(gapped[:, :4], (5, 1)), np.tile(y, 5)
    for blocks in (2, 8):
        with mock.patch.object(growth, "_MAX_BLOCKS", blocks):
            DecisionTreeClassifier(max_depth=2).fit(tall, labels)
            DecisionTreeRegressor(max_leaf_nodes=3).fit(tall, labels)
    DecisionTreeClassifier(splitter="random", max_depth=1).fit(tall, labels)
    DecisionTreeRegressor(criterion="absolute_error", max_depth=1).fit(tall[:, 3::-3], labels)
    wide = sparse.csr_array(rng.random((9, 3000)) < 0.02, dtype=np.float32)
    DecisionTreeClassifier().fit(wide, np.arange(9) % 4)
    DecisionTreeClassifier(max_depth=1).fit(
        sparse.csr_array(np.pad(tall[:, 3:] * labels[:, None], ((0, 0), (0, 40)))), labels
    )
