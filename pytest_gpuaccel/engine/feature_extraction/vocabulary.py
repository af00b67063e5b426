"""Counting terms by a vocabulary, and learning one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import repeat
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.feature_extraction import counts
from pytest_gpuaccel.engine.feature_extraction.analysis import Terms
from pytest_gpuaccel.engine.feature_extraction.counts import Counts
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives import strings
from pytest_gpuaccel.engine.primitives.coded_columns import count_codes
from pytest_gpuaccel.engine.primitives.strings import Strings
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput

# A vocabulary with more entries than this for each term in a batch is not worth uploading.
_MAX_ENTRIES_PER_TERM = 64


def count_known(job: Job[Any], batches: Iterable[Terms]) -> Counts:
    """Count the terms that are in the model's `vocabulary_`, and ignore the rest."""
    device, vocabulary = job.device, job.model.vocabulary_
    uploaded: tuple[Strings, DeviceArray] | None = None
    counted = []
    for terms, rows, n_rows in batches:
        if not terms.size:
            counted.append(counts.count(device, rows, n_rows, rows))
            continue
        if uploaded is None and len(vocabulary) > _MAX_ENTRIES_PER_TERM * terms.size:
            columns = _look_up_distinct(job, terms)
        else:
            known, table = uploaded = uploaded or _upload(job)
            columns = table[strings.search(device, terms, known)]
        kept = device.xp.flatnonzero(columns >= 0)
        counted.append(counts.count(device, rows[kept], n_rows, columns[kept]))
    return counts.stack(job, counted)


def learn(job: Job[Any], batches: Iterable[Terms]) -> tuple[dict[str, Any], Counts]:
    """Return the vocabulary within the model's limits, and the counts by it.

    As in scikit-learn, both the dictionary and each row list terms in the order of their first use.
    """
    device, model = job.device, job.model
    seen: list[Strings] = []
    X = counts.stack(job, _count_all(job, batches, seen))
    if not seen:
        raise RefusedInput
    (terms,) = seen
    kept = _within_document_limits(job, X, terms.size)
    ordered = kept[device.download(strings.argsort(device, terms.take(job.put(kept, np.int64))))]
    if model.max_features is not None and len(ordered) > model.max_features:
        ordered = _most_frequent(job, X, ordered, terms.size)
    columns = np.full(terms.size, -1)
    columns[ordered] = np.arange(len(ordered))
    kept = np.flatnonzero(columns >= 0)
    names = strings.unpack(device, terms.take(job.put(kept, np.int64)))
    # With `max_features`, scikit-learn's numbers are NumPy's.
    numbers = columns[kept].tolist() if model.max_features is None else columns[kept]
    return dict(zip(names, numbers, strict=True)), counts.renumber(device, X, columns)


def _count_all(job: Job[Any], batches: Iterable[Terms], seen: list[Strings]) -> Iterator[Counts]:
    """Yield each batch's counts, and keep the distinct terms so far as the one item of `seen`."""
    device = job.device
    for terms, rows, n_rows in batches:
        columns = rows
        if terms.size:
            both = strings.concatenate(device, seen[0], terms) if seen else terms
            codes, distinct = strings.factorize(device, both)
            columns = codes[both.size - terms.size :]
            seen[:] = [strings.join(device, both.take(distinct), strings.SEPARATOR)]
        yield counts.count(device, rows, n_rows, columns)


def _within_document_limits(job: Job[Any], X: Counts, n_terms: int) -> HostArray:
    limits = job.model.min_df, job.model.max_df
    low, high = (each if isinstance(each, Integral) else each * X.n_rows for each in limits)
    frequencies = count_codes(job.device, X.indices, n_terms)
    kept = np.flatnonzero((frequencies >= low) & (frequencies <= high))
    if not len(kept):
        raise RefusedInput
    return kept


def _most_frequent(job: Job[Any], X: Counts, ordered: HostArray, n_terms: int) -> HostArray:
    """Break ties by scikit-learn's own sort, which is not stable, and depends on the dtype."""
    dtype = job.model.dtype
    totals = count_codes(job.device, X.indices, n_terms, X.astype(dtype).values)[ordered]
    totals = totals.astype(sparse.csr_matrix((1, 1), dtype=dtype).sum(axis=0).dtype)
    return ordered[np.sort((-totals).argsort()[: job.model.max_features])]


def _upload(job: Job[Any]) -> tuple[Strings, DeviceArray]:
    """Return the terms, and a table of their columns that ends with -1 for an unknown one."""
    vocabulary = job.model.vocabulary_
    size = len(vocabulary)
    if not set(map(type, vocabulary)) <= {str, np.str_}:
        # No term is empty, so that entry keeps the rest from being none.
        vocabulary = {"": 0} | {k: v for k, v in vocabulary.items() if isinstance(k, str)}
    columns = np.append(_checked(vocabulary.values(), size), [-1])
    return strings.pack(job.device, vocabulary), job.put(columns, np.int64)


def _look_up_distinct(job: Job[Any], terms: Strings) -> DeviceArray:
    device, vocabulary = job.device, job.model.vocabulary_
    codes, distinct = strings.factorize(device, terms)
    names = strings.unpack(device, terms.take(distinct))
    _checked([vocabulary[name] for name in names if name in vocabulary], len(vocabulary))
    return job.put(list(map(vocabulary.get, names, repeat(-1))), np.int64)[codes]


def _checked(columns: Collection[int], size: int) -> HostArray:
    found = np.fromiter(columns, np.int64, len(columns))
    if ((found < 0) | (found >= size)).any():
        raise RefusedInput(EDITED_MODEL)
    return found
