"""`chi2` and `f_classif`, which score a feature by its sums in each class."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn import feature_selection
from sklearn.base import BaseEstimator
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import as_float_array, check_array

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.feature_selection import verification
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import check_targets, encode_labels, label_sample, output_labels
from pytest_gpuaccel.engine.parameters import ANYTHING, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.csr_structure import row_of_each_value
from pytest_gpuaccel.engine.primitives.groups import LabelGroups, partial_sums_by_label
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FunctionSpec
from pytest_gpuaccel.results.records import Reason

_MULTILABEL = Reason(
    "unsupported-input",
    "multilabel targets are not supported on the GPU",
    "score the features against one column of y at a time",
    "multilabel",
)


def chi2(job: Job[BaseEstimator], X: UserInput, y: UserInput) -> tuple[Output, ...]:
    return chi2_of(job, job.validate_unnamed(X, accept_sparse=COMPRESSED), y)


def chi2_of(job: Job[BaseEstimator], features: Features, y: UserInput) -> tuple[Output, ...]:
    """As `chi2`, for validated features."""
    device, xp, rows = job.device, job.device.xp, job.load(features)
    values, labels = csr_arrays(rows)[0], check_array(y, ensure_2d=False, dtype=None).ravel()
    if len(labels) != len(rows) or (values.size and float(values.min()) < 0):
        raise RefusedInput
    classes, numbers = encode_labels(labels)
    LabelBinarizer(sparse_output=True).fit_transform(label_sample(labels, classes))  # its checks
    n_classes = max(len(classes), 2)  # a lone class gets an empty one beside it
    observed = _class_sums(LabelGroups.upload(device, numbers, n_classes), rows)
    shares = job.put(np.bincount(numbers, minlength=n_classes) / len(numbers))
    expected = shares[:, None] * observed.sum(axis=0)
    terms = xp.square(observed - expected) / xp.where(expected == 0, np.nan, expected)
    scores = device.download(terms.sum(axis=0))
    return output_labels(job, scores), output_labels(job, special.chdtrc(n_classes - 1, scores))


def f_classif(job: Job[BaseEstimator], X: UserInput, y: UserInput) -> tuple[Output, ...]:
    return f_classif_of(job, job.validate_unnamed(X, "numeric", accept_sparse=COMPRESSED), y)


def f_classif_of(job: Job[BaseEstimator], features: Features, y: UserInput) -> tuple[Output, ...]:
    """As `f_classif`, for validated features."""
    numbers = encode_labels(check_targets(y, features.array.shape[0]))[1]
    sizes, rows = np.bincount(numbers), job.load(features)
    groups = LabelGroups.upload(job.device, numbers, len(sizes))
    if isinstance(rows, CsrMatrix):
        means, within = _sparse_spread(groups, rows, job.put(sizes))
    else:
        means = job.put(groups.center_relative(rows))
        within = columns.moments(job.device, rows).squares
    means = means - means[0]  # so that equal means give exactly zero
    weights = job.put(sizes)
    between = weights @ job.device.xp.square(means - weights @ means / len(numbers))

    # The dtype of scikit-learn's sums, divided by a class's size.
    one = np.ones((1, 1), features.dtype)
    summed = as_float_array(sparse.csr_matrix(one) if features.is_sparse else one).dtype
    dtype = (np.ones(1, summed) / sizes[0]).dtype
    between_freedom, within_freedom = len(sizes) - 1, sizes.sum() - len(sizes)
    between_mean = job.device.download(between) / float(between_freedom)
    within_mean = within / float(within_freedom)
    if not (between_mean.all() or within_mean.all()):
        # The sums of a `csr_matrix` are a matrix too, so scikit-learn lists its one row.
        is_matrix = isinstance(features.array, sparse.spmatrix)
        is_zero = (within_mean[None] if is_matrix else within_mean) == 0
        message = f"Features {np.nonzero(is_zero)[0]} are constant."
        sklearn_private.call_from(feature_selection.f_classif, warnings.warn, message, UserWarning)
    scores = (between_mean / within_mean).astype(dtype)
    p_values = special.fdtrc(between_freedom, within_freedom, scores)
    return output_labels(job, scores), output_labels(job, p_values)


def _class_sums(groups: LabelGroups, X: Matrix) -> DeviceArray:
    """Return a row of sums for each class."""
    partials = partial_sums_by_label(groups.device, X, groups.labels, groups.weights, groups.size)
    return partials.sum(axis=0)[:, :-1]


def _sparse_spread(
    groups: LabelGroups, X: CsrMatrix, sizes: DeviceArray
) -> tuple[DeviceArray, HostArray]:
    """Return each class's means, and each column's sum of squared deviations from those."""
    device, xp, by_column = groups.device, groups.device.xp, X.T
    means = _class_sums(groups, X) / sizes[:, None]
    column = row_of_each_value(device, by_column.indptr, len(by_column.values))
    deviations = by_column.values - means[groups.labels[by_column.indices], column]
    ones = replace(by_column, values=xp.ones(len(deviations), X.dtype))
    n_zeros = sizes[:, None] - ones.sums_by_label(groups.labels, groups.weights, groups.size).T
    of_stored = replace(by_column, values=deviations).squared_lengths
    return means, device.download(of_stored + (n_zeros * xp.square(means)).sum(axis=0))


def check_one_target(arguments: Mapping[str, Any]) -> Reason | None:
    """Return the reason for a `y` of several columns."""
    y = arguments["y"]
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return _MULTILABEL if len(shape) == 2 and shape[1] > 1 else None


_PARAMETERS = Parameters(y=(ANYTHING,))
FUNCTIONS = (
    FunctionSpec(
        "chi2",
        chi2,
        _PARAMETERS,
        check_call=check_one_target,
        refused="Multilabel targets",
        judge=verification.judge_scores,
    ),
    FunctionSpec("f_classif", f_classif, _PARAMETERS, judge=verification.judge_centered_scores),
)
