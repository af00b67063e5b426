"""KBinsDiscretizer."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.cluster import KMeans

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.swapping import replaced
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine import cluster
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import (
    ANYTHING,
    ARRAY,
    NUMBER,
    NUMBER_OR_NONE,
    SEED,
    Parameters,
    parameter,
)
from pytest_gpuaccel.engine.partition import in_parts
from pytest_gpuaccel.engine.preprocessing import _sklearn, encoders, percentiles
from pytest_gpuaccel.engine.primitives import columns, sorting
from pytest_gpuaccel.engine.primitives.entries import index_dtype
from pytest_gpuaccel.engine.primitives.streamed import Streamed
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.preprocessing import KBinsDiscretizer


_FIND_BINS = Kernel.for_module(__file__, "find_bins")
# scikit-learn removes a bin that is no wider.
_MIN_WIDTH = 1e-8
_FEW_VALUES = Reason(
    "unsupported-input",
    "with strategy='kmeans', a column has fewer distinct values than bins",
    "give that column fewer bins, or leave it out",
    "few-values",
)


def fit(
    job: Job[KBinsDiscretizer], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> None:
    _fit(job, X, sample_weight)


def fit_transform(
    job: Job[KBinsDiscretizer], X: UserInput, y: UserInput = None, sample_weight: UserInput = None
) -> Output:
    rows = _fit(job, X, sample_weight)
    if isinstance(rows, Streamed):
        return transform(job, X)
    rows = rows.astype(job.model.dtype or rows.dtype, copy=False)
    job.check_finite(rows)  # which narrowing can undo
    if job.model.encode == "onehot":
        return _encode_sparse(job, rows)
    return job.output(_encode_dense(job, rows))


def transform(job: Job[KBinsDiscretizer], X: UserInput) -> Output:
    dtype = job.model.dtype

    def encode_part(job: Job[KBinsDiscretizer], part: UserInput) -> Output:
        return _encode_sparse(job, job.load_dense(job.validate(part, reset=False), dtype))

    if job.model.encode == "onehot":
        return in_parts(job, X, encode_part)
    return job.map_dense_rows(job.validate(X, reset=False), lambda X: _encode_dense(job, X), dtype)


def inverse_transform(
    job: Job[KBinsDiscretizer], X: UserInput = None, *, Xt: UserInput = None
) -> Output:
    if Xt is not None:  # scikit-learn 1.6 has deprecated this name
        raise RefusedInput
    model, xp = job.model, job.device.xp
    by_column = [(edges[1:] + edges[:-1]) * 0.5 for edges in model.bin_edges_]
    sizes = np.array([len(each) for each in by_column])
    centers = job.put_fitted("centers", np.concatenate(by_column))
    n_bins, starts = job.put_fitted("bins", [sizes, sizes.cumsum() - sizes], np.int64)

    def look_up(bins: DeviceArray) -> DeviceArray:
        if bins.shape[1] != len(sizes):
            raise RefusedInput
        whole = xp.trunc(bins)
        if job.device.download(((whole >= n_bins) | (whole < -n_bins)).any()):
            raise RefusedInput
        found = centers[whole.astype(np.int64) % n_bins + starts]
        return found.astype(bins.dtype, copy=False)

    def decode_part(job: Job[Any], part: UserInput) -> Output:
        for_encoder = replace(job.on_device, model=_sklearn.bin_encoder(model), models=None)
        bins: Any = encoders.decode_one_hot(for_encoder, part)
        return job.output(look_up(bins.astype(np.float64)))

    if model.encode == "ordinal":
        return job.map_dense_rows(job.validate_unnamed(X), look_up)
    return in_parts(job, X, decode_part)


def _fit(
    job: Job[KBinsDiscretizer], X: UserInput, sample_weight: UserInput
) -> DeviceArray | Streamed:
    """Return all the rows as floats."""
    model = job.model
    features = job.validate(X, reset=True, dtype=None if is_cupy_array(X) else "numeric")
    features = replace(features, keeps_dtype=False)
    rows = job.stream(features) if job.streams(features) else job.load_dense(features)
    weights = None
    if sample_weight is not None:
        weights = sklearn_private.check_sample_weight(sample_weight, len(rows), features.dtype)
    sample, left = percentiles.subsample(job, rows, weights, replace=_sklearn.BINS_RESAMPLE)
    _check_settings(job, features, is_weighted=left is not None)

    has_weight = sample
    if left is not None and model.strategy != "quantile" and _sklearn.BINS_RESAMPLE:
        has_weight = sample[job.put(np.flatnonzero(left), np.int64)]
    extremes = columns.moments(job.device, has_weight)
    low, high = (each.astype(features.dtype) for each in (extremes.low, extremes.high))
    if model.strategy == "kmeans":
        _check_enough_values(job, has_weight)
    quantiles = _quantiles(job, sample, left) if model.strategy == "quantile" else {}
    all_edges = np.zeros(len(low), object)
    for i, n_bins in enumerate(model.n_bins_):
        if low[i] == high[i]:
            _sklearn.warn(model, f"Feature {i} is constant and will be replaced with 0.")
            all_edges[i] = np.array([-np.inf, np.inf])
            continue
        edges = quantiles[i] if quantiles else np.linspace(low[i], high[i], n_bins + 1)
        if model.strategy == "kmeans":
            edges = np.r_[low[i], _between_clusters(job, sample[:, i], edges, left), high[i]]
        all_edges[i] = edges if model.strategy == "uniform" else _wide_enough(model, edges, i)
    model.bin_edges_, model.n_bins_ = all_edges, np.array([len(each) - 1 for each in all_edges])
    if model.encode != "ordinal":
        encoder = _sklearn.bin_encoder(model)
        encoder.categories = [np.arange(size) for size in model.n_bins_]
        encoder.dtype = model.dtype or features.dtype
        encoder.fit(np.zeros((1, len(low))))
    return rows


def _check_settings(job: Job[KBinsDiscretizer], features: Features, *, is_weighted: bool) -> None:
    """Have scikit-learn check the parameters and set `n_bins_`, on one evenly spaced column.

    It would take as long over each further column as the GPU does over them all.
    """
    model, n_columns = job.model, features.array.shape[1]
    n_bins = np.full(n_columns, model.n_bins) if np.ndim(model.n_bins) == 0 else model.n_bins
    n_bins = np.asarray(n_bins)
    if n_bins.shape != (n_columns,) or (n_bins < 2).any() or (n_bins % 1).any():
        raise RefusedInput
    if features.dtype == bool and model.strategy == "quantile":  # which NumPy cannot subtract
        raise RefusedInput
    strategy = "uniform" if model.strategy == "kmeans" else model.strategy
    weights = np.ones(8) if is_weighted and model.strategy != "kmeans" else None
    with job.features_kept(), replaced(model, n_bins=2, strategy=strategy, subsample=None):
        model.fit(np.arange(8.0)[:, None], sample_weight=weights)
    model.n_bins_ = n_bins.astype(int)


def _quantiles(
    job: Job[KBinsDiscretizer], X: DeviceArray, weights: HostArray | None
) -> dict[int, HostArray]:
    """Return each column's edges by its number."""
    model = job.model
    found: dict[int, HostArray] = {}
    method = parameter(model, "quantile_method", "linear").replace("warn", "linear")
    for n_bins in np.unique(model.n_bins_):
        own, levels = np.flatnonzero(model.n_bins_ == n_bins), np.linspace(0, 100, n_bins + 1)
        part = X if len(own) == X.shape[1] else job.device.xp.take(X, job.put(own, np.int64), 1)
        if weights is None:
            edges = percentiles.of_columns(job, part, np.full(len(own), len(X)), levels, method)
        else:
            average = method == "averaged_inverted_cdf"
            edges = percentiles.weighted(job, part, weights, levels, average=average)
            edges = edges if _sklearn.WEIGHTED_EDGES_KEEP_DTYPE else edges.astype(np.float64)
        found.update(zip(own.tolist(), edges.T, strict=True))
    return found


def _check_enough_values(job: Job[KBinsDiscretizer], X: DeviceArray) -> None:
    """Rounding would decide where k-means leaves its spare centres, and so the number of bins."""
    for own, block in sorting.sorted_blocks(job.device, X, X.dtype):
        n_values = 1 + job.device.download((block[:, 1:] != block[:, :-1]).sum(axis=1))
        if ((n_values > 1) & (n_values < job.model.n_bins_[own])).any():
            raise RefusedInput(_FEW_VALUES)


def _between_clusters(
    job: Job[Any], column: DeviceArray, even: HostArray, weights: HostArray | None
) -> HostArray:
    """Return the midpoints between the centres of k-means, which starts from even bins."""
    kmeans = KMeans(len(even) - 1, init=(even[1:] + even[:-1])[:, None] * 0.5, n_init=1)
    rows = job.device.xp.ascontiguousarray(column[:, None])
    cluster.kmeans.fit(replace(job, model=kmeans, before_scoring=[]), rows, None, weights)
    centers = np.sort(kmeans.cluster_centers_[:, 0])
    return (centers[1:] + centers[:-1]) * 0.5


def _wide_enough(model: KBinsDiscretizer, edges: HostArray, feature: int) -> HostArray:
    is_kept = np.r_[True, np.diff(edges) > _MIN_WIDTH]
    is_kept[-1] |= _sklearn.BINS_KEEP_LAST_EDGE
    if not is_kept.all():
        _sklearn.warn(
            model,
            f"Bins whose width are too small (i.e., <= 1e-8) in feature {feature} are removed. "
            "Consider decreasing the number of bins.",
        )
    return edges[is_kept]


def _find_bins(job: Job[KBinsDiscretizer], X: DeviceArray) -> DeviceArray:
    def upload() -> tuple[DeviceArray, DeviceArray]:
        edges = job.model.bin_edges_
        return job.put(np.concatenate(edges)), job.put(np.cumsum([0, *map(len, edges)]), np.int64)

    edges, starts = job.resident("edges", upload, ("bin_edges_",))
    if len(starts) != X.shape[1] + 1:
        raise RefusedInput(EDITED_MODEL)
    bins = job.device.xp.empty(X.shape, np.int32)
    job.device.launch(_FIND_BINS, X.dtype, X.size, X, X.size, X.shape[1], edges, starts, bins)
    return bins


def _hot_columns(job: Job[KBinsDiscretizer], X: DeviceArray) -> tuple[DeviceArray, int]:
    """Return the output column that each value sets, and the number of those columns."""
    sizes = [len(each) for each in _sklearn.bin_encoder(job.model).categories_]
    if sizes != [len(each) - 1 for each in job.model.bin_edges_]:
        raise RefusedInput(EDITED_MODEL)
    starts = job.put_fitted("starts", np.cumsum([0, *sizes[:-1]]), index_dtype(X.size, sum(sizes)))
    return _find_bins(job, X) + starts, sum(sizes)


def _encode_dense(job: Job[KBinsDiscretizer], X: DeviceArray) -> DeviceArray:
    if job.model.encode == "ordinal":
        return _find_bins(job, X).astype(X.dtype)
    xp, (hot, width) = job.device.xp, _hot_columns(job, X)
    dense = xp.zeros(len(X) * width, X.dtype)
    dense[hot + xp.arange(len(X))[:, None] * width] = 1
    return dense.reshape(len(X), width)


def _encode_sparse(job: Job[KBinsDiscretizer], X: DeviceArray) -> Output:
    xp, (hot, width) = job.device.xp, _hot_columns(job, X)
    kind = type(sklearn_private.csr((np.empty(0), np.empty(0, int), np.zeros(2, int)), (1, 1)))
    indptr = xp.arange(len(X) + 1) * X.shape[1]
    return job.output_csr(kind, xp.ones(X.size, X.dtype), hot.reshape(-1), indptr, width)


_METHODS = (
    *("averaged_inverted_cdf", "closest_observation", "hazen", "interpolated_inverted_cdf"),
    *("inverted_cdf", "linear", "median_unbiased", "normal_unbiased", "warn", "weibull"),
)
SPECS = (
    EstimatorSpec(
        "KBinsDiscretizer",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "transform": transform,
        },
        parameters=Parameters(
            dtype=(ANYTHING,),
            encode=("onehot", "onehot-dense", "ordinal"),
            n_bins=(NUMBER, ARRAY),
            quantile_method=_METHODS,
            random_state=SEED,
            strategy=("kmeans", "quantile", "uniform"),
            subsample=NUMBER_OR_NONE,
        ),
    ),
)
