"""The elastic net's regularisation paths, for every fold and `l1_ratio`.

With a Gram matrix for each fold, kernels/descend_paths.cu follows all the paths side by side, by
the steps of scikit-learn's coordinate descent. Wider data goes to FISTA, a run of alphas at a
time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.linear_model.fista import FistaSolver
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import CenteredData

if TYPE_CHECKING:
    from sklearn.linear_model import ElasticNetCV, LassoCV

_DESCEND_PATHS = Kernel.for_module(__file__, "descend_paths")

# The widest data whose folds are reduced to Gram matrices, each of which then takes 512 MB.
PATH_GRAM_LIMIT = 8192
# The Gram matrices and the paths that are solved together take at most this share of the memory.
_MEMORY_SHARE = 16
# The alphas that FISTA solves side by side. More would start too far from their solutions.
_FISTA_RUN = 10
# Entries of a Gram matrix that a block reads in about a tenth of a second.
_WORK_PER_LAUNCH = 1 << 28


class _PathSettings(NamedTuple):
    n_features: int
    n_alphas: int
    paths_per_fold: int
    max_iter: int
    tol: float
    positive: int
    screening: int
    max_work: int


class _PathWork(NamedTuple):
    vectors: DeviceArray
    active: DeviceArray
    progress: DeviceArray


class Paths(NamedTuple):
    """One fold's solutions, by `l1_ratio` and alpha."""

    coefs: DeviceArray
    gaps: HostArray
    # The gap under which a solution has converged.
    max_gap: float
    # Of the fold's features and its target.
    means: list[HostArray]


def solve(
    device: Device,
    model: ElasticNetCV | LassoCV,
    data_of: Callable[[int], CenteredData],
    shape: tuple[int, ...],
    penalties: HostArray,
    seeds: HostArray,
    screening: int,
) -> Iterator[Paths]:
    """Yield the paths of each fold, whose data `data_of` gives.

    `seeds` has an axis for the folds, the ratios and the alphas. `penalties` has one more, for the
    strengths of L1 and L2 relative to the summed squares.
    """
    (n_rows, n_features), (n_folds, n_ratios, n_alphas) = shape, seeds.shape
    uses_gram = n_features <= PATH_GRAM_LIMIT
    n_scratch = n_features**2 if uses_gram else 8 * _FISTA_RUN * n_ratios * (n_rows + n_features)
    fold_bytes = 8 * (n_scratch + n_ratios * n_alphas * n_features)
    step = max(device.total_bytes // _MEMORY_SHARE // fold_bytes, 1)
    for first in range(0, n_folds, step):
        batch = slice(first, first + step)
        folds = map(data_of, range(n_folds)[batch])
        if uses_gram:
            yield from _by_descent(
                device, model, folds, n_features, penalties[batch], seeds[batch], screening
            )
        else:
            yield from _by_fista(device, model, list(folds), penalties[batch])


def _by_descent(
    device: Device,
    model: ElasticNetCV | LassoCV,
    folds: Iterator[CenteredData],
    n_features: int,
    penalties: HostArray,
    seeds: HostArray,
    screening: int,
) -> Iterator[Paths]:
    xp, (n_folds, n_ratios, n_alphas) = device.xp, seeds.shape
    grams, squares, means = xp.empty((n_folds, n_features + 1, n_features)), np.empty(n_folds), []
    for fold, data in enumerate(folds):
        grams[fold, :-1], products = data.gram()
        grams[fold, -1] = products[:, 0]
        squares[fold] = columns.moments(device, data.parts[1], data.weights, data.means[1]).squares[
            0
        ]
        means.append(data.means)
    n_paths = n_folds * n_ratios
    settings = _PathSettings(
        n_features=n_features,
        n_alphas=n_alphas,
        paths_per_fold=n_ratios,
        max_iter=int(model.max_iter),
        tol=float(model.tol),
        positive=int(model.positive),
        screening=screening,
        max_work=_WORK_PER_LAUNCH,
    )
    work = _PathWork(
        vectors=xp.zeros((n_paths, 2, n_features)),
        active=xp.zeros((n_paths, n_features), np.int32),
        progress=xp.zeros((n_paths, 4), np.int64),
    )
    given_seeds = device.upload(seeds) if model.selection == "random" else None
    inputs = grams, device.upload(squares), device.upload(penalties), given_seeds, settings
    coefs, gaps = xp.empty((*seeds.shape, n_features)), xp.empty(seeds.shape)
    n_solved = 0
    while n_solved < n_alphas:
        device.launch(_DESCEND_PATHS, None, n_paths * BLOCK_THREADS, *inputs, work, coefs, gaps)
        n_solved = device.download(work.progress)[:, 0].min()
    del inputs, grams
    for fold, fold_gaps in enumerate(device.download(gaps)):
        yield Paths(coefs[fold], fold_gaps, model.tol * squares[fold], means[fold])


def _by_fista(
    device: Device, model: ElasticNetCV | LassoCV, folds: list[CenteredData], penalties: HostArray
) -> Iterator[Paths]:
    """Solve a run of alphas at a time, each from the last solution of the run before."""
    xp, (n_folds, n_ratios, n_alphas, _) = device.xp, penalties.shape
    solver, n_features = FistaSolver(folds, positive=bool(model.positive)), folds[0].features
    coefs = xp.zeros((n_folds, n_ratios, n_alphas, n_features))
    gaps = np.empty(coefs.shape[:3])
    # With slow float64, a product with many vectors takes as long as all of them one by one.
    step = 1 if device.has_slow_float64 else _FISTA_RUN
    for first in range(0, n_alphas, step):
        run = slice(first, first + step)
        shape = coefs[:, :, run].shape
        starts = xp.broadcast_to(coefs[:, :, max(first - 1, 0), None], shape)
        found, found_gaps, _ = solver.solve(
            0,
            starts.reshape(n_folds, -1, n_features),
            penalties[:, :, run].reshape(n_folds, -1, 2),
            float(model.tol),
            model.max_iter,
        )
        coefs[:, :, run], gaps[:, :, run] = found.reshape(shape), found_gaps.reshape(shape[:3])
    for fold, data in enumerate(folds):
        yield Paths(coefs[fold], gaps[fold], model.tol * solver.target_squares[fold, 0], data.means)
