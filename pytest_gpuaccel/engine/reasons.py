"""Reasons for falling back that do not depend on the backend."""

from __future__ import annotations

import traceback
from typing import Any

import numpy as np

from pytest_gpuaccel.engine.substitutes import ESTIMATOR_FOR_FUNCTION
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import AFTER_FATAL_ERROR, INTERNAL_ERROR, OWN_CODE, Reason

_TRACEBACK_LINES = 200

OUT_OF_MEMORY = Reason(
    "out-of-memory",
    "the GPU ran out of memory",
    "use float32 or smaller batches, or free the GPU of other work",
)
DEVICE_LOST = Reason(
    "device-error",
    "an earlier CUDA error left the GPU unusable in this process",
    "look at that first error; only a new process gets the GPU back",
    AFTER_FATAL_ERROR,
)
FORKED_PROCESS = Reason(
    "forked-process",
    "CUDA cannot be used in a fork of a process that has used the GPU",
    "fork before the first GPU call, start workers with 'spawn' or 'forkserver', "
    "or use joblib's default backend",
)

HOST_ONLY_HINT = "--gpu-allow='*:host-only' leaves all such calls out of the share"
ON_TEXT = Reason("host-only", "it works on Python strings or objects", HOST_ONLY_HINT)
ON_OBJECTS = Reason(
    "host-only",
    "it compares Python objects other than strings and numbers",
    f"convert them to strings or to a categorical dtype; {HOST_ONLY_HINT}",
)
_ON_CALLABLES = Reason("host-only", "it runs a Python function", HOST_ONLY_HINT)

# For a backend that lacks the estimator or the method.
_ALWAYS_ON_HOST = {
    "CountVectorizer": ON_TEXT,
    "DictVectorizer": ON_TEXT,
    "FeatureHasher": ON_TEXT,
    "FunctionTransformer": _ON_CALLABLES,
    "HashingVectorizer": ON_TEXT,
    "MultiLabelBinarizer": ON_TEXT,
    "TfidfVectorizer": ON_TEXT,
}
# Each encoder, and the fitted attribute that holds what it has seen.
_ENCODERS = {
    "LabelBinarizer": "classes_",
    "LabelEncoder": "classes_",
    "OneHotEncoder": "categories_",
    "OrdinalEncoder": "categories_",
    "TargetEncoder": "categories_",
}


def no_implementation(name: str, instead: str = "") -> Reason:
    """Word the reason for an estimator. `instead` is what the backend has for the same job."""
    advice = f"use {instead}, which runs on the GPU" if instead else "use a supported estimator"
    return Reason(
        "no-implementation",
        "there is no GPU implementation",
        f"{advice}, or accept it with --gpu-allow={name}",
    )


def function_on_cpu(name: str) -> Reason:
    """Word the reason for one of scikit-learn's functions."""
    advice = f"use {instead}, or " if (instead := ESTIMATOR_FOR_FUNCTION.get(name)) else ""
    return Reason(
        "no-implementation",
        "there is no GPU implementation",
        f"{advice}accept it with --gpu-allow={name}",
    )


def own_code(name: str) -> Reason:
    """Word the reason for a class that runs code of its own around other estimators."""
    return Reason(
        OWN_CODE,
        "its own code runs on the CPU, beside the calls that it makes",
        f"if it is a thin wrapper, accept it with --gpu-allow={name}:{OWN_CODE}",
    )


def device_error(detail: str) -> Reason:
    """Word the reason for a failure of CUDA, from the first line of its message."""
    first_line, *_ = detail.strip().splitlines() or ["no cause was given"]
    return Reason(
        "device-error",
        f"the GPU attempt failed: {first_line[:160]}",
        "check nvidia-smi; if the GPU is healthy, report this as a bug in pytest-gpuaccel",
    )


def internal_error(error: BaseException) -> Reason:
    """Word the reason for an exception in this package, with its traceback."""
    summary = traceback.format_exception_only(error)[0].strip().splitlines()[0]
    # An exception's message can hold a whole array.
    lines = "".join(traceback.format_exception(error)).splitlines()
    return Reason(
        INTERNAL_ERROR,
        f"pytest-gpuaccel failed: {summary[:160]}",
        "report this as a bug, with the traceback from --gpu-report=term-full or the JSON report",
        traceback="\n".join(line[:300] for line in lines[:_TRACEBACK_LINES]),
    )


def python_only(setting: Reason) -> Reason:
    """Recode the reason for a parameter's value that only Python can run, such as a function."""
    return Reason("host-only", setting.message, f"{setting.hint}; {HOST_ONLY_HINT}")


def host_only(call: MethodCall, sklearn_name: str) -> Reason | None:
    """Return the reason for a call that the backend lacks, if its work is on Python's objects."""
    if sklearn_name not in _ENCODERS:
        return _ALWAYS_ON_HOST.get(sklearn_name)
    return ON_TEXT if any(map(is_text_dtype, encoded_dtypes(call, sklearn_name))) else None


def encoded_dtypes(call: MethodCall, sklearn_name: str) -> list[Any]:
    """Return the dtypes of an encoder's input and, after a fit, of its categories."""
    seen = (
        []
        if call.method.startswith("fit")
        else getattr(call.estimator, _ENCODERS[sklearn_name], [])
    )
    involved = call.data, *(seen if isinstance(seen, list) else [seen])
    return [dtype for each in involved for dtype in dtypes_of(each)]


def holds_text(data: object) -> bool:
    """Tell whether it holds strings or other Python objects.

    NumPy also makes objects of pandas columns that all have the same categories.
    """
    dtypes = dtypes_of(data)
    if len(dtypes) > 1 and str(dtypes[0]) == "category" and all(d == dtypes[0] for d in dtypes):
        return True
    return any(map(is_text_dtype, dtypes))


def dtypes_of(data: object) -> list[Any]:
    """Return the dtypes of an array, of a frame's columns, or of the array that a list makes."""
    if hasattr(data, "dtype"):
        return [data.dtype]
    if hasattr(data, "dtypes"):
        return list(data.dtypes)
    try:
        return [np.asarray(data).dtype]
    except (ValueError, TypeError):  # ragged, for which scikit-learn has its words
        return []


def is_text_dtype(dtype: object) -> bool:
    """Tell whether a dtype of NumPy, pandas or polars holds strings or objects."""
    if hasattr(dtype, "is_numeric"):  # polars
        return str(dtype).startswith(("String", "Categorical", "Enum", "Object", "Binary"))
    categories = getattr(dtype, "categories", None)  # pandas
    return getattr(dtype if categories is None else categories.dtype, "kind", "f") in "OSTU"
