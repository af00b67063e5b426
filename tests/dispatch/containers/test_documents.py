"""Searches on documents, which go up once, and whose folds are gathered on the device."""

import numpy as np
import pandas as pd
import pytest
from residence import run, same_as_sklearn
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from pytest_gpuaccel.engine.feature_extraction import documents

rng = np.random.default_rng(0)
WORDS = ["Cat", "cat", "dog", "ΟΔΟΣ", "οδος", "naïve", "a", "elephant"]
TEXTS = [" ".join(rng.choice(WORDS, size)) for size in rng.integers(0, 9, 30)]
y = rng.normal(size=30)
FORMS = {
    "list": list,
    "array": np.array,
    "series": lambda texts: pd.Series(texts, index=range(30, 0, -1)),
    "some bytes": lambda texts: [*texts[:-1], texts[-1].encode()],
    "a gap": lambda texts: [*texts[:-1], np.nan],
}


def _lengths(texts):
    assert type(texts) is list
    return np.array([[len(each)] for each in texts], float)


def results(first, texts, grid):
    model = make_pipeline(first, Ridge(solver="cholesky", fit_intercept=False))
    search = GridSearchCV(model, grid, cv=ShuffleSplit(2, random_state=0), error_score="raise")
    search.fit(texts, y)
    return search.cv_results_["mean_test_score"], search.best_estimator_[-1].coef_


@pytest.mark.parametrize("form", FORMS)
def test_a_search_gives_sklearns_results(form, backend, monkeypatch):
    monkeypatch.setattr(documents, "_MAX_CHARACTERS", 400)
    grid = {"tfidfvectorizer__lowercase": [True, False]}
    same_as_sklearn(lambda: results(TfidfVectorizer(), FORMS[form](TEXTS), grid), backend, 1e-7)


@pytest.mark.parametrize(
    "other",
    [
        HashingVectorizer(n_features=8),
        CountVectorizer(tokenizer=str.split),
        FunctionTransformer(_lengths),
    ],
    ids=["on the GPU", "a fallback", "the user's"],
)
def test_each_branch_of_a_union_gets_the_fold(other, backend):
    union = make_union(CountVectorizer(analyzer="char"), other)
    same_as_sklearn(lambda: results(union, TEXTS, {}), backend, 1e-7)


def test_they_go_up_once_for_all_the_candidates_and_the_refit(backend):
    texts = [f"{each} elephant " * 20 for each in TEXTS]
    union = make_union(TfidfVectorizer(), CountVectorizer())
    kept = run(lambda: results(union, texts, [{}] * 2), backend)
    assert kept.uploaded < 2 * len("".join(texts).encode())


def test_an_edit_between_two_searches_shows(backend):
    def job():
        texts, model = TEXTS.copy(), make_pipeline(CountVectorizer(), Ridge(solver="lsqr", tol=0))
        first = cross_val_predict(model, texts, y, cv=2)
        texts.reverse()
        return first, cross_val_predict(model, texts, y, cv=2)

    same_as_sklearn(job, backend, 1e-6)
