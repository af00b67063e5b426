"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from pytest_gpuaccel.compat.sklearn_private import RELEASE

R2_ROUNDS_TARGETS_AS_PREDICTIONS = RELEASE >= (1, 10)
SCORES_ARE_PYTHON_FLOATS = RELEASE >= (1, 7)
# Before this release, `pairwise_distances` with no `Y` made two arrays of a list or a frame.
CONVERTS_LONE_INPUT_ONCE = RELEASE >= (1, 8)


def chunk_rows(n_rows: int, n_columns: int, working_memory: float | None) -> int:
    """Return how many rows of distances scikit-learn computes at once, with its warning."""
    from sklearn.utils._chunking import get_chunk_n_rows

    return get_chunk_n_rows(8 * n_columns, max_n_rows=n_rows, working_memory=working_memory)


def has_compiled_argmin(X: object, Y: object, metric: str) -> bool:
    """Tell whether it finds the nearest rows with its compiled loops, which give float64."""
    from sklearn.metrics._pairwise_distances_reduction import ArgKmin

    return ArgKmin.is_usable_for(X, Y, metric)
