"""This family's use of scikit-learn's private names."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from scipy import sparse

from pytest_gpuaccel.compat.swapping import swapped
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import Features, Job
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.random_projection import BaseRandomProjection


def fit_with(
    job: Job[BaseRandomProjection],
    features: Features,
    draw: Callable[[int, int], object],
    invert: Callable[[], HostArray],
) -> None:
    """Run scikit-learn's fit on an empty matrix of that shape, with our ways to draw and invert."""
    empty = sparse.csc_array(features.array.shape, dtype=features.dtype)
    required, optional = {"_make_random_matrix": draw}, {"_compute_inverse_components": invert}
    with job.features_kept(), swapped(job.model, required, optional):
        try:
            job.model.fit(empty)
        except ValueError as error:  # `eps` asks for no components, or for more than the columns
            raise RefusedInput from error
