"""OneHotEncoder and OrdinalEncoder.

The GPU finds each column's unique values, and each value's index among the categories. A table
turns the index into the output. scikit-learn supplies the table's entry for an unknown value, by
encoding one row that has such values wherever the data does. So its warnings and errors come too.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from pytest_gpuaccel.compat.sklearn_private import plain_copy
from pytest_gpuaccel.device.arrays import HostArray, is_cupy_array
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import Job, Output, UserInput, host_view
from pytest_gpuaccel.engine.model_selection import FrameRows
from pytest_gpuaccel.engine.parameters import ANYTHING, ARRAY, CALLABLE, NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.partition import in_parts
from pytest_gpuaccel.engine.preprocessing import _sklearn, categories, text_columns
from pytest_gpuaccel.engine.preprocessing.categories import CategoricalColumns
from pytest_gpuaccel.engine.primitives import coded_columns
from pytest_gpuaccel.engine.primitives.coded_columns import CodedColumn
from pytest_gpuaccel.engine.primitives.csr_structure import offsets_of
from pytest_gpuaccel.engine.primitives.entries import index_dtype
from pytest_gpuaccel.engine.primitives.sparse import matrix_view
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.resident_objects import CodedMatrix
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule

if TYPE_CHECKING:
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder


_ARGMAX_BY_FEATURE = Kernel.for_module(__file__, "argmax_by_feature")

_Encoder = TypeVar("_Encoder", "OneHotEncoder", "OrdinalEncoder")
_Encode: TypeAlias = Callable[[Job[_Encoder], CategoricalColumns], Output]


def fit(job: Job[_sklearn.Encoder], X: UserInput, y: UserInput = None) -> None:
    _fit(job, X)


def fit_transform(
    encode: _Encode[_Encoder], job: Job[_Encoder], X: UserInput, y: UserInput = None
) -> Output:
    return encode(job, _fit(job, X))


def transform(encode: _Encode[_Encoder], job: Job[_Encoder], X: UserInput) -> Output:
    def encode_part(job: Job[_Encoder], part: UserInput) -> Output:
        loaded = load(job, part)
        validate_data(job.model, for_names(part), reset=False, skip_check_array=True)
        return encode(job, loaded)

    return in_parts(job, X, encode_part)


def one_hot_inverse_transform(job: Job[OneHotEncoder], X: UserInput) -> Output:
    return in_parts(job, X, decode_one_hot)


def ordinal_inverse_transform(job: Job[OrdinalEncoder], X: UserInput) -> Output:
    return in_parts(job, X, _decode_ordinal)


def decode_one_hot(job: Job[OneHotEncoder], X: UserInput) -> Output:
    """Invert the encoding of rows that fit in memory."""
    model, device = job.model, job.device
    offsets, _ = _sklearn.one_hot_layout(model)
    sizes = np.diff(offsets)
    encoded = job.load(job.validate_unnamed(X, "numeric", accept_sparse="csr"), np.float64)
    if encoded.shape[1] != offsets[-1]:
        raise RefusedInput
    indices = device.xp.empty((len(sizes), len(encoded)), np.int64)
    arguments = matrix_view(encoded), len(encoded), job.put(offsets, np.int64), len(sizes), indices
    device.launch(_ARGMAX_BY_FEATURE, None, indices.size, *arguments)

    # scikit-learn says what a feature's columns stand for where they are all zero.
    has_zero_rows = device.download(indices.max(axis=1)) == sizes
    row = np.zeros((1, encoded.shape[1]))
    row[0, offsets[:-1][~has_zero_rows]] = 1
    for_zeros = plain_copy(model).inverse_transform(row)[0]
    named = [_sklearn.one_hot_categories(model, i) for i in range(len(sizes))]
    if list(map(len, named)) != sizes.tolist():  # after an edit; CuPy would wrap the index
        raise RefusedInput
    common = np.result_type(*(each.dtype for each in named))
    tables = [np.append(each.astype(common), for_zeros[i : i + 1]) for i, each in enumerate(named)]
    return categories.look_up(job, device.xp.ascontiguousarray(indices.T), tables, for_zeros.dtype)


def _decode_ordinal(job: Job[OrdinalEncoder], X: UserInput) -> Output:
    """scikit-learn decodes each unique code once, and the GPU looks the rest up."""
    encoded = job.load_dense(job.validate_unnamed(X, "numeric"), np.float64, allow_nan=True)
    loaded = CategoricalColumns.of_matrix(job, encoded)
    codes, _ = loaded.unique()
    n_rows = max(map(len, codes))
    rows = np.column_stack([np.resize(each, n_rows) for each in codes])
    decoded = plain_copy(job.model).inverse_transform(rows)
    return categories.look_up(job, loaded.search(codes)[0], list(decoded.T), decoded.dtype)


def load(job: Job[_sklearn.AnyEncoder], X: UserInput) -> CategoricalColumns:
    """Upload an encoder's input, with each column in its own dtype."""
    if isinstance(X, FrameRows):
        whole = X.whole.loaded(job.device, "categories", partial(load, job))
        return whole.take(job, X.rows_on(job.device)) if whole else load(job, X.to_host())
    if isinstance(X, CodedMatrix):
        columns = X.columns
        return CategoricalColumns.upload(job, columns) if columns else load(job, X.to_host())
    if hasattr(X, "iloc") and getattr(X, "ndim", None) == 2:
        return CategoricalColumns.upload(job, _pandas_columns(job, X))
    if coded := text_columns.code_frame(job.device, X):
        return CategoricalColumns.upload(job, coded)
    if not is_cupy_array(X):
        checked = check_array(X, dtype=None, ensure_all_finite=False)
        if checked.dtype.kind == "U" and not hasattr(X, "dtype"):  # a list keeps its numbers
            checked = check_array(X, dtype=object, ensure_all_finite=False)
        if checked.dtype.kind in "OSTU":
            return CategoricalColumns.upload(job, coded_columns.of_array(job.device, checked))
        X = checked
    features = job.validate_unnamed(X, None)
    return CategoricalColumns.of_matrix(job, job.load_dense(features, allow_nan=True))


def for_names(X: UserInput) -> UserInput:
    """Return something on the host with the same columns."""
    if isinstance(X, CodedMatrix):
        return X.first_row
    return X.frame if isinstance(X, FrameRows) else host_view(X)


def _pandas_columns(job: Job[_sklearn.AnyEncoder], X: Any) -> list[HostArray | CodedColumn]:
    """Return each column coded, if it need not be converted, or else as scikit-learn's array."""
    if 0 in X.shape:
        raise RefusedInput
    columns: dict[int, HostArray | CodedColumn] = {}
    for i, dtype in enumerate(X.dtypes):
        if isinstance(dtype, np.dtype):
            continue
        if coded := coded_columns.of_series(job.device, X.iloc[:, i]):
            values = check_array(
                coded.values, ensure_2d=False, dtype=None, ensure_all_finite="allow-nan"
            )
            columns[i] = coded._replace(values=values)
    if others := [i for i in range(X.shape[1]) if i not in columns]:
        converted = _sklearn.frame_columns(job.model, X.iloc[:, others] if columns else X)
        columns.update(zip(others, converted, strict=True))
    return [columns[i] for i in sorted(columns)]


def _fit(job: Job[_sklearn.Encoder], X: UserInput) -> CategoricalColumns:
    loaded = load(job, X)
    _sklearn.fit_encoder(job.model, for_names(X), loaded.shape[0], *loaded.unique())
    return loaded


def _encode_one_hot(job: Job[OneHotEncoder], X: CategoricalColumns) -> Output:
    model, xp = job.model, job.device.xp
    indices, row = X.search(model.categories_)
    example = _sklearn.encode_row(model, row)
    offsets, dropped = _sklearn.one_hot_layout(model)
    hot = example.indices if sparse.issparse(example) else np.flatnonzero(example)
    # The output column that each feature's unknown value sets, or -1 for none.
    unknown = np.full(len(dropped), -1)
    unknown[np.searchsorted(offsets, hot, side="right") - 1] = hot
    tables = []
    for i, dropped_code in enumerate(dropped):
        codes = _sklearn.category_codes(model, i)
        table = offsets[i] + codes
        if dropped_code is not None:
            table = np.where(codes == dropped_code, -1, table - (codes > dropped_code))
        tables.append(np.append(table, unknown[i]))

    shape = len(indices), int(offsets[-1])
    dtype = index_dtype(indices.size, shape[1])
    found = categories.look_up_on_device(job, indices, tables, np.dtype(dtype))
    if sparse.issparse(example):
        is_hot = found >= 0
        indptr, set_columns = offsets_of(job.device, is_hot.sum(axis=1)), found[is_hot]
        ones = xp.ones(len(set_columns), example.dtype)
        return job.output_csr(type(example), ones, set_columns, indptr, shape[1])
    dense = xp.zeros(shape, example.dtype)
    dense[xp.nonzero(found >= 0)[0], found[found >= 0]] = 1
    return job.output(dense)


def _encode_ordinal(job: Job[OrdinalEncoder], X: CategoricalColumns) -> Output:
    model = job.model
    indices, row = X.search(model.categories_)
    example = _sklearn.encode_row(model, row)
    tables = []
    for i in range(X.shape[1]):
        table = _sklearn.category_codes(model, i).astype(example.dtype)
        if (missing := _sklearn.missing_category(model, i)) is not None:
            table[missing] = model.encoded_missing_value
        tables.append(np.append(table, example[0, i]))
    return categories.look_up(job, indices, tables, example.dtype)


def _is_not_numeric(dtype: DTypeLike) -> bool:
    try:
        return np.dtype(dtype).kind not in "biuf"
    except (TypeError, ValueError):  # scikit-learn words that error
        return False


def _spec(
    name: str,
    encode: _Encode[_Encoder],
    inverse_transform: Callable[[Job[_Encoder], UserInput], Output],
    parameters: Parameters,
) -> EstimatorSpec:
    methods: dict[str, Callable[..., object]] = {
        "fit": fit,
        "fit_transform": partial(fit_transform, encode),
        "inverse_transform": inverse_transform,
        "transform": partial(transform, encode),
    }
    rule = FallbackRule(
        "dtype", _is_not_numeric, "other than a real number's", "use a numeric dtype"
    )
    return EstimatorSpec(
        name,
        methods,
        (rule,),
        check_call=categories.check_input,
        parameters=parameters,
        reads_columns=lambda _: True,
        placeholders=(CodedMatrix, FrameRows),
    )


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
    _spec("OneHotEncoder", _encode_one_hot, one_hot_inverse_transform, _ONE_HOT),
    _spec("OrdinalEncoder", _encode_ordinal, ordinal_inverse_transform, _ORDINAL),
)
