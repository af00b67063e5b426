"""What some kernels compute, in NumPy, for test_kernels.py to compare them with."""

import numpy as np
from scipy import sparse


def column_moments(X, rows, columns, weights, shift, lanes, partials):
    present = ~np.isnan(X)
    weight = present * (1.0 if weights is None else weights[:, None])
    deviation = np.where(present, X.astype(np.float64) - (0 if shift is None else shift), 0)
    partials[:, :3], partials[:, 3:] = 0, np.inf
    partials[0, :3] = [(weight * deviation**power).sum(axis=0) for power in range(3)]
    partials[0, 3:] = [np.where(present, sign * X, np.inf).min(axis=0) for sign in (1, -1)]


def center_rows(X, rows, columns, mean, weights, lanes, offset, width, block):
    scale = 1 if weights is None else np.sqrt(weights)[:, None]
    block[:, offset : offset + columns] = (X - mean) * scale


def argmax_scores(scores, bias, options, samples, best):
    best[:] = (scores + bias[:, None]).argmax(axis=0)


def _matrix(values, columns, starts, width):
    own = slice(starts[0], starts[-1])
    parts = values[own].astype(np.float64), columns[own], starts - starts[0]
    return sparse.csr_matrix(parts, (len(starts) - 1, width))


def check_csr_indices(columns, starts, rows, width, faults):
    steps = np.diff(np.arange(rows).repeat(np.diff(starts)) * 2**33 + columns)
    faults[:] = ((columns < 0) | (columns >= width)).any(), (steps <= 0).any()


def sparse_product(values, columns, starts, rows, right, labels, outputs, team, lanes, out):
    if labels is not None:
        right = (labels[:, None] == np.arange(outputs)) * right[:, None]
    out[:] = 0
    out[0] = _matrix(values, columns, starts, len(right)) @ right.reshape(-1, outputs)
