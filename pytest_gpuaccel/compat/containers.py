"""The private steps of scikit-learn's containers at which data can stay on the device.

Each `Seam` names one. A module is not imported here, since most programs use few of them.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from pytest_gpuaccel.compat import releases

WORKERS_GET_WARNING_FILTERS = releases.installed() >= (1, 7)


class Seam(NamedTuple):
    """A function, or a method of the class `owner`, and the public module that loads it."""

    loaded_by: str
    module: str
    owner: str
    name: str

    def holder(self) -> object | None:
        """Return the module or class that has it, or None in a release without it."""
        module = sys.modules.get(self.module)
        holder = getattr(module, self.owner, None) if self.owner else module
        return holder if hasattr(holder, self.name) else None


# (container, outputs, ...) joins the transformers' outputs.
STACKS = {
    "ColumnTransformer": Seam("sklearn.compose", "sklearn.compose", "ColumnTransformer", "_hstack"),
    "FeatureUnion": Seam("sklearn.pipeline", "sklearn.pipeline", "FeatureUnion", "_hstack"),
}
# (X, columns, axis=1) gives a ColumnTransformer's branch its columns.
SELECT = Seam("sklearn.compose", "sklearn.compose._column_transformer", "", "_safe_indexing")
# (estimator, X, y, rows, ...) gives those rows of X and of y.
SPLIT = Seam("sklearn.model_selection", "sklearn.model_selection._validation", "", "_safe_split")
# (estimator, X, ...) scores the shuffles of one column.
PERMUTE = Seam(
    "sklearn.inspection",
    "sklearn.inspection._permutation_importance",
    "",
    "_calculate_permutation_scores",
)
# (scorer, ...) predicts, and applies the scorer's metric.
SCORE = Seam("sklearn.metrics", "sklearn.metrics._scorer", "_Scorer", "_score")


def branch_being_fed(frame: FrameType | None) -> object:
    """Inside `SELECT`, return the transformer that is to get the columns, or None if unknown."""
    while frame is not None and frame.f_globals.get("__name__") != SELECT.module:
        frame = frame.f_back
    return frame.f_locals.get("trans") if frame else None


def only_predicts(scoring: Any) -> bool:
    """Tell whether a `scoring` argument does no more with `X` than give it to the estimator."""
    return None not in _metrics_in(scoring)


def has_only_sklearns_metrics(scoring: Any) -> bool:
    """Tell whether a `scoring` argument runs none of the user's code."""
    modules = (getattr(each, "__module__", None) for each in _metrics_in(scoring))
    return all(str(module).startswith("sklearn.") for module in modules)


def _metrics_in(scoring: Any) -> Iterator[object]:
    """Yield the function of each scorer that was made from one, and None for an unknown scorer."""
    kind = type(scoring).__name__ if type(scoring).__module__ == SCORE.module else ""
    if type(scoring) in (list, tuple, set, dict):
        for each in scoring.values() if type(scoring) is dict else scoring:
            yield from _metrics_in(each)
    elif kind == "_MultimetricScorer":
        yield from _metrics_in(scoring._scorers)
    elif kind == "_Scorer":
        yield metric_of(scoring)
    elif not (scoring is None or isinstance(scoring, str) or kind == "_PassthroughScorer"):
        yield None


def metric_of(scorer: Any) -> Callable[..., Any]:
    """Return the function that a scorer applies to the predictions."""
    return scorer._score_func


def with_metric(scorer: Any, metric: Callable[..., Any]) -> object:
    """Return a copy of the scorer that applies another function."""
    other = copy.copy(scorer)
    other._score_func = metric
    return other
