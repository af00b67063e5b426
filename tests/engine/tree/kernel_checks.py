import numpy as np
from hard_data import hard_data
from kernel_forms import checks, declared_kernels
from parity import Pair
from releases import RELEASE
from sklearn.ensemble import RandomForestClassifier
from tree_checks import CRITERIA, assert_sklearns_trees, integer_targets, mostly_empty, tree_for


@checks("grow_trees", variants=range(20))
def trees_through_nodes_of_every_size(backend, device, variant):
    """A block sorts over 1,536 rows in global memory, over 512 in shared; warps take fewer."""
    criterion, is_sparse = CRITERIA[variant % 10 // 2], variant >= 10
    tree = tree_for(criterion, splitter=("best", "random")[variant % 2])
    for rows, depth, columns in ((1700, 3, 3), (40, None, 9)):
        data = hard_data("heavy tails", rows, 40 if is_sparse else columns, classes=5)
        X, y, weights = data.X.round(2), integer_targets(criterion, data), np.arange(rows) % 3 + 1
        if is_sparse:
            X = mostly_empty(X)
        elif RELEASE >= (1, 9):
            X[y > np.quantile(y, 0.7), 1] = np.nan
        if criterion == "absolute_error" and RELEASE < (1, 8):
            weights = None  # with which it misses the best split
        tree.set_params(max_depth=depth, max_features=3 if is_sparse and depth else None)
        assert_sklearns_trees(tree, backend, X, y, weights)


@checks("pack_nodes", "compact_nodes", variants=[declared_kernels()["pack_nodes"].chosen])
def nodes_of_this_release(backend, device, variant):
    X = np.arange(230.0)[:, None]
    forest = RandomForestClassifier(2, bootstrap=False, max_leaf_nodes=140, random_state=0)
    pair = Pair(forest, backend, 1e-12)
    pair.call("fit", X, np.random.default_rng(0).integers(4, size=len(X)))
    assert pair.gpu.estimators_[0].tree_.node_count > 256
    pair.call("apply", X)
