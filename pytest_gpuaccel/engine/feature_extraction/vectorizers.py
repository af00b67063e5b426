"""CountVectorizer and TfidfVectorizer."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pytest_gpuaccel.engine.feature_extraction import _sklearn, counts, settings, vocabulary
from pytest_gpuaccel.engine.feature_extraction.analysis import analyze
from pytest_gpuaccel.engine.feature_extraction.counts import Counts
from pytest_gpuaccel.engine.feature_extraction.tfidf import inverse_frequencies
from pytest_gpuaccel.engine.job import FLOATS, Job, Output, UserInput
from pytest_gpuaccel.engine.model_selection import DocumentRows
from pytest_gpuaccel.engine.parameters import ANYTHING, NUMBER_OR_NONE
from pytest_gpuaccel.engine.primitives.coded_columns import count_codes
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Comparison, Verifier
from pytest_gpuaccel.engine.verification.findings import SAME, Finding, differs

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer


def count_fit(job: Job[CountVectorizer], raw_documents: UserInput, y: UserInput = None) -> None:
    _fit(job, raw_documents, "fit")


def count_fit_transform(
    job: Job[CountVectorizer], raw_documents: UserInput, y: UserInput = None
) -> Output:
    X = _fit(job, raw_documents, "fit_transform")
    return counts.output(job, X.astype(job.model.dtype), len(job.model.vocabulary_))


def count_transform(job: Job[CountVectorizer], raw_documents: UserInput) -> Output:
    X = _count(job, raw_documents)
    return counts.output(job, X.astype(job.model.dtype), len(job.model.vocabulary_))


def tfidf_fit(job: Job[TfidfVectorizer], raw_documents: UserInput, y: UserInput = None) -> None:
    _learn_weights(job, _fit(job, raw_documents, "fit"))


def tfidf_fit_transform(
    job: Job[TfidfVectorizer], raw_documents: UserInput, y: UserInput = None
) -> Output:
    X = _fit(job, raw_documents, "fit_transform")
    _learn_weights(job, X)
    return _weigh(job, X)


def tfidf_transform(job: Job[TfidfVectorizer], raw_documents: UserInput) -> Output:
    check_is_fitted(_sklearn.transformer_of(job.model))
    return _weigh(job, _count(job, raw_documents))


def _fit(job: Job[CountVectorizer], documents: UserInput, method: str) -> Counts:
    """scikit-learn's warnings come last, so that a refusal does not make them come twice."""
    model = job.model
    _sklearn.take_given_vocabulary(model)
    if model.fixed_vocabulary_:
        terms, X = model.vocabulary_, vocabulary.count_known(job, analyze(job, documents))
    else:
        terms, X = vocabulary.learn(job, analyze(job, documents))
    _sklearn.fit_on_one_term(model, method)
    model.vocabulary_ = terms
    return X


def _count(job: Job[CountVectorizer], documents: UserInput) -> Counts:
    _sklearn.require_vocabulary(job.model)
    X = vocabulary.count_known(job, analyze(job, documents))
    job.model.build_analyzer()  # which checks the stop words
    return X


def _float_dtype(model: TfidfVectorizer) -> np.dtype[Any]:
    return np.dtype(model.dtype if np.dtype(model.dtype) in FLOATS else np.float64)


def _learn_weights(job: Job[TfidfVectorizer], X: Counts) -> None:
    if not X.n_rows:
        raise RefusedInput
    weighting, width = _sklearn.transformer_of(job.model), len(job.model.vocabulary_)
    vars(weighting)["n_features_in_"] = width
    if weighting.use_idf:
        frequencies = count_codes(job.device, X.indices, width).astype(_float_dtype(job.model))
        weighting.idf_ = inverse_frequencies(weighting, frequencies, X.n_rows)


def _weigh(job: Job[TfidfVectorizer], X: Counts) -> Output:
    model, device, dtype = job.model, job.device, _float_dtype(job.model)
    weighting, width = _sklearn.transformer_of(model), len(model.vocabulary_)
    weights = getattr(weighting, "idf_", None)
    if not X.n_rows or getattr(weighting, "n_features_in_", width) != width:
        raise RefusedInput
    if weights is not None and np.shape(weights) != (width,):
        raise RefusedInput(EDITED_MODEL)
    if dtype != model.dtype:  # SciPy sorts the rows whose dtype it converts
        X = counts.sort_rows(device, X)
    if weighting.sublinear_tf and len(X.values):
        # The host's logarithms, whose last digits can differ from the GPU's.
        table = np.log(np.arange(1, int(X.values.max()) + 1).astype(dtype)) + 1
        X = X._replace(values=job.put(table, dtype)[X.values - 1])
    X = X.astype(dtype)
    counts.weigh(job, X, weights, weighting.norm)
    if weighting.norm and weights is not None and len(X.values) and not np.isfinite(weights).all():
        job.check_finite(X.values)
    return counts.output(job, X, width)


def _judge_vocabulary(case: Comparison[Any]) -> Finding:
    ours, theirs = case.ours.vocabulary_, case.theirs.vocabulary_
    wrong = {term for term, _ in ours.items() ^ theirs.items()}
    return differs(f"vocabulary_ differs in {len(wrong):,} terms") if wrong else SAME


_PARAMETERS = settings.PARAMETERS.plus(
    "max_df", "min_df", max_features=NUMBER_OR_NONE, vocabulary=(ANYTHING,)
)
_RULES = (
    *settings.RULES,
    settings.PythonOnlyRule(
        "vocabulary", lambda given: isinstance(given, Iterator), "an iterator", "give it a list"
    ),
)
_spec = partial(
    EstimatorSpec,
    delegates=settings.DELEGATES,
    verifier=Verifier(judge_fit=_judge_vocabulary),
    needs_fit=False,
    placeholders=(DocumentRows,),
)
SPECS = (
    _spec(
        "CountVectorizer",
        {"fit": count_fit, "fit_transform": count_fit_transform, "transform": count_transform},
        (*_RULES, settings.dtype_rule("?bhilqBHILQfd", "a boolean, an integer")),
        parameters=_PARAMETERS,
    ),
    _spec(
        "TfidfVectorizer",
        {"fit": tfidf_fit, "fit_transform": tfidf_fit_transform, "transform": tfidf_transform},
        (*_RULES, settings.dtype_rule("ilqfd", "int32, int64")),
        parameters=_PARAMETERS.plus(
            "smooth_idf", "sublinear_tf", "use_idf", norm=("l1", "l2", None)
        ),
    ),
)
