"""GaussianNB and MultinomialNB."""

from pytest_gpuaccel.engine.naive_bayes import gaussian, multinomial

SPECS = (*gaussian.SPECS, *multinomial.SPECS)
