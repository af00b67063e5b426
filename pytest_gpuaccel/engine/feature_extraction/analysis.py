"""Cutting documents into terms, as scikit-learn's three analysers do, and in their order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.feature_extraction import documents
from pytest_gpuaccel.engine.feature_extraction.characters import Batch, characters_of
from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.primitives import csr_structure, strings
from pytest_gpuaccel.engine.primitives.strings import Strings
from pytest_gpuaccel.engine.refusals import RefusedInput

_COUNT_NGRAMS = Kernel.for_module(__file__, "count_ngrams")
_CUT_NGRAMS = Kernel.for_module(__file__, "cut_ngrams")


class Terms(NamedTuple):
    """All the terms of a batch of documents, with their repeats."""

    strings: Strings
    # The document of each, counted from the batch's first.
    rows: DeviceArray
    n_rows: int


class _Sequences(NamedTuple):
    firsts: DeviceArray
    ends: DeviceArray
    min_n: int
    max_n: int


def analyze(job: Job[Any], given: UserInput) -> Iterator[Terms]:
    """Yield the terms of each batch of documents."""
    model = job.model
    if model.ngram_range[0] > model.ngram_range[1]:
        raise RefusedInput
    analyzer = {"word": _words, "char": _characters, "char_wb": _characters_in_words}
    preprocess = model.build_preprocessor()
    for data in documents.upload_batches(job, given):
        yield analyzer[model.analyzer](job, Batch.of_bytes(job.device, data).replace(preprocess))


def _words(job: Job[Any], batch: Batch) -> Terms:
    device, whole, words = job.device, batch.documents(), batch.tokens(r"\w", 2)
    stop_words = [each for each in job.model.get_stop_words() or () if isinstance(each, str)]
    if stop_words and words.size:
        found = strings.search(device, words, strings.pack(device, stop_words))
        words = words.take(device.xp.flatnonzero(found == len(stop_words)))
    if not words.size or job.model.ngram_range[1] == 1:
        return Terms(words, device.xp.searchsorted(whole.ends, words.starts), whole.size)
    sequences = _sequences(job, words, whole.starts, whole.ends)
    return Terms(*_ngrams(job, strings.join(device, words, b" "), sequences, 0), whole.size)


def _characters(job: Job[Any], batch: Batch) -> Terms:
    batch = batch.collapse_spaces()
    whole, units = batch.documents(), characters_of(job.device, batch.data)
    sequences = _sequences(job, units, whole.starts, whole.ends)
    return Terms(*_ngrams(job, units, sequences, 0), whole.size)


def _characters_in_words(job: Job[Any], batch: Batch) -> Terms:
    device, whole, words = job.device, batch.documents(), batch.tokens(r"\S", 1)
    rows = device.xp.searchsorted(whole.ends, words.starts)
    if not words.size:
        return Terms(words, rows, whole.size)
    padded = strings.join(device, words, b" ", both_sides=True)
    units = characters_of(device, padded.data)
    sequences = _sequences(job, units, padded.starts - 1, padded.ends + 1)
    ngrams, owners = _ngrams(job, units, sequences, 1)
    return Terms(ngrams, rows[owners], whole.size)


def _sequences(job: Job[Any], units: Strings, starts: DeviceArray, ends: DeviceArray) -> _Sequences:
    """Gather into a sequence the units that lie in each range of bytes."""
    bounds = (job.device.xp.searchsorted(units.starts, each) for each in (starts, ends))
    min_n, max_n = (min(int(n), units.size + 1) for n in job.model.ngram_range)
    return _Sequences(next(bounds), next(bounds), min_n, max_n)


def _ngrams(
    job: Job[Any], units: Strings, sequences: _Sequences, least: int
) -> tuple[Strings, DeviceArray]:
    """Return the n-grams, at least `least` for each sequence, and the sequence of each."""
    device, n_sequences = job.device, len(sequences.firsts)
    counts = device.xp.empty(n_sequences, np.int64)
    device.launch(_COUNT_NGRAMS, None, n_sequences, sequences, n_sequences, least, counts)
    offsets = csr_structure.offsets_of(device, counts)
    size = device.download(offsets[-1:]).item()
    owners = csr_structure.row_of_each_value(device, offsets, size)
    starts, ends = (device.xp.empty(size, np.int64) for _ in range(2))
    if size:
        device.launch(
            _CUT_NGRAMS, None, size, units, sequences, offsets, owners, size, starts, ends
        )
    return Strings(units.data, starts, ends), owners
