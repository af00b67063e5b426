import numpy as np
import pytest
from arrow_strings import FORMATS, ArrowStrings
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import assert_same
from scipy import sparse
from texts import SURROGATES, WORDS, draw

from pytest_gpuaccel.engine.primitives import (
    arrow,
    columns,
    csr_structure,
    mersenne_twister,
    strings,
)
from pytest_gpuaccel.engine.primitives.argmax import argmax_of_few_rows, argmax_scores
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.refusals import RefusedInput

TOLERANCE = {"float32": 2e-4, "float64": 1e-9}


@checks("find_nonfinite", dtypes=PRECISIONS)
def nonfinite_values(backend, device, dtype):
    for place in (0, 300, 700):
        values = np.ones(701, dtype)
        assert columns.all_finite(device, device.upload(values))
        for values[place] in (np.nan, np.inf, -np.inf):
            assert not columns.all_finite(device, device.upload(values))
            allowed = columns.all_finite(device, device.upload(values), allow_nan=True)
            assert allowed == np.isnan(values[place])


@checks("column_moments", "sparse_moments", "reduce_partials", dtypes=PRECISIONS)
def moments(backend, device, dtype):
    X, rng = hard_data("empty rows", 2101, 7, dtype=dtype).X, np.random.default_rng(0)
    X[:, 1], X[1::5, 0] = -1 - X[:, 1], np.nan
    weights, shift = rng.uniform(0.1, 2, len(X)), rng.normal(size=7)
    sums = [weights @ np.where(np.isnan(X), 0, (X - shift) ** power) for power in range(3)]
    expected = np.array([*sums, np.nanmin(X, axis=0), np.nanmax(X, axis=0)])
    for given in (device.upload(X), CsrMatrix.upload(device, sparse.csr_array(X))):
        found = columns.moments(device, given, device.upload(weights), shift)
        np.testing.assert_allclose(found, expected, rtol=1e-11)


@checks("center_rows", dtypes=PRECISIONS, variants=range(2))
def centered_rows(backend, device, dtype, variant):
    X, y, _, _ = hard_data("imbalance", 301, 11, dtype=dtype)
    X, weights = X + X.dtype.type(1e4), np.arange(len(X)) % 4 / 2
    data = CenteredData(device, *map(device.upload, (X, y[:, None].astype(dtype), weights)))
    ((_, block),) = data.blocks(0, ("float64", "float32")[variant])
    both = np.column_stack([X, y.astype(dtype)]).astype(float)
    expected = (both - np.average(both, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    assert block.dtype == ("float64", "float32")[variant]
    np.testing.assert_allclose(device.download(block), expected, rtol=3e-7 * variant, atol=1e-10)


@checks("check_csr_indices")
def sparse_structure(backend, device):
    matrix = sparse.csr_array(np.ones((19, 45)))
    starts = csr_structure.upload_indptr(device, matrix)
    assert csr_structure.has_sorted_indices(device, device.upload(matrix.indices), starts, 45)
    for place in (1, matrix.nnz - 1):
        indices = matrix.indices.copy()
        indices[place] -= 1
        assert not csr_structure.has_sorted_indices(device, device.upload(indices), starts, 45)
        for indices[place] in (-1, 45):
            with pytest.raises(RefusedInput):
                csr_structure.has_sorted_indices(device, device.upload(indices), starts, 45)


@checks("sparse_product", "densify_rows", dtypes=PRECISIONS)
def sparse_products(backend, device, dtype):
    X, rng = hard_data("empty rows", 21, 2101, dtype=dtype).X, np.random.default_rng(0)
    rows, weights = CsrMatrix.upload(device, sparse.csr_array(X)), rng.random(X.shape[1])
    np.testing.assert_array_equal(device.download(rows.dense()), X)
    for outputs in (1, 3, 33):
        right, labels = rng.normal(size=(len(weights), outputs)), np.arange(len(weights)) % outputs
        assert_same(device.download(rows @ device.upload(right)), X @ right, 1e-12)
        found = rows.sums_by_label(*map(device.upload, (labels.astype("i4"), weights)), outputs)
        assert_same(device.download(found), X * weights @ np.eye(outputs)[labels], 1e-12)


@checks("argmax_scores", "argmax_products", dtypes=PRECISIONS)
def best_options(backend, device, dtype):
    """Whole numbers are exact in any order of addition, with ties that the first must win."""
    X, rng = hard_data("ties", 301, 4, dtype=dtype).X, np.random.default_rng(0)
    slopes, bias = (rng.integers(-2, 3, shape).astype(dtype) for shape in ((37, 4), 37))
    for argmax, repeats in ((argmax_scores, 1), (argmax_of_few_rows, 9)):
        rows, coef = np.tile(X[: 301 // repeats], repeats), np.tile(slopes, repeats)
        found = device.download(argmax(device, *map(device.upload, (rows, coef, bias))))
        np.testing.assert_array_equal(found, (rows @ coef.T + bias).argmax(axis=1))


@checks("generate_mt19937")
def random_draws(backend, device):
    found = mersenne_twister.uniform(device, np.random.RandomState(0), 701)
    np.testing.assert_array_equal(device.download(found), np.random.RandomState(0).rand(701))


@checks("insert_strings", "merge_strings", "copy_strings")
def matching_and_sorting_strings(backend, device):
    rng = np.random.default_rng(0)
    texts = [*map(str.__add__, *(draw(rng, WORDS + SURROGATES, 301) for _ in range(2)))]
    packed = strings.pack(device, texts)
    assert device.download(strings.first_equal(device, packed)).tolist() == [
        *map(texts.index, texts)
    ]
    order = strings.argsort(device, packed)
    assert device.download(order).tolist() == sorted(range(301), key=texts.__getitem__)
    assert strings.unpack(device, packed.take(order)) == sorted(texts)


@checks("locate_arrow_strings")
def arrow_layouts(backend, device):
    values = draw(np.random.default_rng(0), (*WORDS, None, None), 301)
    slices = (3, 200), (7, 7), (201, 202), (0, 301)
    expected = [each for first, end in slices for each in values[first:end]]
    for layout in FORMATS:
        column = ArrowStrings(values, layout, slices)
        data, starts, ends = map(device.download, arrow.upload(device, column))
        found = [
            data[start:end].tobytes().decode() if end >= start else None
            for start, end in zip(starts, ends, strict=True)
        ]
        assert (found, column.n_unreleased) == (expected, 0)
