"""PCA and TruncatedSVD."""

from pytest_gpuaccel.engine.decomposition import pca, truncated_svd
from pytest_gpuaccel.engine.decomposition.pca import fit_transform_pca

__all__ = ["SPECS", "fit_transform_pca"]

SPECS = (*pca.SPECS, *truncated_svd.SPECS)
