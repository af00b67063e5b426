"""The clustering estimators, and the parts of k-means that start a Gaussian mixture."""

from pytest_gpuaccel.engine.cluster import (
    agglomerative,
    dbscan,
    hdbscan,
    kmeans,
    minibatch_kmeans,
    seeding_function,
    spectral_clustering,
)
from pytest_gpuaccel.engine.cluster.kmeans_init import kmeans_plusplus
from pytest_gpuaccel.engine.cluster.lloyd import run_kmeans
from pytest_gpuaccel.engine.cluster.samples import center_samples

__all__ = ["FUNCTIONS", "SPECS", "center_samples", "kmeans", "kmeans_plusplus", "run_kmeans"]

FUNCTIONS = seeding_function.FUNCTIONS
SPECS = (
    *agglomerative.SPECS,
    *dbscan.SPECS,
    *hdbscan.SPECS,
    *kmeans.SPECS,
    *minibatch_kmeans.SPECS,
    *spectral_clustering.SPECS,
)
