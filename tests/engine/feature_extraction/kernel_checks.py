import numpy as np
from kernel_forms import PRECISIONS, checks
from parity import Pair
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from texts import WORDS, documents


@checks("find_characters", "replace_characters", "collapse_spaces", "count_ngrams", "cut_ngrams")
def character_ngrams(backend, device):
    model = CountVectorizer(analyzer="char", ngram_range=(2, 3), strip_accents="unicode")
    Pair(model, backend, 0).call("fit_transform", documents(0, 261, 2))


@checks("mark_tokens", "hash_terms")
def hashed_words(backend, device):
    Pair(HashingVectorizer(norm=None), backend, 0).call("transform", documents(1, 99, words=WORDS))


@checks("weigh_terms", dtypes=PRECISIONS)
def term_weights(backend, device, dtype):
    for norm in ("l1", "l2"):
        pair = Pair(TfidfVectorizer(norm=norm, dtype=getattr(np, dtype)), backend, 0)
        pair.call("fit_transform", documents(2, 261, 4))
