"""scikit-learn's own warnings, which it is made to give by a fit on a few rows."""

from __future__ import annotations

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pytest_gpuaccel import sklearn_private

# These solvers put their own figures in the warning, which a few rows would get wrong.
_NEWTON_SOLVERS = {
    "newton-cg": "newton-cg failed to converge in {} iterations: raise max_iter.",
    "newton-cholesky": "Newton solver did not converge after {} iterations.",
}


def unconverged(solver: str, steps: int = 0) -> None:
    if solver in _NEWTON_SOLVERS:
        message = _NEWTON_SOLVERS[solver].format(steps)
        sklearn_private.call_from(LogisticRegression, warnings.warn, message, ConvergenceWarning)
        return
    twin = LogisticRegression(solver=solver, max_iter=1, tol=1e-12, random_state=0)
    twin.fit([[-1.0], [2.0]], [0, 1])


def unused_clusters(wanted: int, found: int) -> None:
    from sklearn.cluster import KMeans

    points = np.minimum(np.arange(wanted), found - 1).reshape(-1, 1) * float(wanted)
    KMeans(wanted, init=points, n_init=1, max_iter=1).fit(points)


def rows_always_drawn() -> None:
    from sklearn.ensemble import RandomForestRegressor

    RandomForestRegressor(1, oob_score=lambda *_: 0, random_state=0).fit([[0]], [0])
