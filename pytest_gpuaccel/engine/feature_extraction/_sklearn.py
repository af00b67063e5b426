"""This family's use of scikit-learn's private names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.compat.swapping import replaced, swapped

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer


def take_given_vocabulary(model: CountVectorizer) -> None:
    """Set `fixed_vocabulary_`, and `vocabulary_` too if the user has given one."""
    model._validate_vocabulary()


def require_vocabulary(model: CountVectorizer) -> None:
    """Raise unless it has learned a vocabulary or has been given one."""
    model._check_vocabulary()


def fit_on_one_term(model: CountVectorizer, method: str) -> None:
    """Run scikit-learn's `fit` or `fit_transform` on a placeholder, for its checks and warnings."""

    def count(*_: object, **__: object) -> tuple[dict[str, int], Any]:
        model.build_analyzer()  # which checks the stop words
        return {"term": 0}, sparse.csr_matrix(np.ones((1, 1)))

    with replaced(model, min_df=1, max_df=1.0), swapped(model, {"_count_vocab": count}):
        getattr(model, method)([])


def transformer_of(model: TfidfVectorizer) -> TfidfTransformer:
    """Return the transformer that holds its weights."""
    return model._tfidf
