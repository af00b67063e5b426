"""PCA and TruncatedSVD."""

from pytest_gpuaccel.engine.decomposition import pca, truncated_svd

__all__ = ["SPECS", "pca"]

SPECS = (*pca.SPECS, *truncated_svd.SPECS)
