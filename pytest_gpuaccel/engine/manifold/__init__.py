"""TSNE."""

from pytest_gpuaccel.engine.manifold import tsne

SPECS = tsne.SPECS
