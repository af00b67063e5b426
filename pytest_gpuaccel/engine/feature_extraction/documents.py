"""Reading a vectoriser's documents, and uploading them in batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives import strings
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.method_call import MethodCall

# A batch has whole documents, and about this many characters, divided by the sizes of n-gram.
_MAX_CHARACTERS = 8 << 20
# The name of each vectoriser's first argument.
_ARGUMENTS = {
    "CountVectorizer": "raw_documents",
    "HashingVectorizer": "X",
    "TfidfVectorizer": "raw_documents",
}
# The one character whose lower case depends on its neighbours.
_SIGMA = "\N{GREEK CAPITAL LETTER SIGMA}"


def with_documents_listed(call: MethodCall) -> MethodCall:
    """Return the call with its documents in a list, if perhaps they can be read only once."""
    class_name = sklearn_class_of(call.estimator).__name__
    if not (name := _ARGUMENTS.get(class_name)):
        return call
    given: Any = call.args[0] if call.args else call.kwargs.get(name)
    if not _is_iterable(given) or isinstance(given, list | tuple) or hasattr(given, "shape"):
        return call
    is_read = class_name != "HashingVectorizer" or call.method.endswith("transform")
    listed = list(given) if is_read else []
    if call.args:
        return call._replace(args=(listed, *call.args[1:]))
    return call._replace(kwargs=call.kwargs | {name: listed})


def read(model: Any, given: Any) -> list[str]:
    """Return the documents, decoded. The GPU does the rest of their preprocessing."""
    if not _is_iterable(given):
        raise RefusedInput
    # A series gives its list far faster than it iterates.
    documents = given.to_list() if hasattr(given, "to_list") else list(given)
    if not set(map(type, documents)) <= {str, np.str_}:
        try:
            documents = list(map(model.decode, documents))
        except (ValueError, LookupError):
            raise RefusedInput from None
        if not all(isinstance(each, str) for each in documents):
            raise RefusedInput
    if model.lowercase and not all(map(str.isascii, documents)):
        documents = [each.lower() if _SIGMA in each else each for each in documents]
    return documents


def upload_batches(job: Job[Any], documents: list[str]) -> Iterator[DeviceArray]:
    """Yield the documents' bytes, with `strings.SEPARATOR` after each."""
    min_n, max_n = map(int, job.model.ngram_range)
    most = max(_MAX_CHARACTERS // max(max_n - min_n + 1, 1), 1)
    ends = (np.fromiter(map(len, documents), np.int64, len(documents)) + 1).cumsum()
    first = 0
    while first < len(documents):
        limit = (ends[first - 1] if first else 0) + most
        end = max(int(np.searchsorted(ends, limit, side="right")), first + 1)
        joined = strings.SEPARATOR.join([*strings.encoded(documents[first:end]), b""])
        yield job.device.upload(np.frombuffer(joined, np.uint8))
        first = end


def _is_iterable(given: object) -> bool:
    is_sequence = hasattr(type(given), "__getitem__") and hasattr(type(given), "__len__")
    return (isinstance(given, Iterable) or is_sequence) and not isinstance(given, str)
