"""KNNImputer, by a brute-force search among the rows of its fit."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, is_cupy_array
from pytest_gpuaccel.device.interface import MAX_ROWS
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.impute import _sklearn, markers, verification
from pytest_gpuaccel.engine.job import Features, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import ANYTHING, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import threads_per_row_for
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule

if TYPE_CHECKING:
    from sklearn.impute import KNNImputer


_NAN_DISTANCES = Kernel.for_module(__file__, "nan_distances")
_AVERAGE_DONORS = Kernel.for_module(__file__, "average_donors")
# As in nan_distances.cu.
_QUERIES_PER_THREAD = 8
_DONORS_PER_THREAD = 48


class _Donors(NamedTuple):
    # Each has a row for each column, with NaN for what is missing. Distances are to the points.
    points: DeviceArray
    values: DeviceArray
    means: DeviceArray


class _Search(NamedTuple):
    n_donors: int
    n_columns: int
    n_neighbors: int
    by_distance: int
    threads_per_cell: int


def fit(job: Job[KNNImputer], X: UserInput, y: UserInput = None) -> None:
    _fit(job, job.validate(X, reset=True))


def fit_transform(job: Job[KNNImputer], X: UserInput, y: UserInput = None) -> Output:
    features = job.validate(X, reset=True, in_place=job.writes_over(X))
    rows = _fit(job, features)
    result = job.output(_impute(job, rows, _as_donors(job, _with_nan(job, rows))))
    return _returned(job, features, result)


def transform(job: Job[KNNImputer], X: UserInput) -> Output:
    model, features = job.model, job.validate(X, reset=False, in_place=job.writes_over(X))
    dtype, marker = (
        np.result_type(features.dtype, _sklearn.donors(model)[0].dtype),
        markers.of(model),
    )

    def upload() -> _Donors:
        rows, is_missing = (job.put(each, None) for each in _sklearn.donors(model))
        if rows.shape != is_missing.shape:
            raise RefusedInput(EDITED_MODEL)
        # scikit-learn's distances go by the marker and its means by the mask, which edits can part.
        points = _with_nan(job, rows).T.astype(dtype, order="C")
        job.device.xp.copyto(rows, np.nan, where=is_missing)
        return _as_donors(job, rows.astype(dtype, copy=False))._replace(points=points)

    donors = job.resident(("donors", dtype), upload, _sklearn.DONORS, given=(marker,))
    result = job.map_dense_rows(
        features, lambda rows: _impute(job, rows, donors), allow_nan=marker is None
    )
    return _returned(job, features, result)


def _fit(job: Job[KNNImputer], features: Features) -> DeviceArray:
    model, marker = job.model, markers.of(job.model)
    rows = job.load_dense(features, allow_nan=marker is None)
    if len(rows) > MAX_ROWS:
        raise RefusedInput
    is_missing = markers.mask(rows, marker)
    lacks = job.device.download(
        job.device.xp.stack([is_missing.all(axis=0), is_missing.any(axis=0)])
    )
    # scikit-learn's fit runs on two rows that lack values where the data does.
    example = np.full(lacks.shape, 2.0 if marker == 1 else 1.0)
    example[lacks] = model.missing_values
    with job.features_kept():
        model.fit(example)
    given = features.array
    if is_cupy_array(given):
        given = job.device.download(rows)
    elif model.copy:
        given = given.copy(order="K")
    _sklearn.set_donors(model, given, job.device.download(is_missing))
    return rows


def _as_donors(job: Job[KNNImputer], rows: DeviceArray) -> _Donors:
    """The rows have NaN for what is missing."""
    by_column = rows.T.copy(order="C")
    return _Donors(by_column, by_column, job.put(columns.mean(job.device, rows)))


def _with_nan(job: Job[KNNImputer], X: DeviceArray) -> DeviceArray:
    """Return the rows with NaN for the missing value, and leave the given ones as they are."""
    marker = markers.of(job.model)
    if marker is None:
        return X
    marked = X.copy()
    job.device.xp.copyto(marked, np.nan, where=markers.mask(X, marker))
    return marked


def _impute(job: Job[KNNImputer], X: DeviceArray, donors: _Donors) -> DeviceArray:
    """Return the result for some rows, which it may overwrite."""
    model, xp, is_valid = job.model, job.device.xp, _sklearn.valid_columns(job.model)
    if not len(donors.values) == len(is_valid) == X.shape[1]:
        raise RefusedInput(EDITED_MODEL)
    X = _with_nan(job, X)
    is_missing = X != X
    is_wanted = is_missing & job.put_fitted("valid", is_valid, bool)
    receivers = xp.flatnonzero(is_wanted.any(axis=1))
    row_bytes = donors.values.shape[1] * donors.values.itemsize
    # However many donors there are, a block has enough queries to keep the GPU busy.
    for own in row_blocks(len(receivers), row_bytes, 8 * _QUERIES_PER_THREAD):
        rows = receivers[own]
        queries = X[rows].astype(donors.values.dtype, copy=False)
        _fill(job, queries, xp.flatnonzero(is_wanted[rows]), donors)
        X[rows] = queries.astype(X.dtype, copy=False)
    if model.keep_empty_features and not is_valid.all():
        X[:, job.put_fitted("empty", np.flatnonzero(~is_valid), np.int64)] = 0
    elif not is_valid.all():
        X = X[:, job.put_fitted("kept", np.flatnonzero(is_valid), np.int64)]
    if not (model.add_indicator and len(model.indicator_.features_)):
        return X
    indicated = job.put_fitted("indicated", model.indicator_.features_, np.int64)
    return xp.concatenate([X, is_missing[:, indicated].astype(X.dtype)], axis=1)


def _fill(job: Job[KNNImputer], queries: DeviceArray, cells: DeviceArray, donors: _Donors) -> None:
    """Impute those cells of the queries, in place."""
    model, device, dtype = job.model, job.device, queries.dtype
    n_columns, n_donors = donors.values.shape
    distances = device.xp.empty((len(queries), n_donors), dtype)
    threads = -(-len(queries) // _QUERIES_PER_THREAD) * n_donors
    arguments = queries, len(queries), donors.points, n_donors, n_columns, distances
    device.launch(_NAN_DISTANCES, dtype, threads, *arguments)
    search = _Search(
        n_donors,
        n_columns,
        min(int(model.n_neighbors), n_donors),
        int(model.weights == "distance"),
        threads_per_row_for(n_donors // _DONORS_PER_THREAD),
    )
    threads = len(cells) * search.threads_per_cell
    inputs = distances, donors.values, donors.means, cells, len(cells), search
    device.launch(_AVERAGE_DONORS, dtype, threads, *inputs, queries)


def _returned(job: Job[KNNImputer], features: Features, result: Output) -> Output:
    """Without `copy`, scikit-learn fills the input too, though it may return another array."""
    model = job.model
    if model.copy or is_cupy_array(features.array) != is_cupy_array(result):
        return result
    is_valid = _sklearn.valid_columns(model) | bool(model.keep_empty_features)
    for place, column in enumerate(np.flatnonzero(is_valid).tolist()):
        features.array[:, column] = result[:, place]
    return features.array if model.keep_empty_features and not model.add_indicator else result


SPECS = (
    EstimatorSpec(
        "KNNImputer",
        {"fit": fit, "fit_transform": fit_transform, "transform": transform},
        (
            FallbackRule("metric", callable, "a callable", "use 'nan_euclidean'"),
            FallbackRule("weights", callable, "a callable", "use 'uniform' or 'distance'"),
            FallbackRule(
                "missing_values",
                lambda value: not isinstance(value, Real),
                "other than a number or NaN",
                "use np.nan, which is what None and pd.NA become in a column of numbers",
            ),
        ),
        parameters=Parameters(
            *("add_indicator", "copy", "keep_empty_features", "n_neighbors"),
            missing_values=(ANYTHING,),
            metric=("nan_euclidean",),
            weights=("distance", "uniform", None),
        ),
        verifier=verification.NEAREST_DONORS,
    ),
)
