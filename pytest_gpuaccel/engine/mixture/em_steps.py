"""Expectation-maximisation for a GaussianMixture, whose attributes the steps read and write.

E step:  r[k, i] = w[k] N(x[i] | mean[k], cov[k]) / the sum of the same over k
M step:  n[k] = sum_i r[k, i],  w[k] = n[k] / sum(n),  mean[k] = sum_i r[k, i] x[i] / n[k]
         cov[k] = sum_i r[k, i] (x[i] - mean[k]) (x[i] - mean[k]).T / n[k] + reg_covar I
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.cluster import KMeans

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.cluster import center_samples, kmeans_plusplus, run_kmeans
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.mixture import _sklearn
from pytest_gpuaccel.engine.primitives import gaussians, mersenne_twister, softmax
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture


def weighted_log_densities(
    job: Job[GaussianMixture], X: DeviceArray, origin: HostArray | float = 0.0
) -> DeviceArray:
    """Return a row for each component. `origin` has been subtracted from `X`."""
    model = job.model
    in_float32 = (
        job.device.has_slow_float64
        and model.covariance_type in ("full", "tied")
        and result_dtype(model, X.dtype) == model.means_.dtype == np.float32
    )
    kind = gaussians.Float32Gaussians if in_float32 else gaussians.Gaussians

    def upload() -> gaussians.Gaussians | gaussians.Float32Gaussians:
        factors = model.precisions_cholesky_
        if model.covariance_type == "tied":
            factors = factors[None]
        elif model.covariance_type == "spherical":
            factors = np.broadcast_to(factors[:, None], model.means_.shape)
        means = model.means_.astype(np.float64) - origin
        return kind.upload(job.device, means, factors, np.log(model.weights_))

    names = "weights_", "means_", "precisions_cholesky_"
    given = model.covariance_type, in_float32, np.asarray(origin).tobytes()
    return job.resident("gaussians", upload, names, given=given).log_densities(job.device, X)


def result_dtype(model: GaussianMixture, dtype: DTypeLike) -> np.dtype[Any]:
    """Return the dtype of scikit-learn's densities, for input of this dtype."""
    arrays = [model.weights_, model.precisions_cholesky_]
    if model.covariance_type in ("diag", "spherical"):
        arrays.append(model.means_)
    elif not _sklearn.MIXTURE_KEEPS_FLOAT32:
        return np.dtype(np.float64)
    return np.result_type(dtype, *arrays)


class ExpectationMaximization:
    """The steps of one fit. It centres `X` in place."""

    # r[k, i], by the last E step.
    responsibilities: DeviceArray

    def __init__(
        self, job: Job[GaussianMixture], X: DeviceArray, generator: np.random.RandomState
    ) -> None:
        self._job, self._device, self._model = job, job.device, job.model
        self._generator = generator
        self._samples, self._variances = center_samples(job, X)
        self._X, self._origin = X, self._samples.origin.astype(np.float64)

    def initialize(self) -> None:
        """Set the first parameters, from `init_params` and from those that the user gave."""
        model = self._model
        given = model.weights_init, model.means_init, model.precisions_init
        if any(each is None for each in given):
            dtype = self._X.dtype if _sklearn.MIXTURE_KEEPS_FLOAT32 else np.dtype(np.float64)
            self.responsibilities, rows = self._first_responsibilities()
            sizes, model.means_, covariances = self._estimate(rows, dtype)
            model.weights_ = (sizes / len(self._X)).astype(dtype)
        if model.weights_init is not None:
            model.weights_ = model.weights_init
        if model.means_init is not None:
            model.means_ = model.means_init
        if model.precisions_init is None:
            self._set_covariances(covariances, dtype)
        else:
            factors = _sklearn.precision_factors(
                model.covariance_type, precisions=model.precisions_init
            )
            model.precisions_cholesky_ = factors

    def e_step(self) -> float:
        """Update the responsibilities, and return the mean log likelihood."""
        vars(self).pop("responsibilities", None)  # before the next are allocated
        logs = weighted_log_densities(self._job, self._X, self._origin)
        likelihoods = softmax.log_softmax(self._device, logs)
        self.responsibilities = self._device.xp.exp(logs, out=logs)
        return result_dtype(self._model, self._X.dtype).type(
            self._device.download(likelihoods.mean())
        )

    def m_step(self) -> None:
        """Update the weights, the means and the covariances."""
        model, dtype = self._model, result_dtype(self._model, self._X.dtype)
        sizes, model.means_, covariances = self._estimate(self._X, dtype)
        model.weights_ = (sizes / sizes.sum()).astype(dtype)
        self._set_covariances(covariances, dtype)

    def _set_covariances(self, covariances: HostArray, dtype: DTypeLike) -> None:
        """They are factored in float64, since rounding can leave a thin one short of positive."""
        model = self._model
        if model.covariance_type == "full" and _sklearn.MIXTURE_KEEPS_FLOAT32:
            dtype = self._X.dtype
        model.covariances_ = covariances.astype(dtype)
        # With no floor, one that is zero once rounded must raise, as in scikit-learn.
        factored = covariances if model.reg_covar else model.covariances_
        with one_blas_thread():
            factors = _sklearn.precision_factors(model.covariance_type, factored)
        model.precisions_cholesky_ = factors.astype(dtype, copy=False)

    def _first_responsibilities(self) -> tuple[DeviceArray, DeviceArray]:
        """Return them, and the rows that they are for: all, or one for each component."""
        device, generator, method = self._device, self._generator, self._model.init_params
        xp, rows, count = device.xp, len(self._X), self._model.n_components
        if method == "random":
            responsibilities = (
                mersenne_twister.uniform(device, generator, rows * count)
                .reshape(rows, count)
                .T.copy()
            )
            return responsibilities / responsibilities.sum(axis=0), self._X
        if method == "kmeans":
            labels = run_kmeans(
                KMeans(count, n_init=1), self._samples, self._variances, generator
            ).labels
            return (device.upload(labels) == xp.arange(count)[:, None]).astype(np.float64), self._X
        if method == "k-means++":
            chosen = kmeans_plusplus(self._samples, count, generator)
        else:
            chosen = generator.choice(rows, count, replace=False)
        return xp.eye(count), self._X[self._job.put(chosen, np.int64)]

    def _estimate(self, X: DeviceArray, dtype: DTypeLike) -> tuple[HostArray, HostArray, HostArray]:
        """Return each component's size, mean and covariance. Only means are rounded to `dtype`."""
        device, kind = self._device, self._model.covariance_type
        totals = device.download(self.responsibilities @ device.xp.ones(len(X)))[:, None]
        sizes = totals + 10 * float(np.finfo(dtype).eps)
        means = (
            gaussians.weighted_sums(device, X, self.responsibilities) + totals * self._origin
        ) / sizes
        centered_means, floor, rounded = (
            means - self._origin,
            self._model.reg_covar,
            means.astype(dtype),
        )
        if kind == "tied":
            # All the scatter, less that of the means. With rows left out, the origin matters.
            scatter, centers = (
                (self._scatter_around_zero, means)
                if X is not self._X
                else (self._scatter, centered_means)
            )
            covariances = (scatter - (sizes * centers).T @ centers) / sizes.sum()
        elif kind == "full":
            covariances = (
                gaussians.scatters(device, X, self.responsibilities, centered_means, diagonal=False)
                / sizes[:, None]
            )
        else:
            covariances = (
                gaussians.scatters(device, X, self.responsibilities, centered_means, diagonal=True)
                / sizes
            )
        covariances += floor * np.eye(X.shape[1]) if kind in ("tied", "full") else floor
        if kind == "spherical":
            covariances = covariances.mean(axis=1)
        return sizes[:, 0], rounded, covariances

    @cached_property
    def _scatter(self) -> HostArray:
        return self._device.download(CenteredData(self._device, self._X, center=False).gram()[0])

    @property
    def _scatter_around_zero(self) -> HostArray:
        return self._scatter + len(self._X) * np.outer(self._origin, self._origin)
