"""OneHotEncoder, OrdinalEncoder and LabelEncoder, on numbers.

The GPU finds each column's distinct values, and each value's place among the categories. What a
place stands for is a table. Stock fills in its entry for an unknown value, by working on one row
that has such values wherever the data does, and so gives its own warnings and errors too.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d, validate_data

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.arrays import DeviceArray, is_cupy_array
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.engine.job import Job, host_view
from pytest_gpuaccel.engine.parameters import ANYTHING, ARRAY, CALLABLE, NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn
from pytest_gpuaccel.engine.preprocessing.categories import Table, looked_up
from pytest_gpuaccel.engine.primitives import sorting
from pytest_gpuaccel.engine.primitives.entries import compress_rows, index_dtype
from pytest_gpuaccel.engine.primitives.sparse import csr_arrays
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_HOTTEST_COLUMNS = Kernel.for_module(__file__, "hottest_columns")
_NOT_NUMBERS = Reason(
    "unsupported-input",
    "dates, durations and floats of 16 or over 64 bits are not supported on the GPU",
    "convert them to integers, float32 or float64",
    "dtype",
)


_Encode = Callable[[Job, Table], Any]


def fit(job: Job, X: Any, y: Any = None) -> None:
    _fit(job, X)


def _fit_transform(encode: _Encode, job: Job, X: Any, y: Any = None) -> Any:
    return encode(job, _fit(job, X))


def _transform(encode: _Encode, job: Job, X: Any) -> Any:
    table = _load(job, X)
    validate_data(job.model, host_view(X), reset=False, skip_check_array=True)
    return encode(job, table)


def one_hot_inverse(job: Job, X: Any) -> Any:
    model, device = job.model, job.device
    bounds, _ = _sklearn.one_hot_layout(model)
    sizes = np.diff(bounds)
    X = job.load(job.validate_unnamed(X, "numeric", accept_sparse="csr"), np.float64)
    if X.shape[1] != bounds[-1]:
        raise RefusedInput
    places = device.xp.empty((len(sizes), len(X)), np.int64)
    arguments = *csr_arrays(X), *X.shape, job.put(bounds, np.int64), len(sizes), places
    device.launch(_HOTTEST_COLUMNS, None, places.size, *arguments)
    has_blanks = device.download(places.max(axis=1)) == sizes
    row = np.zeros((1, X.shape[1]))
    row[0, bounds[:-1][~has_blanks]] = 1
    blanks = sklearn_private.plain_copy(model).inverse_transform(row)[0]
    named = [_sklearn.one_hot_categories(model, i) for i in range(len(sizes))]
    if list(map(len, named)) != sizes.tolist():  # after an edit; CuPy would wrap the index
        raise RefusedInput
    common = np.result_type(*(each.dtype for each in named))
    tables = [np.append(each.astype(common), blanks[i : i + 1]) for i, each in enumerate(named)]
    return looked_up(job, device.xp.ascontiguousarray(places.T), tables, blanks.dtype)


def ordinal_inverse(job: Job, X: Any) -> Any:
    """Stock decodes each distinct code once."""
    X = job.load(job.validate_unnamed(X, "numeric"), np.float64, allow_nan=True)
    table = Table.of_matrix(job, X)
    codes, _ = table.distinct()
    most = max(map(len, codes))
    rows = np.column_stack([np.resize(each, most) for each in codes])
    decoded = sklearn_private.plain_copy(job.model).inverse_transform(rows)
    return looked_up(job, table.places(codes)[0], list(decoded.T), decoded.dtype)


def label_fit(job: Job, y: Any) -> None:
    _learn_labels(job, _load_labels(job, y))


def label_fit_transform(job: Job, y: Any) -> Any:
    labels = _load_labels(job, y)
    _learn_labels(job, labels)
    return _label_places(job, labels, np.int64)


def label_transform(job: Job, y: Any) -> Any:
    return _label_places(job, _load_labels(job, y, job.model.classes_.dtype), np.float64)


def label_inverse(job: Job, y: Any) -> Any:
    classes, codes = job.model.classes_, _load_labels(job, y)
    if not codes.size:
        return job.output(job.device.xp.empty(0))
    if codes.dtype.kind == "f":
        raise RefusedInput
    places = codes.astype(np.int64, copy=False)
    if job.device.download(((places < 0) | (places >= len(classes))).any()):
        raise RefusedInput
    return job.output(job.put(classes, None)[places])


def _learn_labels(job: Job, labels: DeviceArray) -> None:
    ((job.model.classes_, _),) = sorting.unique_by_column(job.device, labels[:, None])


def _label_places(job: Job, labels: DeviceArray, dtype_if_empty: Any) -> Any:
    classes = job.model.classes_
    if not labels.size:
        return job.output(job.device.xp.empty(0, dtype_if_empty))
    places, rows = sorting.searchsorted_columns(
        job.device, labels[:, None], [classes], sorting.widest_dtype(labels.dtype)
    )
    if job.device.download(places[rows]).item() == len(classes):
        raise RefusedInput
    return job.output(places.reshape(-1))


def _load(job: Job, X: Any) -> Table:
    if hasattr(X, "iloc") and X.ndim == 2:
        return Table.of_columns(job, _sklearn.frame_columns(job.model, X))
    return Table.of_matrix(job, job.load(job.validate_unnamed(X, None), allow_nan=True))


def _load_labels(job: Job, y: Any, dtype: Any = None) -> DeviceArray:
    stock = sklearn_class_of(job.model)
    view = host_view(y, keeps_dtype=True)
    flat = sklearn_private.call_from(stock, column_or_1d, view, dtype=dtype, warn=True)
    if is_cupy_array(y):
        return y.ravel().astype(flat.dtype, copy=False)
    return job.put(flat, flat.dtype.newbyteorder("="))


def _fit(job: Job, X: Any) -> Table:
    table = _load(job, X)
    _sklearn.fit_encoder(job.model, host_view(X), table.shape[0], *table.distinct())
    return table


def _places(job: Job, table: Table) -> tuple[DeviceArray, Any]:
    """Each value's place among its categories; and what stock makes of the worst row."""
    places, row = table.places(job.model.categories_)
    return places, _sklearn.encode_row(job.model, row)


def _one_hot(job: Job, given: Table) -> Any:
    model, xp = job.model, job.device.xp
    places, example = _places(job, given)
    bounds, dropped = _sklearn.one_hot_layout(model)
    hot = example.indices if sparse.issparse(example) else np.flatnonzero(example)
    # The column that each feature's unknown value sets, if any.
    unknown = np.full(len(dropped), -1)
    unknown[np.searchsorted(bounds, hot, side="right") - 1] = hot
    tables = []
    for i, left_out in enumerate(dropped):
        numbers = _sklearn.category_numbers(model, i)
        table = bounds[i] + numbers
        if left_out is not None:
            table = np.where(numbers == left_out, -1, table - (numbers > left_out))
        tables.append(np.append(table, unknown[i]))
    shape = len(places), int(bounds[-1])
    dtype = index_dtype(places.size, shape[1])
    found = looked_up(job.on_device, places, tables, np.dtype(dtype))
    if sparse.issparse(example):
        indices, starts = compress_rows(job.device, found >= 0, found)
        return type(example)(
            (np.ones(len(indices), example.dtype), indices, starts.astype(dtype)), shape
        )
    dense = xp.zeros(shape, example.dtype)
    dense[xp.nonzero(found >= 0)[0], found[found >= 0]] = 1
    return job.output(dense)


def _ordinal(job: Job, given: Table) -> Any:
    model = job.model
    places, example = _places(job, given)
    tables = []
    for i in range(given.shape[1]):
        table = _sklearn.category_numbers(model, i).astype(example.dtype)
        if (missing := _sklearn.missing_category(model, i)) is not None:
            table[missing] = model.encoded_missing_value
        tables.append(np.append(table, example[0, i]))
    return looked_up(job, places, tables, example.dtype)


def _check_numbers(call: MethodCall) -> Reason | None:
    dtypes = reasons.encoded_dtypes(call, sklearn_class_of(call.estimator).__name__)
    if any(map(reasons.is_text_dtype, dtypes)):
        return reasons.ON_TEXT
    return _NOT_NUMBERS if any(map(_is_odd, dtypes)) else None


def _is_odd(dtype: Any) -> bool:
    if hasattr(dtype, "is_temporal"):  # polars
        return bool(dtype.is_temporal())
    dtype = getattr(getattr(dtype, "categories", None), "dtype", dtype)  # pandas
    return getattr(dtype, "kind", "") in ("M", "m") or getattr(dtype, "char", "") in ("e", "g")


def _is_no_number(dtype: Any) -> bool:
    try:
        return np.dtype(dtype).kind not in "biuf"
    except (TypeError, ValueError):  # for which scikit-learn has its words
        return False


def _support(
    name: str, encode: _Encode, decode: Callable[[Job, Any], Any], parameters: Parameters
) -> EstimatorSpec:
    methods: dict[str, Callable[..., Any]] = {
        "fit": fit,
        "fit_transform": partial(_fit_transform, encode),
        "inverse_transform": decode,
        "transform": partial(_transform, encode),
    }
    rule = FallbackRule("dtype", _is_no_number, "other than a real number's", "use a numeric dtype")
    return EstimatorSpec(name, methods, (rule,), check_call=_check_numbers, parameters=parameters)


_PARAMETERS = Parameters(
    categories=(ARRAY, "auto"),
    dtype=(ANYTHING,),
    max_categories=NUMBER_OR_NONE,
    min_frequency=NUMBER_OR_NONE,
)
_ONE_HOT = _PARAMETERS.plus(
    "sparse_output",
    drop=(ARRAY, "first", "if_binary", None),
    feature_name_combiner=(CALLABLE, "concat"),
    handle_unknown=("error", "ignore", "infrequent_if_exist", "warn"),
)
_ORDINAL = _PARAMETERS.plus(
    "encoded_missing_value",
    handle_unknown=("error", "use_encoded_value"),
    unknown_value=NUMBER_OR_NONE,
)
SPECS = (
    EstimatorSpec(
        "LabelEncoder",
        {
            "fit": label_fit,
            "fit_transform": label_fit_transform,
            "inverse_transform": label_inverse,
            "transform": label_transform,
        },
        check_call=_check_numbers,
        parameters=Parameters(),
    ),
    _support("OneHotEncoder", _one_hot, one_hot_inverse, parameters=_ONE_HOT),
    _support("OrdinalEncoder", _ordinal, ordinal_inverse, parameters=_ORDINAL),
)
