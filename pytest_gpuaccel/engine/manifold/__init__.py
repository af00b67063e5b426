"""TSNE, SpectralEmbedding and `trustworthiness`, and the eigenmaps of spectral clustering."""

from pytest_gpuaccel.engine.manifold import (
    affinities,
    eigenmaps,
    spectral_embedding,
    spectral_verification,
    trustworthiness,
    tsne,
)

__all__ = ["FUNCTIONS", "SPECS", "affinities", "eigenmaps", "spectral_verification"]

FUNCTIONS = trustworthiness.FUNCTIONS
SPECS = (*spectral_embedding.SPECS, *tsne.SPECS)
