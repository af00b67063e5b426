"""The text vectorisers, whose vocabularies and matrices must equal scikit-learn's to the bit."""

import os
import sys
import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from parity import Pair, assert_same, assert_same_state, outcome, records
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.pipeline import make_union
from texts import SURROGATES, WORDS, documents, draw
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import explain, profile
from pytest_gpuaccel.device.interface import DeviceMemoryError
from pytest_gpuaccel.dispatch.nesting import computes_nothing
from pytest_gpuaccel.engine.feature_extraction import documents as batches
from pytest_gpuaccel.engine.primitives import strings

KINDS = CountVectorizer, TfidfVectorizer, HashingVectorizer
every_kind = pytest.mark.parametrize("kind", KINDS)
DOCUMENTS = ["The cat sat", "", "the dog sat, the cat RAN", "a"]
CHOICES = {
    "analyzer": ["word", "char", "char_wb"],
    "ngram_range": [(1, 2), (2, 2), (2, 4), (5, 6), (1, 3)],
    "lowercase": [False],
    "strip_accents": ["ascii", "unicode"],
    "stop_words": ["english", ["ab", "don't", "\xe9t\xe9"], []],
    "binary": [True],
    "min_df": [2, 0.2],
    "max_df": [3, 0.4],
    "max_features": [1, 5, 40],
    "vocabulary": [["ab", "The", "a", "ab ab", "\0", " a", "unseen"], {"abc": 1, "the": 0}],
    "dtype": [np.float32, np.float64, np.int32, np.int64],
    "norm": ["l1", None],
    "sublinear_tf": [True],
    "smooth_idf": [False],
    "use_idf": [False],
    "alternate_sign": [False],
    "n_features": [1, 7, 2**31 - 2],
}


def assert_same_calls(model, backend, *calls):
    """Each call is a method and a function that gives its input. Any of them may raise."""
    ours, theirs = clone(model), clone(model)
    theirs.stop_words = ours.stop_words  # whose id is kept
    for method, given in calls:
        expected, expected_warnings = outcome(lambda: getattr(theirs, method)(given()))  # noqa: B023
        with profile(mode="gpu", backend=backend) as result:
            actual, warned = outcome(lambda: getattr(ours, method)(given()))  # noqa: B023
        if isinstance(expected, Exception):
            assert (repr(actual), set(warned)) == (repr(expected), set(expected_warnings)), model
            return
        recorded = {f"{type(model).__name__}.{method} gpu": 1}
        assert records(result) == ({} if computes_nothing(model, method) else recorded), (
            result.to_dict()
        )
        assert warned == expected_warnings
        assert_same(actual, expected, 0)
        assert_same_state(ours, theirs, 0)
        assert_same(*([*vars(each).get("vocabulary_", {}).items()] for each in (ours, theirs)), 0)


@every_kind
@pytest.mark.parametrize("seed", range(int(os.environ.get("PROPERTY_SEEDS", 8))))
def test_random_parameters_and_documents(kind, seed, backend, monkeypatch):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    names = [name for name in CHOICES if name in kind().get_params()]
    chosen = [name for name in names if rng.random() < (0.6 if name in names[:2] else 0.25)]
    model = kind(**{name: draw(rng, CHOICES[name], 1)[0] for name in chosen})
    if seed % 3 == 0:
        monkeypatch.setattr(batches, "_MAX_CHARACTERS", 150)
    words = WORDS if kind is HashingVectorizer and seed % 4 else WORDS + SURROGATES
    first, second = (documents([seed, i], words=words) for i in range(2))
    fit = "fit_transform" if seed % 4 else "fit"
    assert_same_calls(model, backend, (fit, first.copy), ("transform", second.copy))


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_terms_stay_apart_when_every_hash_collides(analyzer, backend, monkeypatch):
    monkeypatch.setattr(strings, "_HASH_MASK", 0)
    model = CountVectorizer(analyzer=analyzer, ngram_range=(1, 2), stop_words=["the", "ab"])
    calls = ("fit_transform", documents(0).copy), ("transform", documents(1).copy)
    assert_same_calls(model, backend, *calls)


@every_kind
@pytest.mark.parametrize(
    "form",
    [
        *(iter, tuple, np.array, pd.Series, dict.fromkeys),
        lambda texts: (each.encode("utf-16") for each in texts),
    ],
)
def test_documents_in_any_form(kind, form, backend):
    calls = [(method, lambda: form(DOCUMENTS)) for method in ("fit_transform", "transform")]
    assert_same_calls(kind(encoding="utf-16"), backend, *calls)


@every_kind
@pytest.mark.parametrize(
    "given", ["one string", [], [""], ["a ?"], ["ab", np.nan], ["ab", None], [b"\xff"], 7], ids=repr
)
def test_bad_or_empty_documents_get_sklearns_outcome(kind, given, backend):
    assert_same_calls(kind(), backend, ("fit_transform", lambda: given))
    assert_same_calls(kind(), backend, ("fit", DOCUMENTS.copy), ("transform", lambda: given))


@every_kind
@pytest.mark.parametrize("parameters", [{}, {"ngram_range": (2, 1)}, {"vocabulary": ["cat", b"x"]}])
def test_transform_without_a_fit_gets_sklearns_outcome(kind, parameters, backend):
    model = kind(**{k: v for k, v in parameters.items() if k in kind().get_params()})
    assert_same_calls(model, backend, ("transform", DOCUMENTS.copy))


@every_kind
def test_the_cpu_gets_a_generator_whole_after_a_failed_attempt(
    kind, backend, device, never_alone, monkeypatch
):
    monkeypatch.setattr(device, "download", mock.Mock(side_effect=DeviceMemoryError))
    with profile(mode="gpu", backend=backend) as result:
        found = kind().fit_transform(each for each in DOCUMENTS)
    assert records(result) == {f"{kind.__name__}.fit_transform cpu:out-of-memory": 1}
    assert_same(found, kind().fit_transform(DOCUMENTS), 0)


@every_kind
def test_a_generator_is_verified_and_read_only_where_sklearn_reads_it(kind, backend):
    given, name = (each for each in DOCUMENTS), "X" if kind is KINDS[2] else "raw_documents"
    with agreeing_on_the_gpu(backend):
        found = kind().fit(given).transform(**{name: (each for each in DOCUMENTS)})
    assert_same(found, kind().fit(DOCUMENTS).transform(DOCUMENTS), 0)
    assert list(given) == (DOCUMENTS if kind is HashingVectorizer else [])


@pytest.mark.parametrize("mode", ["gpu", "predict"])
def test_a_fit_that_reads_no_document_adds_nothing_to_a_share(mode, backend):
    with profile(mode=mode, backend=backend) as result:
        make_union(HashingVectorizer(), HashingVectorizer()).fit(DOCUMENTS)
        HashingVectorizer().fit(DOCUMENTS).partial_fit(DOCUMENTS).transform(DOCUMENTS)
    assert records(result) == {"HashingVectorizer.transform gpu": 1}
    assert "fit" not in {each.method for each in explain(HashingVectorizer(), DOCUMENTS)}


def test_a_generators_exception_reaches_the_caller(backend):
    with profile(mode="gpu", backend=backend) as result, pytest.raises(ZeroDivisionError):
        CountVectorizer().fit(str(100 // n) for n in (1, 0))
    assert records(result) == {}


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.float32])
def test_max_features_breaks_ties_among_many_terms_in_any_dtype(dtype, backend):
    numbers = np.random.default_rng(0).zipf(1.3, (4, 200)) % 900
    given = [" ".join(f"w{i}" for i in row) for row in numbers] + ["often " * 260]
    model = CountVectorizer(dtype=dtype, max_features=70)
    assert_same_calls(model, backend, ("fit_transform", given.copy))


def test_a_generators_own_time_is_not_the_gpus(backend):
    model = HashingVectorizer()
    with profile(mode="gpu", backend=backend):
        model.transform(DOCUMENTS)  # compiles
    with profile(mode="gpu", backend=backend) as result:
        began = time.perf_counter()
        model.transform(time.sleep(0.02) or each for each in DOCUMENTS)
        elapsed = time.perf_counter() - began
    assert 0 < result.to_dict()["calls"][0]["seconds"] <= elapsed - 0.08


def test_verification_catches_two_terms_that_have_changed_places():
    ours, theirs = (CountVectorizer().fit(DOCUMENTS) for _ in range(2))
    assert judged(ours, theirs, DOCUMENTS).outcome == "same"
    ours.vocabulary_ |= {"cat": theirs.vocabulary_["dog"], "dog": theirs.vocabulary_["cat"]}
    assert judged(ours, theirs, DOCUMENTS) == ("differs", "vocabulary_ differs in 2 terms")


def test_edits_to_the_vocabulary_and_the_weights_show(backend):
    pair = Pair(TfidfVectorizer(), backend, 0)
    before = pair.call("fit_transform", DOCUMENTS)
    for model in (pair.gpu, pair.cpu):
        model.vocabulary_["bird"] = model.vocabulary_.pop("dog")
        model.idf_[0] *= 2
    assert pair.call("transform", DOCUMENTS).nnz == before.nnz - 1


@pytest.mark.parametrize(
    "parameters",
    [
        *({name: str.split} for name in ("analyzer", "tokenizer")),
        *({name: str.strip} for name in ("preprocessor", "strip_accents")),
        {"token_pattern": r"\S+"},
        {"input": "filename"},
        {"vocabulary": iter(["cat"])},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
def test_what_only_python_can_run_is_host_only_with_a_hint(parameters):
    reasons = {each.reason for each in explain(TfidfVectorizer(**parameters)).calls}
    ((code, message, hint, detail, _),) = reasons
    assert (code, message.partition("=")[0], detail) == ("host-only", *parameters, "")
    assert hint.endswith("; --gpu-allow='*:host-only' leaves all such calls out of the share")


def test_a_patched_analyzer_and_the_inverse_stay_on_the_cpu(predicted):
    model = CountVectorizer()
    model.build_tokenizer = lambda: str.split
    model.inverse_transform(model.fit_transform(DOCUMENTS))
    assert records(predicted) == {
        "CountVectorizer.fit_transform cpu:subclass": 1,
        "CountVectorizer.inverse_transform cpu:host-only": 1,
    }


def test_lowering_twice_changes_nothing_as_documents_with_a_sigma_need():
    lowered = "".join(map(chr, range(sys.maxunicode + 1))).lower()
    assert lowered.lower() == lowered


@pytest.mark.gpu
@pytest.mark.parametrize("strip_accents", [None, "unicode"])
def test_every_character_of_unicode(strip_accents):
    given = [" ".join(f"a{chr(i)}b" for i in range(j, j + 256)) for j in range(0, 0x20000, 256)]
    model = CountVectorizer(strip_accents=strip_accents)
    Pair(model, "cupy", 0).call("fit_transform", given)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "model", [TfidfVectorizer(min_df=2, max_features=9000), HashingVectorizer()], ids=str
)
def test_more_documents_than_one_batch_holds(model):
    words = np.array([f"Word{i}_and_more" for i in range(20_000)], object)
    given = list(map(" ".join, words[np.random.default_rng(0).zipf(1.2, (7000, 100)) % 20_000]))
    pair = Pair(model, "cupy", 0)
    pair.call("fit_transform", given)
    pair.call("transform", given[:900])
