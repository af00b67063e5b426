"""Reading a vectoriser's documents, and uploading them in batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.model_selection import DocumentRows
from pytest_gpuaccel.engine.primitives import strings
from pytest_gpuaccel.engine.primitives.strings import Strings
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
    if not (name := _ARGUMENTS.get(sklearn_class_of(call.estimator).__name__)):
        return call
    given = call.argument(0, name)
    if not _is_iterable(given) or isinstance(given, list | tuple) or hasattr(given, "shape"):
        return call
    listed = list(given)
    if call.args:
        return call._replace(args=(listed, *call.args[1:]))
    return call._replace(kwargs=call.kwargs | {name: listed})


def _read(model: Any, given: Any) -> list[str]:
    """Return the documents, decoded. The GPU does the rest of their preprocessing."""
    if not _is_iterable(given):
        raise RefusedInput
    documents = _listed(given)
    if not _are_strings(documents):
        try:
            documents = list(map(model.decode, documents))
        except (ValueError, LookupError):
            raise RefusedInput from None
        if not all(isinstance(each, str) for each in documents):
            raise RefusedInput
    if model.lowercase and not all(map(str.isascii, documents)):
        documents = [each.lower() if _SIGMA in each else each for each in documents]
    return documents


def upload_batches(job: Job[Any], given: UserInput) -> Iterator[DeviceArray]:
    """Yield the documents' bytes, with `strings.SEPARATOR` after each."""
    device, model = job.device, job.model
    if isinstance(given, DocumentRows):
        form = "documents", bool(model.lowercase)
        if whole := given.whole.loaded(device, form, partial(_upload_corpus, job)):
            yield from _gather_batches(job, *whole, given)
            return
        given = given.to_host()
    documents = _read(model, given)
    for batch in _batches(model, _lengths(documents)):
        yield device.upload(_joined(documents[batch]))


def _upload_corpus(job: Job[Any], given: Any) -> tuple[Strings, HostArray]:
    """Return all of a search's documents, and their lengths."""
    listed = _listed(given)
    if not _are_strings(listed):  # which each candidate may decode in its own way
        raise RefusedInput
    documents = _read(job.model, listed)
    lengths = _lengths(documents)
    parts = [_joined(documents[batch]) for batch in _batches(job.model, lengths)]
    return strings.split(job.device, job.device.upload_joined(parts), strings.SEPARATOR), lengths


def _gather_batches(
    job: Job[Any], corpus: Strings, lengths: HostArray, fold: DocumentRows
) -> Iterator[DeviceArray]:
    if (rows := fold.rows_on(job.device)) is not None:
        corpus, lengths = corpus.take(rows), lengths[fold.rows]
    for batch in _batches(job.model, lengths):
        chosen = Strings(corpus.data, corpus.starts[batch], corpus.ends[batch])
        yield strings.join(job.device, chosen, strings.SEPARATOR).data


def _batches(model: Any, lengths: HostArray) -> Iterator[slice]:
    min_n, max_n = map(int, model.ngram_range)
    most = max(_MAX_CHARACTERS // max(max_n - min_n + 1, 1), 1)
    ends, first = (lengths + 1).cumsum(), 0
    while first < len(lengths):
        limit = (ends[first - 1] if first else 0) + most
        end = max(int(np.searchsorted(ends, limit, side="right")), first + 1)
        yield slice(first, end)
        first = end


def _lengths(documents: list[str]) -> HostArray:
    return np.fromiter(map(len, documents), np.int64, len(documents))


def _joined(documents: list[str]) -> HostArray:
    return np.frombuffer(strings.SEPARATOR.join([*strings.encoded(documents), b""]), np.uint8)


def _listed(given: Any) -> list[Any]:
    """A series gives its list far faster than it iterates."""
    return given.to_list() if hasattr(given, "to_list") else list(given)


def _are_strings(documents: list[Any]) -> bool:
    return set(map(type, documents)) <= {str, np.str_}


def _is_iterable(given: object) -> bool:
    is_sequence = hasattr(type(given), "__getitem__") and hasattr(type(given), "__len__")
    return (isinstance(given, Iterable) or is_sequence) and not isinstance(given, str)
