"""Seeded strings and documents, with the characters that are easy to get wrong."""

import numpy as np

# Some are equal up to case, a NUL, a normal form, or the pairing of surrogates.
WORDS = (
    *("a", "ab", "AB", "abc", "the", "And", "x_1", "42", "don't", "a" * 12, "a" * 13, "b" * 70),
    *("", "\0", "a\0", "a\0b", "\xe9t\xe9", "e\u0301te\u0301", "\xff\xff", "Stra\xdfe"),
    *("\u039f\u0394\u039f\u03a3", "\u03a3\u03a3.", "\u0130stanbul", "\u212a\u2122", "\ufb01n"),
    *("\u65e5\u672c\u8a9e", "\ud55c\uae00", "\u0663\xb2", "\U0001f600", "\U00010400\U0001d400"),
)
SURROGATES = ("\ud83d\ude00", "\ud83d", "x\udc80y")
_GAPS = (" ", " ", " ", "  ", ", ", "\n", "\t\r\n", "\u2003", "\xa0\u3000", "\x1f", "-", "")


def draw(rng, choices, size):
    return [choices[i] for i in rng.integers(len(choices), size=size)]


def documents(seed, n_documents=12, n_words=9, words=WORDS + SURROGATES):
    rng = np.random.default_rng(seed)
    return [
        "".join(map(str.__add__, draw(rng, _GAPS, size), draw(rng, words, size)))
        for size in rng.integers(n_words + 1, size=n_documents)
    ]


def rows_as_documents(X):
    """A word for each value, which names its column and its nearest whole number."""
    X = X.toarray() if hasattr(X, "toarray") else X
    rows = np.asarray(X, float).round().astype(int).tolist()
    return [" ".join(f"c{i}_{value % 50}" for i, value in enumerate(row)) for row in rows]
