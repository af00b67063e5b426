"""Exact nearest-neighbour searches in bounded memory, and the estimators that use them."""

from pytest_gpuaccel.engine.neighbors import estimators, inputs
from pytest_gpuaccel.engine.neighbors.graphs import undirected_graph
from pytest_gpuaccel.engine.neighbors.metrics import (
    ALGORITHMS,
    PARAMETERS_WITH_PRECOMPUTED,
    PRECOMPUTED,
    RULES_WITH_PRECOMPUTED,
    Metric,
    named_metric,
)
from pytest_gpuaccel.engine.neighbors.search import Neighbors, Search

__all__ = [
    "ALGORITHMS",
    "PARAMETERS_WITH_PRECOMPUTED",
    "PRECOMPUTED",
    "RULES_WITH_PRECOMPUTED",
    "SPECS",
    "Metric",
    "Neighbors",
    "Search",
    "inputs",
    "named_metric",
    "undirected_graph",
]

SPECS = estimators.SPECS
