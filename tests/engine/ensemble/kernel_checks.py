from functools import partial
from itertools import product
from unittest import mock

import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import JudgedPair, Pair
from size_cases import on_gpu
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
)
from tree_checks import mostly_empty

from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.tree import traversal

_SMALL = {"max_iter": 1, "max_leaf_nodes": 4, "min_samples_leaf": 5, "random_state": 0}


@checks(
    *("bin_rows", "compute_gradients", "init_root", "partition_rows", "build_histograms"),
    *("apply_tree", "sum_trees", "inverse_link"),
    dtypes=PRECISIONS,
)
def boosted_trees(backend, device, dtype):
    X, _, y, _ = hard_data("heavy tails", 2333, 9, dtype=dtype)
    X[::11, 0] = np.nan
    pair = Pair(HistGradientBoostingClassifier(**_SMALL | {"max_iter": 2}), backend, 1e-9)
    pair.call("fit", X, y)
    pair.call("predict_proba", X[:601])


@checks("sum_trees", variants=[1])
def warm_start_on_bins(backend, device, variant):
    X, y, _, _ = hard_data("imbalance", 301, 3)
    pair = Pair(HistGradientBoostingRegressor(warm_start=True, **_SMALL), backend, 1e-9)
    for pair.gpu.max_iter, pair.cpu.max_iter in ((1, 1), (2, 2)):
        pair.call("fit", X, y)


@checks("distinct_values", "pick_percentiles")
def bin_edges(backend, device):
    X, y, _, _ = hard_data("ties", 41, 261)
    model = HistGradientBoostingRegressor(max_bins=6, **_SMALL | {"min_samples_leaf": 41})
    Pair(model, backend, 1e-9).call("fit", X, y)


@checks("cumulative_weights")
def weighted_medians(backend, device):
    X, y, _, _ = hard_data("imbalance", 2333, 2)
    model = HistGradientBoostingRegressor("absolute_error", **_SMALL | {"max_leaf_nodes": 2})
    Pair(model, backend, 1e-9).call("fit", X, y, sample_weight=np.arange(len(X)) % 3 + 1)


# Each of these two has a variant for the newest releases, and one for the older.
@checks("search_splits", "allow_features", variants=[int(_sklearn.SCANS_UPWARDS)])
def splits_of_this_release(backend, device, variant):
    X, y, _, _ = hard_data("rare tail", 301, 9)
    X[:, 8], X[::7, 2] = np.digitize(y, np.quantile(y, [0.2, 0.4, 0.6, 0.8])) * 2 % 5, np.nan
    model = HistGradientBoostingRegressor(max_features=0.7, categorical_features=[8], **_SMALL)
    Pair(model.set_params(max_leaf_nodes=9), backend, 1e-9).call("fit", X, y)


@checks("negative_gradients", "update_leaves", "add_stage", "sum_losses")
def a_stage_of_three_classes(backend, device):
    data = hard_data("heavy tails", 700, 3, classes=3)
    model = GradientBoostingClassifier(n_estimators=2, max_depth=1, subsample=0.9, random_state=0)
    JudgedPair(model, backend, 1e-9).call("fit", data.X, data.labels)


@checks("huber_delta")
def weighted_quantiles_of_errors(backend, device):
    X, y, _, _ = hard_data("heavy tails", 700, 3)
    model = GradientBoostingRegressor(loss="huber", n_estimators=2, max_depth=1, random_state=0)
    Pair(model, backend, 1e-9).call("fit", X, y, sample_weight=np.full(len(X), 0.1))


@checks("gather_subsamples")
def subsamples_of_rows_and_features(backend, device):
    model = IsolationForest(n_estimators=3, max_samples=13, max_features=11, random_state=0)
    Pair(model, backend, 1e-12).call("fit", hard_data("heavy tails", 70, 17).X)


@checks("draw_bootstrap", "init_root_samples", "traverse_trees", variants=[0, 1])
def a_forest_and_its_votes(backend, device, variant):
    data = hard_data("ties", 700, 40, classes=3)
    X = mostly_empty(data.X) if variant else data.X
    forest = RandomForestClassifier(9, max_depth=1, max_features=2, oob_score=True, random_state=0)
    pair = Pair(forest, backend, 1e-12)
    pair.call("fit", X, data.labels)
    pair.call("predict_proba", X)


@checks("traverse_trees", variants=[0, 1])
def threads_that_share_a_row(backend, device, variant):
    """The sums are scikit-learn's to the last bit, with one round of trees or with several."""
    data = hard_data("ties", 70, 40, classes=5)
    X = mostly_empty(data.X) if variant else data.X
    forest = RandomForestClassifier(37, max_depth=2, random_state=0).fit(X, data.labels)
    for threads, method in product((1, 2, 8, 256), (forest.predict_proba, forest.apply)):
        rows = X[: 3 if threads > 8 else None]
        with mock.patch.object(traversal, "_threads_per_row", return_value=threads):
            np.testing.assert_array_equal(on_gpu(backend, partial(method, rows)), method(rows))
