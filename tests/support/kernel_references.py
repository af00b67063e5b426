"""What some kernels compute, in NumPy, for test_kernels.py to compare them with."""

import numpy as np
from scipy import sparse


def column_moments(X, n_rows, n_columns, weights, shift, n_partials, partials):
    present = ~np.isnan(X)
    weight = present * (1.0 if weights is None else weights[:, None])
    deviation = np.where(present, X.astype(np.float64) - (0 if shift is None else shift), 0)
    partials[:, :3], partials[:, 3:] = 0, np.inf
    partials[0, :3] = [(weight * deviation**power).sum(axis=0) for power in range(3)]
    partials[0, 3:] = [np.where(present, sign * X, np.inf).min(axis=0) for sign in (1, -1)]


def center_rows(X, n_rows, n_columns, mean, weights, row_step, offset, out_columns, out):
    scale = 1 if weights is None else np.sqrt(weights)[:, None]
    out[:, offset : offset + n_columns] = (X - mean) * scale


def argmax_scores(scores, bias, n_classes, n_rows, best):
    best[:] = (scores + bias[:, None]).argmax(axis=0)


def _matrix(values, indices, indptr, n_columns):
    own = slice(indptr[0], indptr[-1])
    parts = values[own].astype(np.float64), indices[own], indptr - indptr[0]
    return sparse.csr_matrix(parts, (len(indptr) - 1, n_columns))


def check_csr_indices(indices, indptr, n_rows, n_columns, faults):
    steps = np.diff(np.arange(n_rows).repeat(np.diff(indptr)) * 2**33 + indices)
    faults[:] = ((indices < 0) | (indices >= n_columns)).any(), (steps <= 0).any()


def sparse_product(
    values, indices, indptr, n_rows, right, labels, n_outputs, threads_per_row, n_partials, partials
):
    if labels is not None:
        right = (labels[:, None] == np.arange(n_outputs)) * right[:, None]
    partials[:] = 0
    partials[0] = _matrix(values, indices, indptr, len(right)) @ right.reshape(-1, n_outputs)
