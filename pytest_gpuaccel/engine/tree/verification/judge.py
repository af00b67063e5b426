"""Trees and forests, judged by their structure.

A seed gives scikit-learn's own nodes until rounding breaks a tie, after which the random draws
part too. So another tree must part at a tie, and all its nodes must be right for their rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.class_weight import compute_sample_weight

from pytest_gpuaccel.engine.tree import _sklearn
from pytest_gpuaccel.engine.tree.verification import audit
from pytest_gpuaccel.engine.tree.verification.nodes import Nodes, TrainingRows
from pytest_gpuaccel.engine.tree.verification.search import Limits
from pytest_gpuaccel.engine.verification import reruns, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    unless,
    unverifiable,
    worst,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR

_TIE = "rounding decides a tie between splits"
_OUT_OF_BAG = ("oob_prediction_", "oob_decision_function_")
# scikit-learn leaves a node alone if its impurity is at most this.
_PURE = np.finfo(np.float64).eps


def judge_fit(case: Comparison) -> Finding:
    pairs = list(zip(_members(case.ours), _members(case.theirs), strict=True))
    are_same = [_is_same(ours.tree_, theirs.tree_) for ours, theirs in pairs]
    found = SAME
    for number, rows in enumerate(() if all(are_same) else _training_rows(case)):
        if not are_same[number]:
            found = worst(found, _judge_tree(*pairs[number], rows))
        if found.outcome == "differs":
            return differs(
                f"{f'tree {number}' if len(pairs) > 1 else 'the tree'} differs: {found.cause}"
            )
    if found.outcome == "as-good" and _draws_matter(pairs[0][1]):
        found = _on_unseen_rows(case)
    return unless(_out_of_bag_gaps(case), found) if found.outcome != "differs" else found


def _members(model: Any) -> list[Any]:
    return list(getattr(model, "estimators_", [model]))


def _draws_matter(model: Any) -> bool:
    return bool(model.splitter != "best" or model.max_features_ < model.n_features_in_)


def _is_same(ours: Any, theirs: Any) -> bool:
    fields = ("children_left", "children_right", "n_node_samples")
    if not all(np.array_equal(getattr(ours, name), getattr(theirs, name)) for name in fields):
        return False
    everywhere, size = np.arange(theirs.node_count), abs(theirs.value).max()
    floors = {
        "value": size,
        "impurity": size**2,
        "weighted_n_node_samples": theirs.weighted_n_node_samples[0],
    }
    return bool(_split_alike(ours, everywhere, theirs, everywhere).all()) and all(
        np.allclose(getattr(ours, name), getattr(theirs, name), 1e-9, 1e-12 * floor, equal_nan=True)
        for name, floor in floors.items()
    )


def _split_alike(ours: Any, own: Any, theirs: Any, other: Any) -> Any:
    """For pairs of nodes. Leaves are alike."""
    is_alike = ours.feature[own] == theirs.feature[other]
    for name in ("threshold", "missing_go_to_left"):
        is_equal = getattr(ours, name)[own] == getattr(theirs, name)[other]
        is_alike &= is_equal | (theirs.children_left[other] < 0)
    return is_alike


def _judge_tree(ours: Any, theirs: Any, rows: TrainingRows) -> Finding:
    if not audit.is_well_formed(ours.tree_):
        return differs("its nodes do not form a tree")
    own, other = Nodes(ours, rows), Nodes(theirs, rows)
    step = _first_other_step(own, other)
    parting = _parting_without_a_tie(own, other, step) if _draws_matter(theirs) else None
    fault = audit.first_fault(own, _shared_nodes(ours.tree_, theirs.tree_))
    fault = fault if _may_be_pruned_before(own, other, step) else parting or fault
    if fault and audit.first_fault(other, np.ones(len(other.left), bool)):
        return unverifiable("scikit-learn's own tree does not describe its rows")
    if fault:
        return differs(fault)
    if parting:
        return unverifiable("pruning may have removed the tie at which the trees part")
    return as_good(_TIE)


def _shared_nodes(ours: Any, theirs: Any) -> Any:
    """Marks our splits and leaves that scikit-learn has too, at the end of the same path."""
    is_shared, own, other = np.zeros(ours.node_count, bool), np.zeros(1, int), np.zeros(1, int)
    while own.size:
        is_shared[own] = _split_alike(ours, own, theirs, other)
        goes_on = is_shared[own] & (ours.children_left[own] >= 0)
        own, other = own[goes_on], other[goes_on]
        own = np.concatenate([ours.children_left[own], ours.children_right[own]])
        other = np.concatenate([theirs.children_left[other], theirs.children_right[other]])
    return is_shared


def _first_other_step(own: Nodes, other: Nodes) -> int:
    """The place, in the order of growth, of the first node in which the trees differ."""
    orders = _growth_order(own), _growth_order(other)
    steps = min(map(len, orders))
    a, b = (order[:steps] for order in orders)
    is_other = (a != b) | ~_split_alike(own.tree, a, other.tree, b)
    return int(is_other.argmax()) if is_other.any() else steps


def _may_be_pruned_before(own: Nodes, other: Nodes, step: int) -> bool:
    """Whether the trees could have parted in a branch that pruning has since made a leaf."""
    if not other.model.ccp_alpha:
        return False
    if other.model.max_leaf_nodes and step:  # the order of growth is lost, but for the root
        return True
    return not all(nodes.is_split[: step + 1].all() for nodes in (own, other))


def _parting_without_a_tie(own: Nodes, other: Nodes, step: int) -> str | None:
    """Up to the first node in which they differ, both trees have drawn the same features."""
    ours, theirs, least = own.tree, other.tree, Limits.of(other).least_gain
    orders = _growth_order(own), _growth_order(other)
    if step == len(orders[0]) == len(orders[1]):
        return None
    # A side that takes a node for impure draws features for it, even if it then finds no split.
    made = 2 * step + 1 if _is_best_first(other) else step + 1
    is_unsure = (ours.impurity[:made] <= _PURE) != (theirs.impurity[:made] <= _PURE)
    is_open = other.counts[:made] >= Limits.of(other).split_rows
    if (is_unsure & is_open & (other.costs <= other.noise)[:made]).any():
        return None
    if step < len(orders[1]) and _has_zero_counts(other, orders[1][step]):
        return None
    gains, noise = [], 0.0
    for nodes, order in zip((own, other), orders, strict=True):
        is_split = step < len(order) and nodes.is_split[order[step]]
        gains.append(nodes.gains[order[step]] if is_split else least)
        noise += nodes.noise[order[step]] if step < len(order) else 0
        if is_split and _is_barely_allowed(nodes, order[step]):
            return None
    if abs(gains[0] - gains[1]) <= noise:
        return None
    node = orders[0][step] if step < len(orders[0]) else orders[1][step]
    return f"node {node} gains {gains[0]:.6g}, and scikit-learn's {gains[1]:.6g}"


def _has_zero_counts(nodes: Nodes, leaf: int) -> bool:
    """Rounding can give a side of zeros a count. scikit-learn takes that split, then drops it."""
    if nodes.model.criterion != "poisson" or nodes.is_split[leaf]:
        return False
    return not nodes.rows.Y[nodes.members[[leaf]].indices].all()


def _is_barely_allowed(nodes: Nodes, split: int) -> bool:
    """Whether a child has just the least weight, or for Poisson's loss only rounding for counts."""
    children = [nodes.left[split], nodes.right[split]]
    if nodes.model.criterion == "poisson" and not nodes.means[children].all():
        return True
    return bool(np.isclose(nodes.weights[children], Limits.of(nodes).leaf_weight, 1e-9, 0).any())


def _is_best_first(nodes: Nodes) -> bool:
    """Pruning numbers the nodes anew, depth first."""
    return bool(nodes.model.max_leaf_nodes and not nodes.model.ccp_alpha)


def _growth_order(nodes: Nodes) -> Any:
    if not _is_best_first(nodes):
        return np.arange(len(nodes.left))
    splits = np.flatnonzero(nodes.is_split)
    return splits[np.argsort(nodes.left[splits])]


def _on_unseen_rows(case: Comparison) -> Finding:
    """Draws after the tie cannot be followed, but must do no more than another seed does."""
    rows = unseen.rows_like(_features(case))
    method = "predict_proba" if is_classifier(case.theirs) else "predict"

    def outputs(model: Any) -> Any:
        found = getattr(model, method)(rows)
        return np.hstack(found) if isinstance(found, list) else found

    expected = outputs(case.theirs)
    unit = 1.0 if is_classifier(case.theirs) else _targets(case).std(axis=0)
    apart = unseen.distance(outputs(case.ours), expected, unit)
    others = (unseen.distance(outputs(x), expected, unit) for x in reruns.with_other_seeds(case))
    if apart <= NEAR or any(apart <= 2 * each for each in others):
        return as_good(_TIE)
    return unverifiable(f"{_TIE}, and its outputs are unlike any of scikit-learn's")


def _features(case: Comparison) -> Any:
    X = case.X.astype(np.float32)
    if not sparse.issparse(X):
        return X
    return sparse.csr_matrix((X.data, X.indices.astype(np.intc), X.indptr.astype(np.intc)), X.shape)


def _targets(case: Comparison) -> Any:
    """Values, or the numbers of classes, in a column for each output."""
    y = np.asarray(case.argument("y")).reshape(case.X.shape[0], -1)
    if not is_classifier(case.theirs):
        return y.astype(np.float64)
    return np.column_stack([np.unique(column, return_inverse=True)[1] for column in y.T])


def _training_rows(case: Comparison) -> Iterator[TrainingRows]:
    """For each tree."""
    model, X, Y, weights = case.theirs, _features(case), _targets(case), case.weights
    y = np.asarray(case.argument("y")).reshape(len(Y), -1)
    if is_classifier(model):
        Y = np.hstack([column[:, None] == np.arange(column.max() + 1) for column in Y.T]) * 1.0
    if hasattr(model, "estimators_"):
        by_tree = _sklearn.weights_by_tree(model, y, weights)
    elif getattr(model, "class_weight", None) is not None:
        by_tree = iter([weights * compute_sample_weight(model.class_weight, y)])
    else:
        by_tree = iter([weights])
    for each in by_tree:
        kept = np.flatnonzero(each)
        yield TrainingRows(X[kept], Y[kept], each[kept], len(Y))


def _out_of_bag_gaps(case: Comparison) -> list[str]:
    """They must be what scikit-learn makes of these trees. Votes can tie, so the score too."""
    ours = case.ours
    if not case.attribute_gaps([*_OUT_OF_BAG, "oob_score_"]):
        return []
    name, targets = _OUT_OF_BAG[is_classifier(ours)], _targets(case)
    own = getattr(ours, name)
    expected = _sklearn.out_of_bag_predictions(ours, _features(case), targets)
    metric = accuracy_score if is_classifier(ours) else r2_score
    metric = ours.oob_score if callable(ours.oob_score) else metric
    score = metric(targets, own.argmax(axis=1) if is_classifier(ours) else own)
    return [
        *case.gaps(name, own, expected.reshape(own.shape)),
        *case.gaps("oob_score_", float(ours.oob_score_), float(score), floor=1.0),
    ]


# Input of either precision is read as float32, and all sums are in float64.
VERIFIER = Verifier(
    tolerances={"float64": 1e-6, "float32": 1e-6},
    judged=("tree_", "estimators_", "oob_score_", *_OUT_OF_BAG),
    judge_fit=judge_fit,
)
