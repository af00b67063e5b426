"""LinearDiscriminantAnalysis."""

from pytest_gpuaccel.engine.discriminant_analysis import linear_discriminant

SPECS = linear_discriminant.SPECS
