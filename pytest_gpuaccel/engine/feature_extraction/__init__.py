"""The text vectorisers, and TfidfTransformer."""

from pytest_gpuaccel.engine.feature_extraction import hashing, tfidf, vectorizers
from pytest_gpuaccel.engine.feature_extraction.documents import with_documents_listed

__all__ = ["SPECS", "with_documents_listed"]

SPECS = (*hashing.SPECS, *tfidf.SPECS, *vectorizers.SPECS)
