"""LassoCV and ElasticNetCV.

scikit-learn's own fit runs on a placeholder, for its checks, its choice and its attributes. Each of
its steps that reads the data is one of ours: the grid of alphas, the folds' errors along the paths
of enet_paths.py, and the last fit, which is an ElasticNet's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from sklearn.linear_model import ElasticNet
from sklearn.utils.validation import check_array

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, Features, Job, UserInput
from pytest_gpuaccel.engine.linear_model import elastic_net, least_squares, prediction
from pytest_gpuaccel.engine.linear_model.cv import _sklearn, enet_paths, folds, verification
from pytest_gpuaccel.engine.linear_model.cv.folds import Fold
from pytest_gpuaccel.engine.linear_model.operators import CenteredOperator
from pytest_gpuaccel.engine.parameters import (
    ANYTHING,
    ARRAY,
    NUMBER,
    NUMBER_OR_NONE,
    SEED,
    Parameters,
)
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.streamed import PerRow, Streamed, is_sparse
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, unsupported_setting
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.linear_model import ElasticNetCV, LassoCV

_Model: TypeAlias = "ElasticNetCV | LassoCV"


def fit(
    job: Job[_Model],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput = None,
    *,
    groups: UserInput = folds.NO_GROUPS,
) -> None:
    """Choose the penalties with the least error over the folds, and fit all the rows with them."""
    job.check_n_jobs()
    features = job.validate(X, reset=True, accept_sparse=COMPRESSED, accept_large_sparse=False)
    targets = check_array(y, dtype=[np.float64, np.float32], ensure_2d=False)
    search = _Search(job, features, targets.ravel())
    _sklearn.fit_linear_cv(
        job.model,
        (folds.placeholder_for(features, features.dtype), targets, sample_weight),
        folds.routed(groups),
        folds.splitter_of(job, features),
        search,
    )


class _Search:
    """The data on the device, and the steps of a fit that read it."""

    def __init__(self, job: Job[_Model], features: Features, y: HostArray) -> None:
        self._job, self._y = job, y
        self._X = job.load_or_stream(features)
        self._correlations: HostArray | None = None

    @cached_property
    def _Y(self) -> PerRow:
        targets = Features(self._y.astype(self._X.dtype, copy=False)[:, None], self._X.dtype)
        load = self._job.stream if isinstance(self._X, Streamed) else self._job.load_dense
        return load(targets)

    def _centered(self, weights: HostArray | None) -> CenteredData:
        return least_squares.center(self._job, self._X, self._Y, weights)

    def correlations(self, weights: HostArray | None) -> HostArray:
        """Return `X.T @ y` of the centred and weighted data, which every `l1_ratio` asks for."""
        if self._correlations is None:
            data = self._centered(weights)
            if data.is_sparse:
                operator = CenteredOperator(data)
                products = operator.rmatvec_on_device(operator.targets[0])
            else:
                products = self._job.device.xp.zeros(data.features)
                for _, block in data.blocks():
                    products += (block[:, -1].copy() @ block)[:-1]
            self._correlations = self._job.device.download(products)
        return self._correlations

    def errors(
        self,
        splits: Sequence[Fold],
        ratios: HostArray,
        alphas: HostArray,
        weights: HostArray | None,
    ) -> HostArray:
        """Return the mean squared errors on the test rows, by `l1_ratio`, fold and alpha."""
        job, shape = self._job, self._X.shape
        if not ((ratios >= 0) & (ratios <= 1)).all() or not np.isfinite(alphas).all():
            raise RefusedInput
        if weights is not None and not all(weights[rows].any() for s in splits for rows in s):
            raise RefusedInput(folds.EMPTY_FOLD)

        def data_of(number: int) -> CenteredData:
            fold_weights = splits[number].training_weights(shape[0], weights)
            if weights is not None:
                fold_weights *= len(splits[number].train) / fold_weights.sum()
            return self._centered(fold_weights)

        shares = alphas[..., None] * np.column_stack([ratios, 1 - ratios])[:, None]
        penalties = np.stack([shares * len(fold.train) for fold in splits])
        # Each path draws from the generator, or from a new one where the seed is a number.
        seeds = [
            [job.generator().randint(0, np.iinfo(np.int32).max, alphas.shape[1]) for _ in splits]
            for _ in ratios
        ]
        by_fold = np.ascontiguousarray(np.swapaxes(seeds, 0, 1), np.int64)
        screening = _sklearn.descent_screening(
            job.model, is_sparse=is_sparse(self._X), is_tall=len(splits[0].train) > shape[1]
        )
        solved = enet_paths.solve(
            job.device, job.model, data_of, shape, penalties, by_fold, screening
        )
        errors = []
        for fold, paths in zip(splits, solved, strict=True):
            for gap in paths.gaps[~(paths.gaps <= paths.max_gap)]:
                elastic_net.warn_unconverged(gap, paths.max_gap)
            errors.append(self._test_errors(fold.test, paths, weights))
        return np.stack(errors, axis=1).astype(np.result_type(self._X.dtype, self._y.dtype))

    def _test_errors(
        self, rows: HostArray, paths: enet_paths.Paths, weights: HostArray | None
    ) -> HostArray:
        job, (x_mean, y_mean) = self._job, paths.means
        coefs = paths.coefs.reshape(-1, len(x_mean)).T
        offsets, total = job.put(x_mean) @ coefs, job.device.xp.zeros(coefs.shape[1])
        shares = np.ones(len(rows)) if weights is None else weights[rows].astype(np.float64)
        by_row = np.stack([self._y[rows] - y_mean, shares / shares.sum()])
        for part, residuals in folds.products_at(job.device, self._X, rows, coefs):
            targets, part_shares = job.put(by_row[:, part])
            residuals -= offsets
            residuals -= targets[:, None]
            residuals *= residuals
            total += part_shares @ residuals
        return job.device.download(total).reshape(paths.gaps.shape)

    def refit(self, model: ElasticNet, weights: HostArray | None) -> None:
        """Fit the model with the chosen penalties to all the rows."""
        job: Job[Any] = self._job
        elastic_net.fit_rows(replace(job, model=model), self._X, self._Y, 1, weights)


def _check_penalties(call: MethodCall) -> Reason | None:
    """Without L1, older releases take every one of `max_iter` sweeps, and warn at each alpha."""
    if call.method != "fit" or _sklearn.DESCENT_CONVERGES_WITHOUT_L1:
        return None
    for name in ("l1_ratio", "alphas"):
        value = getattr(call.estimator, name, None)
        if 0 in np.ravel(np.asarray(value, object)).tolist():
            return unsupported_setting(name, value, "leave 0 out, or use RidgeCV")
    return None


_PARAMETERS = Parameters(
    *("copy_X", "eps", "fit_intercept", "max_iter", "positive", "tol", "verbose"),
    alphas=(NUMBER, ARRAY, "warn", None),
    cv=(ANYTHING,),
    l1_ratio=(NUMBER, ARRAY),
    n_alphas=(NUMBER, "deprecated"),
    n_jobs=NUMBER_OR_NONE,
    precompute=(NUMBER, "auto"),
    random_state=SEED,
    selection=("cyclic", "random"),
)
SPECS = tuple(
    EstimatorSpec(
        name,
        {"fit": fit, **prediction.REGRESSOR_METHODS},
        (elastic_net.NO_GIVEN_GRAM,),
        delegates={"fit": ("path",)},
        check_call=lambda call: folds.check_metadata(call) or _check_penalties(call),
        verifier=Verifier(
            judged=(
                *("coef_", "intercept_", "n_iter_", "dual_gap_"),
                *("alpha_", "l1_ratio_", "mse_path_"),
            ),
            judge_fit=verification.elastic_net_cv,
        ),
        parameters=_PARAMETERS,
    )
    for name in ("ElasticNetCV", "LassoCV")
)
