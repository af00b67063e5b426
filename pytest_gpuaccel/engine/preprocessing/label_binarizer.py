"""LabelBinarizer. The GPU codes the labels, and copies scikit-learn's row for each distinct one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.compat.sklearn_private import plain_copy
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn, categories, labels
from pytest_gpuaccel.engine.preprocessing.labels import Labels
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.csr_structure import offsets_of
from pytest_gpuaccel.engine.primitives.entries import index_dtype
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, dense_block
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

if TYPE_CHECKING:
    from sklearn.preprocessing import LabelBinarizer


_MULTILABEL = Reason(
    "unsupported-input",
    "multilabel and sparse labels are not supported on the GPU",
    "use an indicator matrix as it is, or pass one dense column of labels",
    "multilabel",
)
_SPARSE_SCORES = Reason(
    "unsupported-input",
    "sparse scores that store zeros or negative values are not supported on the GPU",
    "pass the scores as a dense array",
    "sparse-scores",
)


def fit(job: Job[LabelBinarizer], y: UserInput) -> None:
    job.model.fit(labels.load(job.device, y).sample)


def fit_transform(job: Job[LabelBinarizer], y: UserInput) -> Output:
    loaded = labels.load(job.device, y)
    return _expand(job, loaded, job.model.fit_transform(loaded.sample))


def transform(job: Job[LabelBinarizer], y: UserInput) -> Output:
    loaded = labels.load(job.device, y)
    return _expand(job, loaded, plain_copy(job.model).transform(loaded.sample))


def inverse_transform(job: Job[LabelBinarizer], Y: Any, threshold: Any = None) -> Output:
    model, device = job.model, job.device
    # scikit-learn takes these, but its own `check_array` does not.
    if not hasattr(Y, "ndim") or isinstance(Y, np.matrix) or Y.ndim > 2 or 0 in Y.shape:
        raise RefusedInput
    first = device.download(Y[:1]) if is_cupy_array(Y) else _first_row(Y)
    example = plain_copy(model).inverse_transform(first, threshold)  # for its errors and its dtype
    if Y.ndim == 1:
        Y = Y.to_frame() if hasattr(Y, "to_frame") else Y.reshape(-1, 1)
    features = job.validate_unnamed(Y, accept_sparse="csr")
    classes, n_columns = model.classes_, features.array.shape[1]
    if model.y_type_ == "multiclass":
        table = classes[np.minimum(np.arange(n_columns), len(classes) - 1)]
        choose = _argmax
    elif n_columns <= len(classes) <= 2:
        table = classes[[0, -1]]
        limit = (model.pos_label + model.neg_label) / 2 if threshold is None else threshold
        dtype = np.result_type(features.dtype, limit)

        def choose(job: Job[LabelBinarizer], scores: Matrix) -> DeviceArray:
            last = dense_block(scores, slice(0, len(scores)))[:, -1]
            return (last.astype(dtype) > dtype.type(limit)).astype(np.int64)
    else:
        raise RefusedInput
    table = table.astype(example.dtype)
    if table.dtype.kind not in "biuf" or not table.dtype.isnative:
        return table[job.to_host.map_rows(features, lambda scores: choose(job, scores))]
    on_device = job.put_fitted("classes", table, None)
    return job.map_rows(features, lambda scores: on_device[choose(job, scores)])


def _first_row(Y: Any) -> Any:
    return _sklearn.take_rows(Y.tocsr() if sparse.issparse(Y) else Y, np.zeros(1, int))


def _argmax(job: Job[LabelBinarizer], scores: Matrix) -> DeviceArray:
    if not isinstance(scores, CsrMatrix):
        return scores.argmax(axis=1)
    if len(scores.values) and float(scores.values.min()) <= 0:
        raise RefusedInput(_SPARSE_SCORES)
    best = job.device.xp.empty(len(scores), np.int64)
    for rows in row_blocks(len(scores), scores.dtype.itemsize * scores.shape[1]):
        best[rows] = dense_block(scores, rows).argmax(axis=1)
    return best


def _expand(job: Job[LabelBinarizer], y: Labels, example: Any) -> Output:
    """`example` is the result for the sample."""
    if sparse.issparse(example):
        return _expand_sparse(job, y, example)
    rows: HostArray = example[y.places]
    table, n_rows = job.put(rows, rows.dtype.newbyteorder("=")), len(y.codes)
    if job.stays_on_device:
        return table[y.codes]
    blocks = (table[y.codes[own]] for own in row_blocks(n_rows, rows[0].nbytes))
    return job.device.download_blocks(blocks, n_rows).astype(rows.dtype, copy=False)


def _expand_sparse(job: Job[LabelBinarizer], y: Labels, example: Any) -> Output:
    """A label's row has one entry, or none if the label is unknown or the first of two."""
    rows = example[y.places]
    columns = np.full(rows.shape[0], -1)
    columns[np.diff(rows.indptr) > 0] = rows.indices
    dtype = np.result_type(example.indices, index_dtype(len(y.codes)))
    found = job.put(columns, dtype)[y.codes]
    indices, indptr = found[found >= 0], offsets_of(job.device, found >= 0)
    values = job.device.xp.full(len(indices), job.model.pos_label, example.dtype)
    return job.to_host.output_csr(type(example), values, indices, indptr, example.shape[1])


def _check_input(call: MethodCall) -> Reason | None:
    model = call.estimator
    if not is_fit_method(call.method) and (
        getattr(model, "y_type_", "").startswith("multilabel")
        or getattr(model, "sparse_input_", False)
    ):
        return _MULTILABEL
    if call.method == "inverse_transform":
        return None
    y = call.data
    is_nested = isinstance(y, list | tuple) and len(y) > 0 and isinstance(y[0], list | tuple)
    shape: Any = (len(y), len(y[0])) if is_nested else getattr(y, "shape", ())
    if sparse.issparse(y) or (len(shape) == 2 and shape[1] > 1):
        return _MULTILABEL
    return categories.check_input(call)


SPECS = (
    EstimatorSpec(
        "LabelBinarizer",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "transform": transform,
        },
        check_call=_check_input,
        parameters=Parameters("neg_label", "pos_label", "sparse_output"),
    ),
)
