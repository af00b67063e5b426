"""SimpleImputer and KNNImputer."""

from pytest_gpuaccel.engine.impute import knn_imputer, simple_imputer

SPECS = (*knn_imputer.SPECS, *simple_imputer.SPECS)
