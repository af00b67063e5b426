"""GaussianNB, and the classifiers of counts, whose fit is in `discrete`."""

from pytest_gpuaccel.engine.naive_bayes import bernoulli, gaussian, multinomial

SPECS = (*bernoulli.SPECS, *gaussian.SPECS, *multinomial.SPECS)
