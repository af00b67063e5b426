"""The quick selection of HDBSCAN's clusters is scikit-learn's to the last bit."""

import numpy as np
import pytest
from hard_data import KINDS, hard_data
from sklearn.cluster import HDBSCAN

from pytest_gpuaccel.engine.cluster import _sklearn, excess_of_mass


@pytest.mark.parametrize("seed", range(24))
def test_it_gives_sklearns_labels_and_probabilities(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = hard_data(KINDS[seed % len(KINDS)], int(rng.integers(9, 900)), 2).X
    X = X.round(1) if seed % 3 == 0 else X  # duplicates, which leave at an infinite lambda
    most = int(rng.integers(3, 40)) if seed % 4 == 0 else None
    model = HDBSCAN(int(rng.integers(2, 9)), max_cluster_size=most, copy=True).fit(X)
    monkeypatch.setattr(excess_of_mass, "MAX_PLAIN_POINTS", 0)
    monkeypatch.setattr(_sklearn, "_hdbscan_clusters", None)
    found = _sklearn._quick_hdbscan_clusters(model, model._single_linkage_tree_)
    for ours, theirs in zip(found, (model.labels_, model.probabilities_), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
