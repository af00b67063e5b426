"""One GPU call's way in and out: scikit-learn's validation, then the transfers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any, Generic, Self, TypeAlias, TypeGuard, TypeVar, overload

import numpy as np
import sklearn
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, validate_data

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray, is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine import resident_csr
from pytest_gpuaccel.engine.ownership import own_vars
from pytest_gpuaccel.engine.primitives import host_rows
from pytest_gpuaccel.engine.primitives.columns import all_finite
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.primitives.streamed import (
    PerRow,
    Rows,
    Streamed,
    blocks_of,
    map_streamed,
    put_beside,
)
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.resident_models import ResidentModels, Source
from pytest_gpuaccel.engine.streaming import Streaming

FLOATS = [np.float64, np.float32]
# For `accept_sparse`. scikit-learn converts any other format to the first.
COMPRESSED = ("csr", "csc")
# The host checks this many values before an answer could come from the device.
_HOST_CHECK_LIMIT = 1 << 17
_FEATURE_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


# An argument as the user gave it, which can be anything until it is validated.
UserInput: TypeAlias = object
# A result for the user: on the device if their `X` was, and otherwise on the host.
Output: TypeAlias = HostArray | DeviceArray
# scikit-learn's `dtype` for validation: those that are kept, one to convert to, or None for any.
_Dtypes: TypeAlias = Sequence[DTypeLike] | DTypeLike | None

Model = TypeVar("Model", bound=BaseEstimator, covariant=True)
_State = TypeVar("_State")
_Loaded = TypeVar("_Loaded", DeviceArray, CsrMatrix)


@dataclass(frozen=True)
class Features:
    """A validated `X` that has not been uploaded yet."""

    # NumPy's or CuPy's array, or SciPy's sparse matrix, which has no static type.
    array: Any
    dtype: np.dtype[Any]
    # Whether whole numbers and booleans stay as they are, where they would become floats.
    keeps_dtype: bool = False

    @property
    def is_sparse(self) -> bool:
        return type(self.array) is not np.ndarray and sparse.issparse(self.array)


@dataclass(frozen=True)
class Job(Generic[Model]):
    """What every method of the engine takes first, in place of `self`."""

    device: Device
    # For a fit, a copy whose attributes reach the user's estimator only on success.
    model: Model
    # What to call, last first, if the attempt fails.
    undo: list[Callable[[], None]]
    stays_on_device: bool
    # Whether a sparse result or one of text may stay there too, for the next step of a container.
    keeps_output: bool = False
    # The call's `X` on the device and a pandas frame with its columns, if it came from one.
    from_frame: tuple[DeviceArray, Any] | None = None
    # The call's `X` on the device and the user's own array, if it is an upload of one.
    from_array: tuple[DeviceArray, HostArray] | None = None
    # None in a fit, whose state does not stay on the device.
    models: ResidentModels | None = None
    # What it has of that state, which another thread must not free while kernels still read it.
    in_use: dict[int, object] = field(default_factory=dict)
    # In a search, each gets a job for the model once it is fitted, to make its state resident.
    before_scoring: list[Callable[[Job[Any]], object]] = field(default_factory=list)
    # None where the input must be loaded whole.
    streaming: Streaming | None = None

    @property
    def to_host(self) -> Self:
        """The same job, with its output on the host wherever the input was."""
        if not (self.stays_on_device or self.keeps_output):
            return self
        return replace(self, stays_on_device=False, keeps_output=False)

    @property
    def on_device(self) -> Self:
        """The same job, with its output left on the device."""
        return replace(self, stays_on_device=True)

    def validate(
        self,
        X: UserInput,
        *,
        reset: bool,
        dtype: _Dtypes = FLOATS,
        in_place: bool = False,
        **checks: object,
    ) -> Features:
        """Run scikit-learn's `validate_data`, but for finiteness, which `load` checks faster.

        A `dtype` of None keeps the input's own, on the device too.
        """
        own, X = own_vars(self.model), self._as_floats(X, dtype)
        # What needs no conversion and has no names to compare: a quarter of a small call's time.
        if _is_plain(X) and not (in_place or self.from_frame) and "feature_names_in_" not in own:
            if reset:
                own["n_features_in_"] = X.shape[1]
            if own.get("n_features_in_") == X.shape[1]:
                return Features(X, X.dtype)
        checked = validate_data(
            self.model,
            self._with_names(X, host_view(X, keeps_dtype=dtype is None)),
            reset=reset,
            dtype=dtype,
            ensure_all_finite=False,
            force_writeable=in_place,
            **_checks_for(X, checks),
        )
        return _features(X, checked, keeps_dtype=dtype is None)

    def validate_with_target(
        self, X: UserInput, y: UserInput, **checks: object
    ) -> tuple[Features, HostArray]:
        """As `validate`, for a fit's `X` and `y` together."""
        X = self._as_floats(X, checks.get("dtype"))
        checked, targets = validate_data(
            self.model,
            self._with_names(X, host_view(X)),
            y,
            ensure_all_finite=False,
            **_checks_for(X, checks),
        )
        return _features(X, checked), targets

    def validate_unnamed(self, X: UserInput, dtype: _Dtypes = FLOATS, **checks: object) -> Features:
        """As `validate`, for input that is not the model's features, as in `inverse_transform`."""
        view = host_view(X, keeps_dtype=dtype is None)
        checked = check_array(view, dtype=dtype, ensure_all_finite=False, **checks)
        return _features(X, checked, keeps_dtype=dtype is None)

    def on_host(self, X: UserInput) -> UserInput:
        """Return `X` in a form that scikit-learn's own code takes."""
        if self.from_array and X is self.from_array[0]:
            return self.from_array[1]
        return self._with_names(X, self.device.download(X)) if is_cupy_array(X) else X

    def _as_floats(self, X: Any, dtype: object) -> UserInput:
        """Convert a resident matrix of counts as SciPy would, which sorts each row too."""
        if not (resident_csr.is_resident(X) and dtype is FLOATS and X.dtype.kind in "biu"):
            return X
        rows = CsrMatrix.upload(self.device, X)
        if len(rows.values) != X.nnz:  # it had repeated entries
            return X
        arrays = rows.values, rows.indices.astype(X.indptr.dtype, copy=False), rows.indptr
        return resident_csr.on_device(self.device, type(X), *arrays, X.shape[1])

    def _with_names(self, X: UserInput, values: UserInput) -> UserInput:
        if self.from_frame is None or X is not self.from_frame[0]:
            return values
        frame = self.from_frame[1]
        return type(frame)(values, columns=frame.columns, copy=False)

    def load(
        self, features: Features, dtype: DTypeLike | None = None, *, allow_nan: bool = False
    ) -> Matrix:
        """Upload dense or sparse features, as finite floats that the algorithm may overwrite."""
        load = self.load_csr if features.is_sparse else self.load_dense
        return load(features, dtype, allow_nan=allow_nan)

    def load_csr(
        self, features: Features, dtype: DTypeLike | None = None, *, allow_nan: bool = False
    ) -> CsrMatrix:
        """As `load`, for features that are known to be sparse."""
        rows = CsrMatrix.upload(self.device, features.array)
        return self._checked(rows, replace(features, keeps_dtype=False), dtype, allow_nan=allow_nan)

    def load_dense(
        self, features: Features, dtype: DTypeLike | None = None, *, allow_nan: bool = False
    ) -> DeviceArray:
        """As `load`, for features that are known to be dense. The result is C-ordered."""
        loaded = self.device.upload(_native(features.array))
        return self._checked(loaded, features, dtype, allow_nan=allow_nan)

    def load_entries(self, features: Features, *, allow_nan: bool = False) -> SparseEntries:
        """Upload a sparse matrix as it is stored, for a result with the same structure."""
        entries = SparseEntries.upload(self.device, features.array)
        values = self._checked(entries.values, features, None, allow_nan=allow_nan)
        return replace(entries, values=values)

    def load_as_stored(
        self, features: Features, *, allow_nan: bool = False
    ) -> DeviceArray | SparseEntries:
        """Upload for work on the values alone, which needs no sparse matrix turned into rows."""
        if features.is_sparse:
            return self.load_entries(features, allow_nan=allow_nan)
        return self.load_dense(features, allow_nan=allow_nan)

    def streams(self, features: Features, dtype: DTypeLike | None = None) -> bool:
        """Tell whether they must go in blocks. Ask only where the algorithm can take them so."""
        array = features.array
        if self.streaming is None or is_cupy_array(array):
            return False
        itemsize = max(array.dtype.itemsize, np.dtype(dtype or features.dtype).itemsize)
        return self.streaming.applies(self.device, array.size * (itemsize + 4 * features.is_sparse))

    def stream(
        self, features: Features, dtype: DTypeLike | None = None, *, allow_nan: bool = False
    ) -> Streamed:
        """As `load`, for features that must go in blocks. The first pass checks their values."""
        rows, wanted = self.stream_unchecked(features.array), np.dtype(dtype or features.dtype)
        if features.keeps_dtype and not (dtype or features.is_sparse):
            if wanted.kind in "biu":
                return rows
            wanted = rows.dtype
        rows = rows.astype(wanted if wanted in FLOATS else np.float64)
        return rows if sklearn.get_config()["assume_finite"] else rows.checked(allow_nan=allow_nan)

    def stream_unchecked(self, array: Any) -> Streamed:
        """Stream an array or a sparse matrix that is on the host, with its values as they are."""
        source = host_rows.as_csr(array) if sparse.issparse(array) else _native(array)
        return Streamed.of(self.device, source, self.block_bytes(source))

    def block_bytes(self, array: Any) -> int:
        """Return how much of an array or a sparse matrix should be on the device at a time."""
        assert self.streaming is not None
        return self.streaming.block_bytes(self.device, array.size * array.dtype.itemsize)

    def load_or_stream(
        self,
        features: Features,
        dtype: DTypeLike | None = None,
        *,
        allow_nan: bool = False,
        streams_sparse: bool = False,
    ) -> Rows:
        """As `load`, for an algorithm that can also work through `blocks_of` the rows."""
        if (streams_sparse or not features.is_sparse) and self.streams(features, dtype):
            return self.stream(features, dtype, allow_nan=allow_nan)
        return self.load(features, dtype, allow_nan=allow_nan)

    def check_values(self, features: Features) -> None:
        """Hand the call back for infinity or NaN, in a fit that has no other use for the values."""
        if not self.streams(features):
            self.load_as_stored(features)
            return
        for _ in blocks_of(self.stream(features)):
            pass

    def read_back(self, result: Output) -> PerRow:
        """Return a result of `on_device` for more work there. One of streamed rows is streamed."""
        return result if is_cupy_array(result) else self.stream_unchecked(result)

    def map_rows(
        self,
        features: Features,
        compute: Callable[[Matrix], DeviceArray],
        dtype: DTypeLike | None = None,
        *,
        allow_nan: bool = False,
        only_reads: bool = False,
    ) -> Output:
        """As `output(compute(load(...)))`, where each row's result needs only that row.

        Large input goes in blocks, so that computing overlaps with the transfers. With
        `only_reads`, input that is on the device already is not copied for `compute`. The result
        of streamed input is always on the host.
        """
        if features.is_sparse:
            if self.streams(features, dtype):
                return map_streamed(self.stream(features, dtype, allow_nan=allow_nan), compute)
            return self.output(compute(self.load(features, dtype, allow_nan=allow_nan)))
        if only_reads and is_cupy_array(features.array):
            rows = self.device.xp.ascontiguousarray(features.array)
            return self.output(compute(self._checked(rows, features, dtype, allow_nan=allow_nan)))
        return self.map_dense_rows(features, compute, dtype, allow_nan=allow_nan)

    def map_dense_rows(
        self,
        features: Features,
        compute: Callable[[DeviceArray], DeviceArray],
        dtype: DTypeLike | None = None,
        *,
        allow_nan: bool = False,
    ) -> Output:
        """As `map_rows`, for features that are known to be dense."""
        if self.streams(features, dtype):
            return map_streamed(self.stream(features, dtype, allow_nan=allow_nan), compute)
        if dtype is np.float32:
            features = _narrowed_if_small(features)
        if self.stays_on_device or is_cupy_array(features.array):
            return self.output(compute(self.load_dense(features, dtype, allow_nan=allow_nan)))
        return self.device.map_rows(
            _native(features.array),
            lambda X: compute(self._checked(X, features, dtype, allow_nan=allow_nan)),
        )

    def _checked(
        self, X: _Loaded, features: Features, dtype: DTypeLike | None, *, allow_nan: bool
    ) -> _Loaded:
        wanted = np.dtype(dtype or features.dtype)
        if features.keeps_dtype and not dtype:
            if wanted.kind in "biu":
                return X
            wanted = X.dtype
        X = X.astype(wanted if wanted in FLOATS else np.float64, copy=False)
        if not _is_small_and_finite(features.array, X.dtype):
            self.check_finite(X, allow_nan=allow_nan)
        return X

    def check_finite(self, X: Matrix, *, allow_nan: bool = False) -> None:
        """Hand the call back to scikit-learn for infinity or NaN, unless `assume_finite` is set."""
        is_assumed = sklearn.get_config()["assume_finite"]
        if not (is_assumed or all_finite(self.device, X, allow_nan=allow_nan)):
            raise RefusedInput

    @contextmanager
    def features_kept(self) -> Iterator[None]:
        """Keep the features' number and names through scikit-learn's fit on a placeholder."""
        own = vars(self.model)
        kept = {name: own[name] for name in _FEATURE_ATTRIBUTES if name in own}
        own.pop("feature_names_in_", None)
        yield
        own.update(kept)

    def check_n_jobs(self) -> None:
        """Call it where scikit-learn would start joblib, which alone refuses `n_jobs=0`."""
        if getattr(self.model, "n_jobs", None) == 0:
            raise RefusedInput

    def writes_over(self: Job[Any], X: UserInput) -> bool:
        """Tell whether the model's `copy` setting asks for the result in the host's input."""
        return not (self.model.copy or is_cupy_array(X))

    def generator(self) -> np.random.RandomState:
        """Return the model's."""
        return self.generator_from(getattr(self.model, "random_state", None))

    def generator_from(self, seed: int | np.random.RandomState | None) -> np.random.RandomState:
        """Return a `random_state`'s. Others may share it, so a failed attempt puts it back."""
        generator = check_random_state(seed)
        if not isinstance(seed, Integral):
            self.undo.append(partial(generator.set_state, generator.get_state(legacy=False)))
        return generator

    def guard_draws(self) -> None:
        """Have a failed attempt undo scikit-learn's own draws from the model's generator."""
        self.generator()

    def skip_seeds(self, count: int, least: int = 0) -> None:
        """Leave a shared generator where the draws of seeds by scikit-learn's solver would."""
        self.generator().randint(least, np.iinfo(np.int32).max, count)

    def weights(self, sample_weight: UserInput, X: Rows) -> HostArray | None:
        """Return the validated `sample_weight` in the dtype of `X`, if there is one."""
        if sample_weight is None:
            return None
        return sklearn_private.check_sample_weight(sample_weight, len(X), X.dtype)

    @overload
    def put(self, values: ArrayLike, dtype: DTypeLike | None = ...) -> DeviceArray: ...
    @overload
    def put(self, values: None, dtype: DTypeLike | None = ...) -> None: ...
    def put(
        self, values: ArrayLike | None, dtype: DTypeLike | None = np.float64
    ) -> DeviceArray | None:
        """Upload values for this call alone, which may overwrite them."""
        return None if values is None else self.device.upload(np.asarray(values, dtype=dtype))

    def put_weights(self, weights: HostArray | None, X: Rows) -> PerRow | None:
        """As `put`, for the weights of `X`. They are streamed if it is."""
        if weights is None:
            return None
        return put_beside(self.device, X, np.asarray(weights, np.float64))

    def put_fitted(
        self, name: str, values: ArrayLike, dtype: DTypeLike | None = np.float64
    ) -> DeviceArray:
        """As `put`, for small values that come of the fit. They stay, and must not be written."""
        array = np.asarray(values)
        slot = name, None if dtype is None else np.dtype(dtype).str
        return self._kept(slot, Source(read=lambda: [array]), lambda: self.put(array, dtype))

    def resident(
        self,
        slot: Hashable,
        build: Callable[[], _State],
        names: Sequence[str],
        *,
        members: Sequence[object] | None = None,
        given: tuple[object, ...] = (),
        read: Callable[[], list[HostArray]] | None = None,
    ) -> _State:
        """Return what `build` puts on the device. It stays there, and must not be written into.

        `build` may depend only on `slot`, on `given`, and on the named attributes of the model or
        of its `members`. The caller must hold no reference to those. The result has `nbytes`, or
        is a tuple of such values. `read` gives their arrays, where `snapshots.contents` does not.
        """
        owners = (self.model,) if members is None else members
        return self._kept(slot, Source(owners, names, read, given), build)

    def _kept(self, slot: Hashable, source: Source, build: Callable[[], _State]) -> _State:
        if self.models is None:
            return build()
        state = self.models.get(self.model, slot, source, build)
        self.in_use[id(state)] = state
        return state

    def output(self, array: DeviceArray) -> Output:
        """Download a result, unless the user's input was on the device."""
        return array if self.stays_on_device else self.device.download(array)

    def output_csr(
        self, kind: type, values: DeviceArray, indices: DeviceArray, indptr: DeviceArray, width: int
    ) -> Any:
        """Return a sparse result, as `kind`: SciPy's `csr_matrix` or `csr_array`.

        The values and `indices` keep their order and dtype. `indptr` is in int64.
        """
        if self.keeps_output:
            return resident_csr.on_device(self.device, kind, values, indices, indptr, width)
        arrays = values, indices, indptr.astype(indices.dtype, copy=False)
        data, columns, starts = map(self.device.download, arrays)
        return resident_csr.on_host(kind, data, columns, starts, width)


def _checks_for(X: UserInput, checks: dict[str, object]) -> dict[str, object]:
    """scikit-learn would download a resident matrix's indices, only to look at their dtype."""
    if resident_csr.is_resident(X) and X.indptr.dtype == np.int32:  # type: ignore[attr-defined]
        return checks | {"accept_large_sparse": True}
    return checks


def _is_plain(X: Any) -> TypeGuard[HostArray | DeviceArray]:
    is_array = type(X) is np.ndarray or is_cupy_array(X)
    return is_array and X.ndim == 2 and X.size > 0 and X.dtype in FLOATS


def _is_small_and_finite(array: object, dtype: np.dtype[Any]) -> bool:
    if not isinstance(array, np.ndarray) or array.size > _HOST_CHECK_LIMIT:
        return False
    # Narrowing can make an infinity, which only the device would see.
    return array.itemsize <= dtype.itemsize and bool(np.isfinite(array).all())


def _narrowed_if_small(features: Features) -> Features:
    """The host then checks the very values that the device gets, which saves a round trip."""
    array = features.array
    if type(array) is not np.ndarray or array.dtype != np.float64 or array.size > _HOST_CHECK_LIMIT:
        return features
    with np.errstate(all="ignore"):
        return Features(array.astype(np.float32), np.dtype(np.float32))


def _native(array: HostArray) -> HostArray:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def host_view(X: UserInput, *, keeps_dtype: bool = False) -> UserInput:
    """For a CuPy array, return a host array of its shape that takes no memory."""
    if not is_cupy_array(X):
        return X
    dtype = np.float64 if X.dtype.kind in "biu" and not keeps_dtype else X.dtype
    return np.broadcast_to(np.zeros((), dtype), X.shape)


def as_numbers(checked: HostArray) -> HostArray:
    """Convert the objects that validation leaves of a frame with the same categories throughout."""
    return checked.astype(np.float64) if checked.dtype.kind == "O" else checked


def _features(X: UserInput, checked: HostArray, *, keeps_dtype: bool = False) -> Features:
    if keeps_dtype and checked.dtype.kind not in "biuf":
        raise RefusedInput
    checked = as_numbers(checked)
    return Features(X if is_cupy_array(X) else checked, checked.dtype, keeps_dtype)
