"""TargetEncoder.

One sort groups the rows by category and fold. Each group's moments then give the encodings from all
the rows, and from all but each fold, so cross fitting reads the data no more often than a fit.
"""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.preprocessing import LabelBinarizer, LabelEncoder
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import validate_data

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import FLOATS, Job, Output, UserInput
from pytest_gpuaccel.engine.model_selection import FrameRows
from pytest_gpuaccel.engine.parameters import ANYTHING, ARRAY, NUMBER, SEED, Parameters
from pytest_gpuaccel.engine.partition import in_parts
from pytest_gpuaccel.engine.preprocessing import (
    _sklearn,
    categories,
    encoders,
    folds,
    labels,
    verification,
)
from pytest_gpuaccel.engine.preprocessing.categories import CategoricalColumns
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import threads_per_row_for
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.resident_objects import CodedMatrix
from pytest_gpuaccel.engine.spec import EstimatorSpec, unsupported_setting
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.preprocessing import TargetEncoder


_SEGMENT_MOMENTS = Kernel.for_module(__file__, "segment_moments")
_SHRINK_MEANS = Kernel.for_module(__file__, "shrink_means")
_VALUES_PER_THREAD = 32
# What sorting takes for each value: its key, its row, its target, and CuPy's copies.
_SORT_BYTES = 56


class _Target(NamedTuple):
    """The target as floats. For classes, those are indices into `classes_`."""

    values: DeviceArray
    # Those of a multiclass target, or else 0.
    n_classes: int
    # Each row's class in the order of first rows, and their number, if the target has classes.
    strata: tuple[DeviceArray, int] | None


def fit(job: Job[TargetEncoder], X: UserInput, y: UserInput) -> None:
    loaded, target = _read(job, X, y)
    _learn(job, loaded, target, job.device.xp.zeros(loaded.shape[0], np.int64), 1)


def fit_transform(job: Job[TargetEncoder], X: UserInput, y: UserInput) -> Output:
    loaded, target = _read(job, X, y)
    fold, n_folds = _folds(job, target, y)
    indices, _ = loaded.search(job.model.categories_)
    tables = _learn(job, loaded, target, fold, n_folds, indices)
    indices += job.put(_offsets(job.model)[:-1], np.int64)
    indices *= n_folds + 1
    indices += fold[:, None] + 1
    encoded = tables.reshape(-1, tables.shape[2])[indices].reshape(len(indices), -1)
    # A step's result that is lost on the device is made again by `transform`, which would here
    # leak each row's target into its encoding.
    return (job.to_host if job.keeps_output else job).output(encoded)


def transform(job: Job[TargetEncoder], X: UserInput) -> Output:
    return in_parts(job, X, _encode)


def _encode(job: Job[TargetEncoder], X: UserInput) -> Output:
    model, loaded = job.model, encoders.load(job, X)
    validate_data(model, encoders.for_names(X), reset=False, skip_check_array=True)
    indices, _ = loaded.search(model.categories_)
    offsets = _offsets(model)

    def upload() -> tuple[DeviceArray, DeviceArray]:
        means = np.atleast_1d(model.target_mean_)
        if [len(each) + 1 for each in model.encodings_] != [*np.diff(offsets).repeat(len(means))]:
            raise RefusedInput(EDITED_MODEL)
        by_class = [
            np.concatenate([np.append(each, mean) for each in model.encodings_[i :: len(means)]])
            for i, mean in enumerate(means)
        ]
        return job.put(np.column_stack(by_class)), job.put(offsets[:-1], np.int64)

    names = "encodings_", "target_mean_"
    table, starts = job.resident("encodings", upload, names, given=(offsets.tolist(),))
    indices += starts
    return job.output(table[indices].reshape(len(indices), -1))


def _offsets(model: TargetEncoder) -> HostArray:
    """Return where each feature's categories begin in a table. Each has one more, for unknowns."""
    return np.cumsum([0, *(len(each) + 1 for each in model.categories_)])


def _read(
    job: Job[TargetEncoder], X: UserInput, y: UserInput
) -> tuple[CategoricalColumns, _Target]:
    """Learn the categories and the target's type. Return the uploads."""
    loaded = encoders.load(job, X)
    _sklearn.fit_categories(job.model, encoders.for_names(X), loaded.shape[0], loaded.unique()[0])
    target = _read_target(job, y)
    if len(target.values) != loaded.shape[0]:
        raise RefusedInput
    return loaded, target


def _read_target(job: Job[TargetEncoder], y: UserInput) -> _Target:
    model = job.model
    if model.target_type == "continuous" or (model.target_type == "auto" and _has_fractions(y)):
        numbers = _sklearn.numeric_target(model, y)
        if numbers.dtype not in (np.int32, np.int64, *FLOATS):  # as scikit-learn's loops take
            raise RefusedInput
        model.target_type_, model.classes_, model.target_mean_ = "continuous", None, numbers.mean()
        return _Target(job.put(numbers), 0, None)

    codes, sample, places = labels.load(job.device, y)
    kind = model.target_type
    kind = type_of_target(sample, input_name="y") if kind == "auto" else kind
    if kind == "binary":
        encoder = LabelEncoder()
        numbers = encoder.fit_transform(sample)[places]
    elif kind == "multiclass":
        encoder = LabelBinarizer().fit(sample)
        numbers = np.searchsorted(encoder.classes_, np.ravel(sample)[places])
    else:
        raise RefusedInput
    n_classes = len(encoder.classes_)
    if kind == "multiclass" and n_classes < 3:
        raise RefusedInput
    model.target_type_, model.classes_ = kind, encoder.classes_
    # Two codes can be one class, as 0.0 and -0.0 are.
    by_first_row = np.argsort(np.argsort(np.unique(numbers, return_index=True)[1]))
    strata = job.put(by_first_row[numbers], np.int64)[codes], n_classes
    return _Target(job.put(numbers)[codes], n_classes if kind == "multiclass" else 0, strata)


def _has_fractions(y: UserInput) -> bool:
    """Tell whether scikit-learn would take it for continuous."""
    values = np.asarray(y)
    if values.dtype.kind != "f" or values.shape[1:] not in ((), (1,)):
        return False
    return bool((values != np.trunc(values)).any())


def _folds(job: Job[TargetEncoder], target: _Target, y: UserInput) -> tuple[DeviceArray, int]:
    """Return each row's fold, and their number."""
    cv, (shuffle, seed) = job.model.cv, _sklearn.shuffling(job.model)
    if not isinstance(cv, KFold | StratifiedKFold):
        kind = KFold if target.strata is None else StratifiedKFold
        cv = kind(5 if cv is None else cv, shuffle=shuffle, random_state=seed)
    if isinstance(cv, KFold):
        return folds.plain_folds(job, cv, len(target.values)), int(cv.n_splits)
    if target.strata is None or (job.model.target_type != "auto" and _has_fractions(y)):
        raise RefusedInput
    return folds.stratified_folds(job, cv, *target.strata), int(cv.n_splits)


def _learn(
    job: Job[TargetEncoder],
    X: CategoricalColumns,
    target: _Target,
    fold: DeviceArray,
    n_folds: int,
    indices: DeviceArray | None = None,
) -> DeviceArray:
    """Set the encodings, and return the tables of `shrink_means`, with rows for unknown values.

    Without the `indices` of all the values, it finds those of a few columns at a time.
    """
    model, device, xp = job.model, job.device, job.device.xp
    offsets, n_outputs = _offsets(model), max(target.n_classes, 1)
    n_tables = 1 if n_folds == 1 else n_folds + 1
    priors = _priors(device.download(_moments(job, fold, n_folds, target)))[:n_tables]
    if model.target_type_ == "continuous":
        priors[0, 0, 0] = model.target_mean_  # which has the rounding of the target's dtype
    else:
        model.target_mean_ = priors[0, :, 0].copy() if target.n_classes else priors[0, 0, 0]
    smooth = -1.0 if isinstance(model.smooth, str) else float(model.smooth)
    on_device, tables = job.put(priors), xp.empty((int(offsets[-1]), n_tables, n_outputs))
    n_rows, n_columns = X.shape
    for own in row_blocks(n_columns, _SORT_BYTES * n_rows, beside=12 * n_rows * n_columns):
        starts = offsets[own.start : own.stop + 1]
        first, ends = job.put([starts[:-1] - starts[0], np.diff(starts) - 1], np.int64)[:, :, None]
        if indices is None:
            block = X.between(own.start, own.stop).search(model.categories_[own])[0].T
        else:
            block = indices[:, own].T
        block = block % ends if _sklearn.UNKNOWNS_COUNT_AS_FIRST_CATEGORY else block
        keys = (block + first) * n_folds + fold
        part = tables[int(starts[0]) : int(starts[-1])]
        moments = _moments(job, keys.ravel(), len(part) * n_folds, target)
        arguments = moments, len(part), n_folds, n_outputs, on_device, n_tables, smooth, part
        device.launch(_SHRINK_MEANS, None, part.size, *arguments)
    whole = device.download(tables[:, 0])
    model.encodings_ = [
        each.copy() for part in np.split(whole, offsets[1:-1]) for each in part[:-1].T
    ]
    # In every fold, scikit-learn gives an unknown value the prior of the last one.
    tables[job.put(offsets[1:] - 1, np.int64)] = on_device[-1, :, 0]
    return tables


def _moments(
    job: Job[TargetEncoder], keys: DeviceArray, n_keys: int, target: _Target
) -> DeviceArray:
    """Return `segment_moments` of the targets of each key. The keys go through the rows in turn."""
    device, xp = job.device, job.device.xp
    order = xp.argsort(keys, kind="stable")
    starts = xp.searchsorted(keys[order], xp.arange(n_keys + 1))
    threads = threads_per_row_for(int((starts[1:] - starts[:-1]).max()) // _VALUES_PER_THREAD)
    moments = xp.empty((n_keys, max(target.n_classes, 1), 3))
    targets = target.values[order % len(target.values)]
    arguments = targets, starts, n_keys, target.n_classes, threads, moments
    device.launch(_SEGMENT_MOMENTS, None, moments.size // 3 * threads, *arguments)
    return moments


def _priors(by_fold: HostArray) -> HostArray:
    """Return the target's mean and variance over all the folds, and then over all but each."""
    found = [by_fold]
    if len(by_fold) > 1:
        found += [np.delete(by_fold, fold, axis=0) for fold in range(len(by_fold))]
    return np.array([_mean_and_variance(*np.moveaxis(each, 2, 0)) for each in found])


def _mean_and_variance(counts: HostArray, means: HostArray, squares: HostArray) -> HostArray:
    mean = (counts * means).sum(axis=0) / counts.sum(axis=0)
    variance = (squares + counts * (means - mean) ** 2).sum(axis=0) / counts.sum(axis=0)
    return np.column_stack([mean, variance])


def _check_input(call: MethodCall) -> Reason | None:
    cv: Any = call.estimator.cv
    is_known = cv is None or isinstance(cv, Integral) or type(cv) in (KFold, StratifiedKFold)
    if call.method == "fit_transform" and not is_known:
        return unsupported_setting("cv", cv, "use a number, a KFold or a StratifiedKFold")
    return categories.check_input(call)


SPECS = (
    EstimatorSpec(
        "TargetEncoder",
        {"fit": fit, "fit_transform": fit_transform, "transform": transform},
        check_call=_check_input,
        parameters=Parameters(
            categories=(ARRAY, "auto"),
            cv=(ANYTHING,),
            random_state=(*SEED, "deprecated"),
            shuffle=(NUMBER, "deprecated"),
            smooth=(NUMBER, "auto"),
            target_type=("auto", "binary", "continuous", "multiclass"),
        ),
        verifier=verification.TARGET_ENCODER,
        reads_columns=lambda _: True,
        placeholders=(CodedMatrix, FrameRows),
    ),
)
