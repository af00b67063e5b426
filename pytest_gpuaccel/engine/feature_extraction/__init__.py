"""TfidfTransformer."""

from pytest_gpuaccel.engine.feature_extraction import tfidf

SPECS = tfidf.SPECS
