"""Judges fitted trees by their structure.

A seed gives scikit-learn's own nodes until rounding breaks a tie, after which the random draws
differ too. So a different tree must diverge at a tie, and all its nodes must be right for their
rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.tree import BaseDecisionTree
from sklearn.utils.class_weight import compute_sample_weight

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.tree._sklearn import Tree
from pytest_gpuaccel.engine.tree.verification import node_checks
from pytest_gpuaccel.engine.tree.verification.nodes import (
    Float32Matrix,
    NodeStatistics,
    TrainingRows,
)
from pytest_gpuaccel.engine.tree.verification.search import StoppingRules
from pytest_gpuaccel.engine.verification import reruns, unseen
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import (
    SAME,
    Finding,
    as_good,
    differs,
    unverifiable,
    worst,
)
from pytest_gpuaccel.engine.verification.gaps import NEAR

_TIE = "rounding decides a tie between splits"
# scikit-learn leaves a node alone if its impurity is at most this.
_PURE = np.finfo(np.float64).eps
# Input of either precision is read as float32, and all sums are in float64.
TOLERANCES = {"float64": 1e-6, "float32": 1e-6}

# Takes `y` and the sample weights. Gives, for each tree, the weight that each row had in it.
_WeightsByTree: TypeAlias = Callable[[HostArray, HostArray], Iterable[HostArray]]


def judge_fit(case: Comparison[BaseDecisionTree]) -> Finding:
    """Judge a fitted decision tree against scikit-learn's."""

    def weights_by_tree(y: HostArray, weights: HostArray) -> list[HostArray]:
        by_class = getattr(case.theirs, "class_weight", None)
        return [weights if by_class is None else weights * compute_sample_weight(by_class, y)]

    return judge_trees(case, [(case.ours, case.theirs)], weights_by_tree)


def judge_trees(
    case: Comparison[BaseEstimator],
    pairs: Sequence[tuple[BaseDecisionTree, BaseDecisionTree]],
    weights_by_tree: _WeightsByTree,
) -> Finding:
    """Judge a model's trees, each of which is paired with scikit-learn's."""
    are_same = [is_same_tree(ours.tree_, theirs.tree_) for ours, theirs in pairs]
    found = SAME
    for number, rows in enumerate(() if all(are_same) else _training_rows(case, weights_by_tree)):
        if not are_same[number]:
            found = worst(found, _judge_tree(*pairs[number], rows))
        if found.outcome == "differs":
            name = f"tree {number}" if len(pairs) > 1 else "the tree"
            return differs(f"{name} differs: {found.cause}")
    if found.outcome == "as-good" and _draws_matter(pairs[0][1]):
        return _on_unseen_rows(case)
    return found


def judge_tree(ours: BaseDecisionTree, theirs: BaseDecisionTree, rows: TrainingRows) -> Finding:
    """Judge one tree against scikit-learn's for the same rows and the same seed."""
    return SAME if is_same_tree(ours.tree_, theirs.tree_) else _judge_tree(ours, theirs, rows)


def _draws_matter(model: BaseDecisionTree) -> bool:
    return bool(model.splitter != "best" or model.max_features_ < model.n_features_in_)


def is_same_tree(ours: Tree, theirs: Tree) -> bool:
    """Tell whether two trees have the same splits, and to rounding the same statistics."""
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


def _split_alike(ours: Tree, own: HostArray, theirs: Tree, other: HostArray) -> HostArray:
    """Tell, for pairs of nodes, whether they have the same split. Two leaves do."""
    is_alike = ours.feature[own] == theirs.feature[other]
    for name in ("threshold", "missing_go_to_left"):
        is_equal = getattr(ours, name)[own] == getattr(theirs, name)[other]
        is_alike &= is_equal | (theirs.children_left[other] < 0)
    return is_alike


def _judge_tree(ours: BaseDecisionTree, theirs: BaseDecisionTree, rows: TrainingRows) -> Finding:
    if not node_checks.is_well_formed(ours.tree_):
        return differs("its nodes do not form a tree")
    own, other = NodeStatistics(ours, rows), NodeStatistics(theirs, rows)
    step = _first_differing_step(own, other)
    divergence = _divergence_without_a_tie(own, other, step) if _draws_matter(theirs) else None
    fault = node_checks.first_fault(own, _shared_nodes(ours.tree_, theirs.tree_))
    fault = fault if _may_be_pruned_before(own, other, step) else divergence or fault
    if fault and node_checks.first_fault(other, np.ones(len(other.left), bool)):
        return unverifiable("scikit-learn's own tree does not describe its rows")
    if fault:
        return differs(fault)
    if divergence:
        return unverifiable("pruning may have removed the tie at which the trees part")
    return as_good(_TIE)


def _shared_nodes(ours: Tree, theirs: Tree) -> HostArray:
    """Mark our splits and leaves that scikit-learn has too, at the end of the same path."""
    is_shared, own, other = np.zeros(ours.node_count, bool), np.zeros(1, int), np.zeros(1, int)
    while own.size:
        is_shared[own] = _split_alike(ours, own, theirs, other)
        goes_on = is_shared[own] & (ours.children_left[own] >= 0)
        own, other = own[goes_on], other[goes_on]
        own = np.concatenate([ours.children_left[own], ours.children_right[own]])
        other = np.concatenate([theirs.children_left[other], theirs.children_right[other]])
    return is_shared


def _first_differing_step(own: NodeStatistics, other: NodeStatistics) -> int:
    """Return the position, in the order of growth, of the first node in which the trees differ."""
    orders = _growth_order(own), _growth_order(other)
    n_steps = min(map(len, orders))
    a, b = (order[:n_steps] for order in orders)
    is_other = (a != b) | ~_split_alike(own.tree, a, other.tree, b)
    return int(is_other.argmax()) if is_other.any() else n_steps


def _may_be_pruned_before(own: NodeStatistics, other: NodeStatistics, step: int) -> bool:
    """Tell whether the trees could have diverged in a branch that pruning has made a leaf."""
    if not other.model.ccp_alpha:
        return False
    if other.model.max_leaf_nodes and step:  # the order of growth is lost, but for the root
        return True
    return not all(nodes.is_split[: step + 1].all() for nodes in (own, other))


def _divergence_without_a_tie(own: NodeStatistics, other: NodeStatistics, step: int) -> str | None:
    """Describe the first differing node, unless its two versions tie.

    Up to that node, both trees have drawn the same features.
    """
    ours, theirs, least = own.tree, other.tree, StoppingRules.of(other).min_gain
    orders = _growth_order(own), _growth_order(other)
    if step == len(orders[0]) == len(orders[1]):
        return None
    # A side that takes a node for impure draws features for it, even if it then finds no split.
    n_made = 2 * step + 1 if _is_best_first(other) else step + 1
    is_unsure = (ours.impurity[:n_made] <= _PURE) != (theirs.impurity[:n_made] <= _PURE)
    is_open = other.counts[:n_made] >= StoppingRules.of(other).min_samples_split
    if (is_unsure & is_open & (other.costs <= other.tolerances)[:n_made]).any():
        return None
    if step < len(orders[1]) and _has_zero_counts(other, orders[1][step]):
        return None
    gains, tolerance = [], 0.0
    for nodes, order in zip((own, other), orders, strict=True):
        is_split = step < len(order) and nodes.is_split[order[step]]
        gains.append(nodes.gains[order[step]] if is_split else least)
        tolerance += nodes.tolerances[order[step]] if step < len(order) else 0
        if is_split and _is_barely_allowed(nodes, order[step]):
            return None
    if abs(gains[0] - gains[1]) <= tolerance:
        return None
    node = orders[0][step] if step < len(orders[0]) else orders[1][step]
    return f"node {node} gains {gains[0]:.6g}, and scikit-learn's {gains[1]:.6g}"


def _has_zero_counts(nodes: NodeStatistics, leaf: int) -> bool:
    """Tell whether a leaf of a Poisson tree has targets of zero.

    Rounding can give a side of zeros a count. scikit-learn takes that split, then drops it.
    """
    if nodes.model.criterion != "poisson" or nodes.is_split[leaf]:
        return False
    return not nodes.rows.Y[nodes.membership[[leaf]].indices].all()


def _is_barely_allowed(nodes: NodeStatistics, split: int) -> bool:
    """Tell whether a child has just the least weight, or under Poisson's loss a mean of zero."""
    children = [nodes.left[split], nodes.right[split]]
    if nodes.model.criterion == "poisson" and not nodes.means[children].all():
        return True
    return bool(
        np.isclose(nodes.weights[children], StoppingRules.of(nodes).min_weight_leaf, 1e-9, 0).any()
    )


def _is_best_first(nodes: NodeStatistics) -> bool:
    """Tell whether nodes are numbered best first. Pruning numbers them anew, depth first."""
    return bool(nodes.model.max_leaf_nodes and not nodes.model.ccp_alpha)


def _growth_order(nodes: NodeStatistics) -> HostArray:
    if not _is_best_first(nodes):
        return np.arange(len(nodes.left))
    splits = np.flatnonzero(nodes.is_split)
    return splits[np.argsort(nodes.left[splits])]


def _on_unseen_rows(case: Comparison[BaseEstimator]) -> Finding:
    """Require that the draws after a tie change the outputs no more than another seed does."""
    rows = unseen.rows_like(float32_features(case))
    method = "predict_proba" if is_classifier(case.theirs) else "predict"

    def outputs(model: BaseEstimator) -> HostArray:
        found = getattr(model, method)(rows)
        return np.hstack(found) if isinstance(found, list) else found

    expected = outputs(case.theirs)
    unit = 1.0 if is_classifier(case.theirs) else encoded_targets(case).std(axis=0)
    distance = unseen.distance(outputs(case.ours), expected, unit)
    others = (unseen.distance(outputs(x), expected, unit) for x in reruns.with_other_seeds(case))
    if distance <= NEAR or any(distance <= 2 * each for each in others):
        return as_good(_TIE)
    return unverifiable(f"{_TIE}, and its outputs are unlike any of scikit-learn's")


def float32_features(case: Comparison[BaseEstimator]) -> Float32Matrix:
    """Return the fit's `X` as a tree reads it."""
    X = case.X.astype(np.float32)
    if not sparse.issparse(X):
        return X
    return sparse.csr_matrix((X.data, X.indices.astype(np.intc), X.indptr.astype(np.intc)), X.shape)


def encoded_targets(case: Comparison[BaseEstimator]) -> HostArray:
    """Return the fit's `y` as values or class indices, in a column for each output."""
    y = np.asarray(case.argument("y")).reshape(case.X.shape[0], -1)
    if not is_classifier(case.theirs):
        return y.astype(np.float64)
    return np.column_stack([np.unique(column, return_inverse=True)[1] for column in y.T])


def _training_rows(
    case: Comparison[BaseEstimator], weights_by_tree: _WeightsByTree
) -> Iterator[TrainingRows]:
    """Yield the rows that each tree was grown on."""
    X, Y = float32_features(case), encoded_targets(case)
    y = np.asarray(case.argument("y")).reshape(len(Y), -1)
    if is_classifier(case.theirs):
        Y = np.hstack([column[:, None] == np.arange(column.max() + 1) for column in Y.T]) * 1.0
    for weights in weights_by_tree(y, case.weights):
        kept = np.flatnonzero(weights)
        yield TrainingRows(X[kept], Y[kept], weights[kept], len(Y))


VERIFIER = Verifier(tolerances=TOLERANCES, judged=("tree_",), judge_fit=judge_fit)
