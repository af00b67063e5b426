"""SimpleImputer."""

from pytest_gpuaccel.engine.impute import simple_imputer

SPECS = simple_imputer.SPECS
