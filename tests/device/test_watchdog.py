"""On a GPU that drives a display, no launch runs for long."""

import emulator
import numpy as np
import pytest
from kernel_forms import declared_kernels
from parity import Pair
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

from pytest_gpuaccel.device import watchdog
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel


@pytest.mark.parametrize("seconds_per_block", [1e-9, 1e-6, 1e-4, 0.01])
def test_the_pieces_cover_the_grid_and_none_is_long(seconds_per_block):
    pieces = []

    def launch(begin, end):
        pieces.append(range(begin, end))
        return lambda: (end - begin) * seconds_per_block

    watchdog.launch_in_pieces(100_000, 80, launch)
    assert [block for piece in pieces for block in piece] == list(range(100_000))
    most = max(watchdog.PIECE_SECONDS / seconds_per_block, 80)
    assert max(map(len, pieces)) <= most
    assert len(pieces) <= 100_000 / most + 4


def test_every_kernel_takes_a_range_of_blocks():
    for name, kernel in declared_kernels().items():
        assert watchdog.with_block_range(kernel.code(None), name).count("piece_end") == 2


def test_only_the_blocks_in_the_range_work():
    class Ranged(Kernel):
        def code(self, dtype):
            return watchdog.with_block_range(super().code(dtype), self.name)

    parents, roots = np.zeros(1000, np.int32), np.full(1000, -1, np.int32)
    kernel = Ranged(declared_kernels()["find_roots"].source, variants=2)
    emulator.launch(kernel, None, 1000, parents, 1000, roots, 1, 3)
    np.testing.assert_array_equal(
        np.flatnonzero(roots == 0), range(BLOCK_THREADS, 3 * BLOCK_THREADS)
    )


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cupy"])
def test_results_are_the_same_a_few_blocks_at_a_time(backend, device, monkeypatch):
    monkeypatch.setattr(device, "has_watchdog", True)
    monkeypatch.setattr(device, "_n_resident_blocks", 3)
    monkeypatch.setattr(watchdog, "PIECE_SECONDS", 0)
    X = np.random.default_rng(0).normal(size=(3000, 9))
    for model in (
        KNeighborsClassifier(algorithm="brute"),
        HistGradientBoostingClassifier(max_iter=2, random_state=0),
        RandomForestClassifier(5, random_state=0),
    ):
        pair = Pair(model, backend, 1e-6)
        pair.call("fit", X, X[:, 0] * X[:, 1] > 0)
        pair.call("predict_proba", X)
