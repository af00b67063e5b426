"""TSNE and `trustworthiness`."""

from pytest_gpuaccel.engine.manifold import trustworthiness, tsne

FUNCTIONS = trustworthiness.FUNCTIONS
SPECS = tsne.SPECS
