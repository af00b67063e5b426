import numpy as np
import pytest
from hard_data import KINDS, hard_data
from memory_limit import memory_limit
from parity import Pair, outcome, records
from scipy import sparse
from sklearn.decomposition import IncrementalPCA
from traits import TOLERANCE
from verified import judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.decomposition import incremental_pca, incremental_runs, incremental_svd


def noise(n_rows, n_columns, dtype="float64"):
    """With a flat spectrum, the components depend on what each batch drops."""
    return (np.random.default_rng(0).normal(size=(n_rows, n_columns)) + 3).astype(dtype)


def unscaled(n_rows, n_columns):
    return noise(n_rows, n_columns) * np.logspace(-1, 7, n_columns)


@pytest.fixture
def single_steps(monkeypatch):
    """Gives the number of rows in each batch that neither a window nor a run took."""
    steps, absorb = [], incremental_pca.absorb

    def counted(device, earlier, batch, n_components):
        steps.append(len(batch))
        return absorb(device, earlier, batch, n_components)

    monkeypatch.setattr(incremental_pca, "absorb", counted)
    return steps


@pytest.mark.parametrize(
    ("shape", "n_components", "batch_size"),
    [
        ((103, 6), None, None),
        ((20, 6), 2, None),
        ((62, 6), 3, 20),  # the last batch takes in two more rows
        ((63, 6), 3, 20),  # the last has as many rows as there are components
        ((45, 12), None, 10),
        ((50, 70), 4, 11),
        ((250, 70), 4, 100),
    ],
)
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_batches_of_any_shape_give_sklearns_fit(shape, n_components, batch_size, dtype, backend):
    X, model = noise(*shape, dtype), IncrementalPCA(n_components, batch_size=batch_size)
    pair = Pair(model.set_params(whiten=True), backend, TOLERANCE[dtype])
    pair.call("fit_transform", X)
    pair.call("partial_fit", X[:1] * 2)
    pair.call("transform", sparse.csr_array(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_most_of_many_batches_are_solved_together(form, backend, single_steps):
    Pair(IncrementalPCA(3), backend, 1e-9).call("fit", form(noise(6010, 8)))
    assert single_steps == [40] * incremental_pca.MIN_WINDOW_BATCHES + [10]


@pytest.mark.parametrize(("rows", "n_components"), [(noise, 2), (noise, None), (unscaled, 3)])
def test_a_fit_streams(rows, n_components, backend, device):
    X = rows(20_000 if backend == "standin" else 2_000_000, 4)
    pair = Pair(IncrementalPCA(n_components, batch_size=len(X) // 200), backend, 1e-7)
    with memory_limit(device, X.nbytes // 3):
        pair.call("fit_transform", X)
        pair.call("partial_fit", X)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_data_in_many_batches(kind, backend):
    Pair(IncrementalPCA(3), backend, 1e-8).call("fit", hard_data(kind, 1500, 6).X)


@pytest.mark.parametrize(
    ("n_columns", "n_components", "batch_size"), [(4, 3, 20), (7, 6, 6), (15, 9, 9), (25, 14, 14)]
)
def test_unscaled_columns_take_no_single_steps(
    n_columns, n_components, batch_size, backend, single_steps
):
    X = unscaled(30 * batch_size, n_columns)
    pair = Pair(IncrementalPCA(n_components, batch_size=batch_size), backend, 1e-7)
    pair.call("fit", X)
    np.testing.assert_allclose(pair.gpu.singular_values_, pair.cpu.singular_values_, rtol=1e-7)
    assert len(single_steps) == incremental_pca.MIN_WINDOW_BATCHES + 1


@pytest.mark.filterwarnings("ignore:invalid value")  # scikit-learn's, for constant rows
@pytest.mark.parametrize("n_categories", [1, 3])
def test_more_components_than_the_rank_take_no_single_steps(n_categories, backend, single_steps):
    X = np.eye(5)[np.random.default_rng(0).integers(n_categories, size=700)]
    X[:, 0] += np.arange(700) > 400  # so that even the constant rows have one direction, and late
    with profile(mode="gpu", backend=backend) as result:
        ours = IncrementalPCA(4).fit(X)
    assert (result.pct, len(single_steps)) == (100, incremental_pca.MIN_WINDOW_BATCHES + 1)
    assert judged(ours, IncrementalPCA(4).fit(X), X).agrees


def test_large_batches_take_single_steps(backend, single_steps, monkeypatch):
    monkeypatch.setattr(incremental_runs, "MAX_BATCH_VALUES", 79)
    Pair(IncrementalPCA(3), backend, 1e-7).call("fit", unscaled(400, 4))
    assert single_steps == [20] * 20


def test_many_wide_batches_that_each_need_an_svd_fall_back(backend, monkeypatch):
    monkeypatch.setattr(incremental_runs, "MAX_COLUMNS", 3)
    with profile(mode="gpu", backend=backend) as result:
        IncrementalPCA(3).fit(unscaled(400, 4))
        IncrementalPCA(3, batch_size=100).fit(unscaled(400, 4))
    outcomes = "gpu", "cpu:unsupported-input"
    assert records(result) == {f"IncrementalPCA.fit {each}": 1 for each in outcomes}


@pytest.mark.parametrize("name", ["mean_", "var_"])
def test_verification_catches_a_fault_in_a_small_column(name):
    X = unscaled(60, 4)
    ours, theirs = (IncrementalPCA(2).fit(X) for _ in range(2))
    getattr(ours, name)[0] = 0
    found = judged(ours, theirs, X)
    assert (found.outcome, name in found.cause) == ("differs", True)


def test_a_direction_that_takes_over_late_is_not_missed(backend, single_steps):
    """The old components stay invariant, so only the check of the dropped part can tell."""
    X = np.tile(np.r_[np.diag([3.0, 2, 1]), -np.diag([3.0, 2, 1])], (60, 1))
    X[180:186, 2] *= 100
    pair = Pair(IncrementalPCA(2, batch_size=6), backend, 1e-9)
    pair.call("fit", X)
    assert pair.gpu.components_[0, 2] == pytest.approx(1)
    assert len(single_steps) < 15


@pytest.mark.parametrize(("n_columns", "n_components"), [(5, 4), (5, 5), (66, 60)])
@pytest.mark.parametrize("is_large", [False, True])
def test_tiny_singular_values_keep_their_digits(
    n_columns, n_components, is_large, backend, monkeypatch
):
    if is_large:
        monkeypatch.setattr(incremental_svd.blocks, "BLOCK_BYTES", 2000)
    X = noise(210, n_columns) * np.logspace(0, -9, n_columns)
    pair = Pair(IncrementalPCA(n_components, batch_size=70), backend, 1e-6)
    pair.call("fit", X)
    np.testing.assert_allclose(pair.gpu.singular_values_, pair.cpu.singular_values_, rtol=1e-6)


@pytest.mark.parametrize(
    "calls",
    [
        lambda: IncrementalPCA(7).fit(noise(30, 6)),
        lambda: IncrementalPCA(4, batch_size=3).fit(noise(30, 6)),
        lambda: IncrementalPCA(4).partial_fit(noise(3, 6)),
        lambda: IncrementalPCA().partial_fit(sparse.csr_array(noise(30, 6))),
        lambda: (
            IncrementalPCA(2).fit(noise(9, 6)).set_params(n_components=3).partial_fit(noise(9, 6))
        ),
    ],
)
def test_an_impossible_batch_gets_sklearns_exception(calls, backend):
    expected, _ = outcome(calls)
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(calls)
    assert isinstance(expected, ValueError | TypeError)
    assert repr(actual) == repr(expected)


def test_calls_whose_results_come_of_overwriting_the_input_fall_back(backend):
    with profile(mode="gpu", backend=backend) as result:
        IncrementalPCA(2, copy=False).fit_transform(noise(30, 4))
        IncrementalPCA(2).partial_fit(noise(30, 4), check_input=False)
    assert records(result) == {
        f"IncrementalPCA.{method} cpu:unsupported-parameter": 1
        for method in ("fit_transform", "partial_fit")
    }


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "n_components"), [((30_000, 20), 5), ((20_000, 70), 33)])
def test_a_large_fit_takes_few_single_steps(shape, n_components, single_steps):
    Pair(IncrementalPCA(n_components), "cupy", 1e-8).call("fit_transform", noise(*shape))
    assert len(single_steps) < 20


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "n_components"), [((100_000, 4), 3), ((25_000, 128), 80)])
def test_a_large_unscaled_fit_takes_few_single_steps(shape, n_components, single_steps):
    Pair(IncrementalPCA(n_components), "cupy", 1e-7).call("fit", unscaled(*shape))
    assert len(single_steps) == incremental_pca.MIN_WINDOW_BATCHES + 1
