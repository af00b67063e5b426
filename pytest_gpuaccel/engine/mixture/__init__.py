"""GaussianMixture."""

from pytest_gpuaccel.engine.mixture import gaussian_mixture

SPECS = gaussian_mixture.SPECS
