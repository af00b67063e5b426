"""Outputs of one fitted model on both sides, where a tie can rightly fall either way."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Case

# scikit-learn finds distances from products, which leaves them this share of a row's length off.
_DISTANCE_NOISE = 1e-7


def linear_classifier(case: Case) -> list[str]:
    if case.method == "predict_log_proba":  # where one side's 1e-300 is the other's 0
        return case.gaps("the output's exponential", np.exp(case.output), np.exp(case.expected))
    if not (gaps := case.output_gaps()) or case.method not in ("predict", "score"):
        return gaps
    scores = case.theirs.decision_function(case.argument("X"))
    scores = np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
    return case.output_gaps(_is_close_run(scores, case.tolerance * abs(scores).max()))


def naive_bayes(case: Case) -> list[str]:
    if not (gaps := case.output_gaps()) or case.method not in ("predict", "score"):
        return gaps
    scores = case.theirs.predict_joint_log_proba(case.argument("X"))
    margins = case.tolerance * abs(scores.max(axis=1))
    return case.output_gaps(_is_close_run(scores, margins))


def mixture(case: Case) -> list[str]:
    if not (gaps := case.output_gaps()) or case.method != "predict":
        return gaps
    return case.output_gaps(
        _is_close_run(case.theirs.predict_proba(case.argument("X")), case.tolerance)
    )


def kmeans(case: Case) -> list[str]:
    # Its distances come from products, in the input's own precision.
    noise = case.tolerance**2 * case.magnitude**2 * case.X.shape[1]
    if case.method == "transform":
        ours, theirs = (np.asarray(each) ** 2 for each in (case.output, case.expected))
        return case.gaps("the output's square", ours, theirs, noise / case.tolerance)
    if not (gaps := case.output_gaps()) or case.method != "predict":
        return gaps
    squares = np.asarray(case.theirs.transform(case.argument("X"))) ** 2
    return case.output_gaps(_is_close_run(-squares, case.tolerance * squares.min(axis=1) + noise))


def pca(case: Case) -> list[str]:
    """Dividing by a variance of nothing but rounding gives nothing but rounding."""
    model = case.theirs
    variances = model.explained_variance_
    if case.method.startswith("score") and len(variances) < model.n_features_in_:
        variances = np.append(variances, model.noise_variance_)
    is_noise = variances < case.tolerance**2 * variances.max(initial=0)
    if case.method.startswith("score") and is_noise.any():
        return []
    if (
        model.whiten
        and case.method == "transform"
        and np.shape(case.output) == np.shape(case.expected)
    ):
        ours, theirs = (np.asarray(each)[:, ~is_noise] for each in (case.output, case.expected))
        return case.gaps("the output", ours, theirs)
    return case.output_gaps()


def neighbors(case: Case) -> list[str]:
    if not case.output_gaps():
        return []
    model, X = case.theirs, case.argument("X")
    points = sklearn_private.kept_points(model)
    noise = _DISTANCE_NOISE * max(case.magnitude, abs(points).max()) * np.sqrt(points.shape[1])
    if model.effective_metric_ == "cosine":
        noise = case.tolerance
    if case.method.startswith("radius"):
        return _within_radius(case, noise)
    wanted = case.argument("n_neighbors") or model.n_neighbors
    distances, _ = model.kneighbors(X, min(wanted + 1, model.n_samples_fit_ - (X is None)))
    ties = np.diff(distances, axis=1) <= noise + case.tolerance * distances[:, 1:]
    by_distance = getattr(model, "weights", "") == "distance"
    if by_distance and not case.method.startswith("kneighbors"):
        # A distance near the noise is a weight of nothing but noise, unless it dwarfs the others.
        return case.output_gaps(
            ties.any(axis=1) | (distances[:, :2] < noise / case.tolerance).all(axis=1)
        )
    if case.method != "kneighbors":
        return case.output_gaps(
            ties[:, wanted - 1 :].any(axis=1),
            floor=noise / case.tolerance * (case.argument("mode") == "distance"),
        )
    if not isinstance(case.expected, tuple):
        return case.output_gaps(ties.any(axis=1))
    settled = ~ties.any(axis=1)
    return [
        *case.gaps("the distances", case.output[0], case.expected[0], noise / case.tolerance),
        *case.gaps("the indices", case.output[1][settled], case.expected[1][settled]),
    ]


def _within_radius(case: Case, noise: float) -> list[str]:
    """Their order is open, and a point on the very edge can be in or out."""
    model, X, given = case.theirs, case.argument("X"), case.argument("radius")
    radius = np.asarray(model.radius if given is None else given, float)
    margin = noise + case.tolerance * radius
    inner, outer = (
        model.radius_neighbors(X, np.maximum(each, 0)[()], return_distance=False)
        for each in (radius - margin, radius + margin)
    )
    on_edge = np.array([len(a) != len(b) for a, b in zip(inner, outer, strict=True)]) | (
        radius <= margin
    )
    if case.method == "radius_neighbors_graph":
        return case.output_gaps(
            on_edge, floor=noise / case.tolerance * (case.argument("mode") == "distance")
        )
    ours, theirs = (_by_index(each, ~on_edge) for each in (case.output, case.expected))
    return case.gaps("the output", ours, theirs, noise / case.tolerance)


def _by_index(found: Any, kept: Any) -> list[Any]:
    parts = found if isinstance(found, tuple) else (found,)
    orders = [np.argsort(indices) for indices in parts[-1][kept]]
    return [[row[order] for row, order in zip(part[kept], orders, strict=True)] for part in parts]


def _is_close_run(scores: Any, margin: Any) -> Any:
    return np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1) <= margin
