"""scikit-learn's own warnings, which it is made to give by a fit on a few rows."""

from __future__ import annotations

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pytest_gpuaccel import sklearn_private


def unconverged(solver: str, steps: int = 0, objective: float = 0.0) -> None:
    if solver == "newton-cg":
        sklearn_private.warn_as_newton_cg(objective)
    elif solver.startswith("newton-"):  # whose own warning would give the few rows' steps
        message = f"Newton solver did not converge after {steps} iterations."
        sklearn_private.call_from(LogisticRegression, warnings.warn, message, ConvergenceWarning)
    elif solver == "liblinear":  # for which LogisticRegression would repeat its deprecation
        from sklearn.svm import LinearSVC

        LinearSVC(dual=True, max_iter=1, tol=1e-12, random_state=0).fit([[-1.0], [2.0]], [0, 1])
    else:
        twin = LogisticRegression(solver=solver, max_iter=1, tol=1e-12, random_state=0)
        twin.fit([[-1.0], [2.0]], [0, 1])


def unused_clusters(wanted: int, found: int) -> None:
    from sklearn.cluster import KMeans

    points = np.minimum(np.arange(wanted), found - 1).reshape(-1, 1) * float(wanted)
    KMeans(wanted, init=points, n_init=1, max_iter=1).fit(points)


def rows_always_drawn() -> None:
    from sklearn.ensemble import RandomForestRegressor

    RandomForestRegressor(1, oob_score=lambda *_: 0, random_state=0).fit([[0]], [0])


def constant_embedding() -> None:
    from sklearn.manifold import TSNE

    with np.errstate(all="ignore"):
        TSNE(1, perplexity=1, max_iter=250, method="exact", random_state=0).fit(np.zeros((2, 1)))
