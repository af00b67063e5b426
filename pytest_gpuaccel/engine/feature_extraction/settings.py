"""The parameters that all three vectorisers have, and the values of them that fall back."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.engine.parameters import ANYTHING, Parameters
from pytest_gpuaccel.engine.spec import FallbackRule
from pytest_gpuaccel.results.records import Reason

_DEFAULT_PATTERN = r"(?u)\b\w\w+\b"
_BEFOREHAND = "apply it to the documents beforehand"


class PythonOnlyRule(FallbackRule):
    """A rule for values that only Python can run, whose code is `host-only`."""

    def check(self, model: object) -> Reason | None:
        reason = super().check(model)
        return reason and reasons.python_only(reason)


def dtype_rule(codes: str, integers: str) -> FallbackRule:
    """Refuse a `dtype` without one of these character codes. `integers` names all but floats."""

    def refuses(dtype: Any) -> bool:
        try:
            return (
                dtype is None or np.dtype(dtype).char not in codes or not np.dtype(dtype).isnative
            )
        except (TypeError, ValueError):
            return True

    refused = f"other than {integers}, float32 or float64"
    return FallbackRule("dtype", refuses, refused, "leave it at its default")


def _is_odd_range(sizes: Any) -> bool:
    is_pair = isinstance(sizes, tuple | list) and len(sizes) == 2
    return not (is_pair and all(isinstance(n, Integral) and int(n) >= 1 for n in sizes))


def _reads_words(model: Any) -> bool:
    return bool(model.analyzer == "word")


PARAMETERS = Parameters(
    *("binary", "lowercase"),
    analyzer=("char", "char_wb", "word"),
    decode_error=("ignore", "replace", "strict"),
    input=("content",),
    preprocessor=(None,),
    strip_accents=("ascii", "unicode", None),
    **dict.fromkeys(
        ("dtype", "encoding", "ngram_range", "stop_words", "token_pattern", "tokenizer"),
        (ANYTHING,),
    ),
)
RULES = (
    PythonOnlyRule("analyzer", callable, "a callable", "use 'word', 'char' or 'char_wb'"),
    PythonOnlyRule("preprocessor", callable, "a callable", _BEFOREHAND),
    PythonOnlyRule("strip_accents", callable, "a callable", "use 'unicode' or 'ascii'"),
    PythonOnlyRule(
        "tokenizer",
        lambda given: given is not None,
        "a callable, for words",
        "use the default tokens, or analyzer='char_wb'",
        _reads_words,
    ),
    PythonOnlyRule(
        "token_pattern",
        lambda given: given != _DEFAULT_PATTERN,
        "other than the default, for words",
        "use the default pattern, or analyzer='char_wb'",
        _reads_words,
    ),
    PythonOnlyRule(
        "input",
        lambda given: given in ("file", "filename"),
        "`'file'` or `'filename'`",
        "read the files, and pass their contents",
    ),
    FallbackRule("ngram_range", _is_odd_range, "a size under 1", "give two sizes of 1 or more"),
)
# A patch on any of these changes the terms.
DELEGATES = dict.fromkeys(
    ("fit", "fit_transform", "transform"),
    (
        *("build_analyzer", "build_preprocessor", "build_tokenizer", "decode"),
        *("fit_transform", "get_stop_words"),
    ),
)
