"""KMeans, DBSCAN and HDBSCAN."""

from pytest_gpuaccel.engine.cluster import dbscan, hdbscan, kmeans, lloyd

__all__ = ["SPECS", "lloyd"]

SPECS = (*dbscan.SPECS, *hdbscan.SPECS, *kmeans.SPECS)
