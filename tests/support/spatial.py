"""Making the k-d tree search data that is far too small for it."""

from unittest import mock

from pytest_gpuaccel.engine.neighbors import tree_search

ANY_SIZE = {"MIN_TREE_PAIRS": 0, "_MIN_TREE_QUERIES": 0, "_POINTS_PER_CORNER": 0}


def tree_at_any_size():
    return mock.patch.multiple(tree_search, **ANY_SIZE)
