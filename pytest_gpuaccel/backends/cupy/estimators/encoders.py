"""OneHotEncoder, OrdinalEncoder and LabelEncoder, on numbers.

The GPU finds each column's distinct values, and each value's place among the categories. What a
place stands for is a table. Stock fills in its entry for an unknown value, by working on one row
that has such values wherever the data does, and so gives its own warnings and errors too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d, validate_data

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends import reasons
from pytest_gpuaccel.backends.contract import MethodCall
from pytest_gpuaccel.backends.cupy import planner
from pytest_gpuaccel.backends.cupy.job import Job, RefusedInput, host_view
from pytest_gpuaccel.backends.cupy.numerics import order
from pytest_gpuaccel.backends.cupy.numerics.entries import compressed, index_dtype
from pytest_gpuaccel.backends.cupy.numerics.sparse import parts
from pytest_gpuaccel.backends.cupy.support import Rule, Support
from pytest_gpuaccel.device.interface import DeviceArray, HostArray, Kernel, is_cupy_array
from pytest_gpuaccel.results.records import Reason

_HOTTEST_COLUMNS = Kernel.beside(__file__, "hottest_columns")
_NOT_NUMBERS = Reason(
    "unsupported-input",
    "dates, durations and floats of 16 or over 64 bits are not supported on the GPU",
    "convert them to integers, float32 or float64",
    "dtype",
)


class _Column(NamedTuple):
    values: DeviceArray

    @property
    def widened(self) -> DeviceArray:
        """So that few forms of each operation are compiled."""
        return self.values.astype(_wide(self.values.dtype), order="C", copy=False)

    def distinct(self, job: Job) -> tuple[HostArray, HostArray]:
        """Its values, in its own dtype, and how often each occurs."""
        values, firsts = map(job.device.download, order.distinct(job.device, self.widened))
        return values.astype(self.values.dtype), np.diff(firsts, append=len(self.values))

    def positions(self, job: Job, known: HostArray) -> DeviceArray:
        common = _wide(np.result_type(self.values.dtype, known.dtype))
        values = self.values.astype(common, order="C", copy=False)
        return order.positions(job.device, values, job.put(known, common))


_Encode = Callable[[Job, list[_Column]], Any]


def fit(job: Job, X: Any, y: Any = None) -> None:
    _fit(job, X)


def _fit_transform(encode: _Encode, job: Job, X: Any, y: Any = None) -> Any:
    return encode(job, _fit(job, X))


def _transform(encode: _Encode, job: Job, X: Any) -> Any:
    columns = _load(job, X)
    validate_data(job.model, host_view(X), reset=False, skip_check_array=True)
    return encode(job, columns)


def one_hot_inverse(job: Job, X: Any) -> Any:
    model, device = job.model, job.device
    bounds, _ = sklearn_private.one_hot_layout(model)
    sizes = np.diff(bounds)
    X = job.load(job.validate_unnamed(X, "numeric", accept_sparse="csr"), np.float64)
    if X.shape[1] != bounds[-1]:
        raise RefusedInput
    places = device.xp.empty((len(sizes), len(X)), np.int64)
    arguments = *parts(X), *X.shape, job.put(bounds, np.int64), len(sizes), places
    device.launch(_HOTTEST_COLUMNS, None, places.size, *arguments)
    has_blanks = device.download(places.max(axis=1)) == sizes
    row = np.zeros((1, X.shape[1]))
    row[0, bounds[:-1][~has_blanks]] = 1
    blanks = sklearn_private.plain_twin(model).inverse_transform(row)[0]
    named = [sklearn_private.one_hot_categories(model, i) for i in range(len(sizes))]
    if list(map(len, named)) != sizes.tolist():  # after an edit; CuPy would wrap the index
        raise RefusedInput
    common = np.result_type(*(each.dtype for each in named))
    tables = [np.append(each.astype(common), blanks[i : i + 1]) for i, each in enumerate(named)]
    return _looked_up(job, places, tables, blanks.dtype)


def ordinal_inverse(job: Job, X: Any) -> Any:
    """Stock decodes each distinct code once."""
    X = job.load(job.validate_unnamed(X, "numeric"), np.float64, allow_nan=True)
    columns = [_Column(X[:, i]) for i in range(X.shape[1])]
    codes = [column.distinct(job)[0] for column in columns]
    most = max(map(len, codes))
    rows = np.column_stack([np.resize(each, most) for each in codes])
    decoded = sklearn_private.plain_twin(job.model).inverse_transform(rows)
    places = [column.positions(job, known) for column, known in zip(columns, codes, strict=True)]
    return _looked_up(job, places, list(decoded.T), decoded.dtype)


def label_fit(job: Job, y: Any) -> None:
    job.model.classes_ = _load_labels(job, y).distinct(job)[0]


def label_fit_transform(job: Job, y: Any) -> Any:
    labels = _load_labels(job, y)
    job.model.classes_ = labels.distinct(job)[0]
    return job.output(labels.positions(job, job.model.classes_))


def label_transform(job: Job, y: Any) -> Any:
    classes = job.model.classes_
    labels = _load_labels(job, y, classes.dtype)
    if not labels.values.size:
        return job.output(job.device.xp.empty(0))
    if not len(classes):
        raise RefusedInput
    places = labels.positions(job, classes)
    if job.device.download(places.max()) == len(classes):
        raise RefusedInput
    return job.output(places)


def label_inverse(job: Job, y: Any) -> Any:
    classes, codes = job.model.classes_, _load_labels(job, y)
    if not codes.values.size:
        return job.output(job.device.xp.empty(0))
    places = codes.widened
    is_stray = job.device.download(((places < 0) | (places >= len(classes))).any())
    if is_stray or places.dtype.kind != "i":
        raise RefusedInput
    return job.output(job.put(classes, None)[places])


def _wide(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return np.float64
    return np.uint64 if dtype == np.uint64 else np.int64


def _load(job: Job, X: Any) -> list[_Column]:
    if hasattr(X, "iloc") and X.ndim == 2:
        found = sklearn_private.frame_columns(job.model, X)
        given = (job.validate_unnamed(each, None, ensure_2d=False) for each in found)
        return [_Column(job.load(each, allow_nan=True)) for each in given]
    X = job.load(job.validate_unnamed(X, None), allow_nan=True)
    return [_Column(X[:, i]) for i in range(X.shape[1])]


def _load_labels(job: Job, y: Any, dtype: Any = None) -> _Column:
    stock = planner.lineage(job.model).stock
    view = host_view(y, keeps_dtype=True)
    flat = sklearn_private.call_from(stock, column_or_1d, view, dtype=dtype, warn=True)
    if is_cupy_array(y):
        return _Column(y.ravel().astype(flat.dtype, copy=False))
    return _Column(job.put(flat, flat.dtype.newbyteorder("=")))


def _fit(job: Job, X: Any) -> list[_Column]:
    columns = _load(job, X)
    values, counts = zip(*(column.distinct(job) for column in columns), strict=True)
    rows = len(columns[0].values)
    sklearn_private.fit_encoder(job.model, host_view(X), rows, list(values), list(counts))
    return columns


def _places(job: Job, columns: list[_Column]) -> tuple[list[DeviceArray], Any]:
    """Each value's place among its categories; and what stock makes of the worst row."""
    categories = job.model.categories_
    places = [each.positions(job, known) for each, known in zip(columns, categories, strict=True)]
    # An unknown value has the last place of all.
    worst = job.device.download(job.device.xp.stack([each.argmax() for each in places])).tolist()
    row = [
        job.device.download(each.values[i : i + 1]) for each, i in zip(columns, worst, strict=True)
    ]
    return places, sklearn_private.encode_row(job.model, row)


def _one_hot(job: Job, columns: list[_Column]) -> Any:
    model, xp = job.model, job.device.xp
    places, example = _places(job, columns)
    bounds, dropped = sklearn_private.one_hot_layout(model)
    hot = example.indices if sparse.issparse(example) else np.flatnonzero(example)
    tables = []
    for i, left_out in enumerate(dropped):
        numbers = sklearn_private.category_numbers(model, i)
        table = bounds[i] + numbers
        if left_out is not None:
            table = np.where(numbers == left_out, -1, table - (numbers > left_out))
        tables.append(
            np.append(table, hot[(bounds[i] <= hot) & (hot < bounds[i + 1])].max(initial=-1))
        )
    shape = len(places[0]), int(bounds[-1])
    dtype = index_dtype(shape[0] * len(places), shape[1])
    found = _looked_up(job.on_device, places, tables, np.dtype(dtype))
    if sparse.issparse(example):
        indices, starts = compressed(job.device, found >= 0, found)
        return type(example)(
            (np.ones(len(indices), example.dtype), indices, starts.astype(dtype)), shape
        )
    dense = xp.zeros(shape, example.dtype)
    dense[xp.nonzero(found >= 0)[0], found[found >= 0]] = 1
    return job.output(dense)


def _ordinal(job: Job, columns: list[_Column]) -> Any:
    model = job.model
    places, example = _places(job, columns)
    tables = []
    for i in range(len(columns)):
        table = sklearn_private.category_numbers(model, i).astype(example.dtype)
        if (missing := sklearn_private.missing_category(model, i)) is not None:
            table[missing] = model.encoded_missing_value
        tables.append(np.append(table, example[0, i]))
    return _looked_up(job, places, tables, example.dtype)


def _looked_up(
    job: Job, places: Sequence[DeviceArray], tables: list[HostArray], dtype: np.dtype[Any]
) -> Any:
    """A column for each table. Python objects can be looked up only on the host."""
    on_host = dtype.kind == "O"
    found = (np if on_host else job.device.xp).empty((len(places[0]), len(tables)), dtype)
    for i, table in enumerate(tables):
        found[:, i] = (
            table[job.device.download(places[i])] if on_host else job.put(table, dtype)[places[i]]
        )
    return found if on_host else job.output(found)


def _check_numbers(call: MethodCall) -> Reason | None:
    dtypes = reasons.encoded_dtypes(call, planner.lineage(call.estimator).stock.__name__)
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


def _support(name: str, encode: _Encode, decode: Callable[[Job, Any], Any]) -> Support:
    methods: dict[str, Callable[..., Any]] = {
        "fit": fit,
        "fit_transform": partial(_fit_transform, encode),
        "inverse_transform": decode,
        "transform": partial(_transform, encode),
    }
    rule = Rule("dtype", _is_no_number, "other than a real number's", "use a numeric dtype")
    return Support(name, methods, (rule,), check_call=_check_numbers)


SUPPORTED = (
    Support(
        "LabelEncoder",
        {
            "fit": label_fit,
            "fit_transform": label_fit_transform,
            "inverse_transform": label_inverse,
            "transform": label_transform,
        },
        check_call=_check_numbers,
    ),
    _support("OneHotEncoder", _one_hot, one_hot_inverse),
    _support("OrdinalEncoder", _ordinal, ordinal_inverse),
)
