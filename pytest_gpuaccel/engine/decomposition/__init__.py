"""PCA with its incremental and kernel forms, TruncatedSVD and NMF."""

from pytest_gpuaccel.engine.decomposition import (
    incremental_pca,
    kernel_pca,
    nmf,
    pca,
    svd_function,
    truncated_svd,
)
from pytest_gpuaccel.engine.decomposition.pca import fit_transform_pca

__all__ = ["FUNCTIONS", "SPECS", "fit_transform_pca"]

FUNCTIONS = svd_function.FUNCTIONS
SPECS = (*incremental_pca.SPECS, *kernel_pca.SPECS, *nmf.SPECS, *pca.SPECS, *truncated_svd.SPECS)
