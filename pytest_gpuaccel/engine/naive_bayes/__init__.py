"""GaussianNB and MultinomialNB."""

from pytest_gpuaccel.engine.naive_bayes import estimators

SPECS = estimators.SPECS
