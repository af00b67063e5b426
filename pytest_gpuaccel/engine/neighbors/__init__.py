"""Exact nearest-neighbour searches in bounded memory, and the estimators that use them."""

from pytest_gpuaccel.engine.neighbors import (
    estimators,
    inputs,
    kernel_density,
    local_outlier_factor,
)
from pytest_gpuaccel.engine.neighbors.graphs import undirected_graph
from pytest_gpuaccel.engine.neighbors.kd_tree import TREE_METRICS, KdTree
from pytest_gpuaccel.engine.neighbors.metrics import (
    ALGORITHMS,
    PARAMETERS_WITH_PRECOMPUTED,
    PRECOMPUTED,
    RULES_WITH_PRECOMPUTED,
    Metric,
    named_metric,
)
from pytest_gpuaccel.engine.neighbors.search import Neighbors, Search
from pytest_gpuaccel.engine.neighbors.tree_search import search_for, tree_for

__all__ = [
    "ALGORITHMS",
    "PARAMETERS_WITH_PRECOMPUTED",
    "PRECOMPUTED",
    "RULES_WITH_PRECOMPUTED",
    "SPECS",
    "TREE_METRICS",
    "KdTree",
    "Metric",
    "Neighbors",
    "Search",
    "inputs",
    "named_metric",
    "search_for",
    "tree_for",
    "undirected_graph",
]

SPECS = (*estimators.SPECS, *kernel_density.SPECS, *local_outlier_factor.SPECS)
