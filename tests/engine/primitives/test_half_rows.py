"""Float16 only ever rules pairs out: with it and without, the results are the same to the bit."""

import numpy as np
import pytest
from hard_data import hard_data

from pytest_gpuaccel.engine.cluster import lloyd_step
from pytest_gpuaccel.engine.neighbors import half_filter, search
from pytest_gpuaccel.engine.neighbors.metrics import Metric
from pytest_gpuaccel.engine.primitives.half_rows import HalfScaling


def clusters(rng, shape, spread):
    return rng.normal(size=(5, shape[1]))[rng.integers(5, size=shape[0])] + rng.normal(
        0, spread, shape
    )


def one_outlier(rng, shape):
    X = rng.normal(size=shape)
    X[shape[0] // 3] = 1e9
    return X


def far_last_rows(rng, shape):
    """They become the queries or the centres, which the scale knows nothing of."""
    X = rng.normal(size=shape)
    X[-3:] *= [[1e3], [1e9], [1e17]]
    return X


DATA = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "far from zero": lambda rng, shape: rng.normal(1e5, 1, shape),
    "tiny": lambda rng, shape: rng.normal(0, 1e-12, shape),
    "ties": lambda rng, shape: rng.integers(2, size=shape) * 0.3,
    "tight clusters": lambda rng, shape: clusters(rng, shape, 1e-2),
    "tighter than float16": lambda rng, shape: clusters(rng, shape, 1e-5),
    "one outlier": one_outlier,
    "far last rows": far_last_rows,
    "scales": lambda rng, shape: hard_data("scales", *shape).X,
    "empty rows": lambda rng, shape: hard_data("empty rows", *shape).X,
}
# A backend, and the numbers of points, of queries or centres, and of columns.
SIZES = [
    ("standin", 140, 33, 9),
    *(
        pytest.param("cupy", *size, marks=pytest.mark.gpu)
        for size in [(9001, 301, 8), (5003, 1025, 65), (2000, 70, 1500)]
    ),
]
every_size = pytest.mark.parametrize(("backend", "n_points", "n_others", "width"), SIZES)


def rows_of(kind, n_points, n_others, width):
    dtype = ("float32", "float64")[(list(DATA).index(kind) + width) % 2]
    X = DATA[kind](np.random.default_rng(0), (n_points + n_others, width)).astype(dtype)
    return X[:n_points], X[n_points:]


@every_size
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", DATA)
def test_neighbors(kind, metric, device, n_points, n_others, width, monkeypatch):
    given = [*map(device.upload, rows_of(kind, n_points, n_others, width))]
    expected = search.Search(device, Metric(metric), *given).kneighbors(3)
    monkeypatch.setattr(search, "MIN_HALF_PAIRS", 0)
    monkeypatch.setattr(half_filter, "_PAIRS_PER_CANDIDATE", 1)  # so that it never gives up
    searcher = search.Search(device, Metric(metric), *given)
    for ours, theirs in zip(searcher.kneighbors(3), expected, strict=True):
        np.testing.assert_array_equal(device.download(ours), device.download(theirs))
    assert searcher._half_points is not None


@pytest.mark.parametrize(
    ("kind", "gives_up"), [("far from zero", False), ("tighter than float16", True)]
)
def test_the_other_filter_takes_over_only_where_float16_is_too_coarse(
    kind, gives_up, device, monkeypatch
):
    masks, mask = [], half_filter.HalfFilter.mask
    monkeypatch.setattr(search, "MIN_HALF_PAIRS", 0)
    monkeypatch.setattr(
        half_filter.HalfFilter, "mask", lambda *given: masks.append(mask(*given)) or masks[-1]
    )
    given = map(device.upload, rows_of(kind, 500, 33, 9))
    search.Search(device, Metric("euclidean"), *given).kneighbors(1)
    assert (masks[-1] is None) == gives_up


@every_size
@pytest.mark.parametrize("kind", DATA)
def test_labels(kind, device, n_points, n_others, width, monkeypatch):
    X, points = rows_of(kind, n_points, n_others, width)
    origin = X.mean(axis=0)
    X, centers = device.upload(X - origin), lloyd_step.Centers.upload(device, points - origin)
    monkeypatch.setattr(lloyd_step, "MIN_HALF_SCORES", 0)
    rounded, labels = lloyd_step.rounded_rows(device, X, n_others), device.xp.full(len(X), -1, "i4")
    changed = device.xp.zeros(1)
    left = device.download(
        lloyd_step._label_where_certain(device, rounded, centers, labels, changed)
    )
    labels, expected = map(
        device.download, (labels, lloyd_step.nearest_centers(device, X, centers))
    )
    is_certain = labels >= 0
    np.testing.assert_array_equal(labels[is_certain], expected[is_certain])
    np.testing.assert_array_equal(np.sort(left[1 : 1 + left[0]]), np.flatnonzero(~is_certain))
    if kind in ("normal", "far from zero", "tiny") and width < 100:
        assert is_certain.mean() > 0.9


def test_no_copy_is_made_that_would_take_much_of_the_memory(device, monkeypatch):
    X = device.upload(np.random.default_rng(0).normal(size=(1000, 32)))
    for total_bytes, is_made in ((2_000_000, True), (500_000, False)):
        monkeypatch.setattr(type(device), "total_bytes", total_bytes)
        assert (HalfScaling.fit(device, X) is not None) == is_made
