"""The anomaly scores of an isolation forest, wherever its trees were grown.

A row's score is -2 ^ (-length / expected), where `length` is the sum of its paths' lengths over the
trees. That sum is scikit-learn's to the last bit, and the power need not be. So the lengths decide
on which side of `offset_` a score lies.
"""

from __future__ import annotations

from bisect import bisect_left
from functools import lru_cache

import numpy as np
from sklearn.ensemble import IsolationForest

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine import tree
from pytest_gpuaccel.engine.ensemble.isolation_forest import _sklearn
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput


class _Revision:
    """Stands for the present values of some attributes, since an edit to those replaces it."""

    nbytes = 0


class Scorer:
    """A forest on the device, whose nodes hold the lengths of the paths that end in them."""

    def __init__(self, job: Job[IsolationForest], n_features: int) -> None:
        device, model = job.device, job.model
        n_draws, width = _sklearn.subsample_shape(model)
        revision = job.resident("paths", _Revision, _sklearn.PATH_ATTRIBUTES)
        self._device = device
        self._forest = job.resident(
            "trees",
            lambda: _upload(device, model, n_features),
            ("tree_",),
            members=model.estimators_,
            given=(revision, n_features, width),
        )
        self._expected = self._forest.n_trees * _average_path_length(n_draws)

    def lengths(self, X: Matrix) -> DeviceArray:
        """Return the sum of the lengths of each row's paths."""
        return self._forest.totals(X).reshape(len(X))

    def scores(self, lengths: DeviceArray, offset: float) -> DeviceArray:
        """Return the rows' scores, of which those under `offset` are scikit-learn's outliers."""
        xp = self._device.xp
        if not self._expected:
            return xp.full(len(lengths), -0.5, np.float64)
        scores = -xp.exp2(-lengths / self._expected)
        return xp.where(
            lengths < _least_inlier_length(self._expected, offset),
            xp.fmin(scores, float(np.nextafter(offset, -np.inf))),
            xp.fmax(scores, offset),
        )

    def percentile(self, lengths: DeviceArray, percent: float) -> np.float64:
        """Return NumPy's percentile of the scores, which rise with the lengths."""
        below, fraction = divmod((len(lengths) - 1) * (percent / 100), 1)
        around = self._device.download(self._device.xp.sort(lengths)[int(below) : int(below) + 2])
        return np.quantile(_host_scores(around, self._expected), fraction)


_average_path_length = lru_cache(_sklearn.average_path_length)


def _host_scores(lengths: HostArray, expected: float) -> HostArray:
    return -(2 ** -(lengths / expected if expected else np.ones_like(lengths)))


@lru_cache
def _least_inlier_length(expected: float, offset: float) -> float:
    """Bisect the positive floats, which are in the order of their bits."""

    def as_float(bits: int) -> HostArray:
        return np.array([bits], np.int64).view(np.float64)

    def is_inlier(bits: int) -> bool:
        return not _host_scores(as_float(bits), expected)[0] < offset

    infinity = int(np.float64(np.inf).view(np.int64))
    with np.errstate(all="ignore"):
        return float(as_float(bisect_left(range(infinity), True, key=is_inlier))[0])


def _upload(device: Device, model: IsolationForest, n_features: int) -> tree.DeviceForest:
    """Number each tree's features as `X` does, so that all trees read the same rows."""
    takes_all_features, flat = _sklearn.subsample_shape(model)[1] == n_features, []
    parts = model.estimators_, model.estimators_features_, _sklearn.path_lengths(model)
    if len(set(map(len, parts))) > 1:
        raise RefusedInput(EDITED_MODEL)
    for estimator, features, lengths in zip(*parts, strict=True):
        nodes, _, depth = tree.get_nodes(estimator)
        width = n_features if takes_all_features else len(features)
        if len(lengths) != len(nodes) or not nodes["feature"].max() < width:
            raise RefusedInput(EDITED_MODEL)
        if not takes_all_features:
            nodes, is_split = nodes.copy(), nodes["feature"] >= 0
            own = nodes["feature"][is_split]
            renumbered = np.take(features, own)
            nodes["feature"][is_split] = renumbered
        flat.append(tree.FlatTree(nodes, lengths.reshape(-1, 1, 1), depth))
    return tree.DeviceForest(device, flat, n_features)
