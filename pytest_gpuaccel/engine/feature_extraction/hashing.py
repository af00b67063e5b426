"""HashingVectorizer."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.feature_extraction import counts, settings
from pytest_gpuaccel.engine.feature_extraction.analysis import Terms, analyze
from pytest_gpuaccel.engine.feature_extraction.counts import Counts
from pytest_gpuaccel.engine.job import FLOATS, Job, Output, UserInput
from pytest_gpuaccel.engine.model_selection import DocumentRows
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import HashingVectorizer


_HASH_TERMS = Kernel.for_module(__file__, "hash_terms")


def fit_transform(job: Job[HashingVectorizer], X: UserInput, y: UserInput = None) -> Output:
    hashed = _hash(job, X)
    job.model.fit(X)  # which reads no document
    return _output(job, hashed)


def transform(job: Job[HashingVectorizer], X: UserInput) -> Output:
    return _output(job, _hash(job, X))


def _hash(job: Job[HashingVectorizer], documents: UserInput) -> Counts:
    if not 0 < job.model.n_features <= np.iinfo(np.int32).max:  # only a fit checks it
        raise RefusedInput
    X = counts.stack(job, (_count(job, terms) for terms in analyze(job, documents)))
    if not X.n_rows:
        raise RefusedInput
    return X


def _count(job: Job[HashingVectorizer], terms: Terms) -> Counts:
    device, size = job.device, terms.strings.size
    columns, is_negative = (device.xp.empty(size, np.int64) for _ in range(2))
    if size:
        has_surrogate = device.xp.zeros(1, bool)
        arguments = size, int(job.model.n_features), columns, is_negative, has_surrogate
        device.launch(_HASH_TERMS, None, size, terms.strings, *arguments)
        if device.download(has_surrogate).item():
            raise RefusedInput
    signs = is_negative if job.model.alternate_sign else None
    return counts.count(device, terms.rows, terms.n_rows, columns, signs)


def _output(job: Job[HashingVectorizer], X: Counts) -> Output:
    model = job.model
    model.build_analyzer()  # which checks the stop words
    X = X.astype(model.dtype)
    if model.norm is not None:
        X = X if X.values.dtype in FLOATS else X.astype(np.float64)
        counts.weigh(job, X, None, model.norm)
    return counts.output(job, X, int(model.n_features))


SPECS = (
    EstimatorSpec(
        "HashingVectorizer",
        {
            "fit_transform": fit_transform,
            "transform": transform,
        },
        (*settings.RULES, settings.dtype_rule("bhilqfd", "a signed integer")),
        delegates=settings.DELEGATES,
        needs_fit=False,
        placeholders=(DocumentRows,),
        parameters=settings.PARAMETERS.plus(
            "alternate_sign", "n_features", norm=("l1", "l2", None)
        ),
    ),
)
