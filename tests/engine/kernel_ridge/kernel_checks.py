import numpy as np
from kernel_forms import PRECISIONS, checks
from parity import assert_same

from pytest_gpuaccel.engine.primitives import cholesky


@checks("solve_triangle", dtypes=PRECISIONS)
def positive_definite_systems(backend, device, dtype):
    rng = np.random.default_rng(0)
    root, targets = rng.normal(size=(301, 600)), rng.normal(size=(2, 301))
    matrix = root @ root.T
    found = cholesky.solve(
        device, *(device.upload(each.astype(dtype)) for each in (matrix, targets))
    )
    expected = np.linalg.solve(matrix, targets.T).T.astype(dtype)
    assert_same(600 * device.download(found.solution), 600 * expected, 200 * np.finfo(dtype).eps)
