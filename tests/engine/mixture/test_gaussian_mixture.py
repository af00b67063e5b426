import numpy as np
import pytest
from parity import Pair
from samples import data_for
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB
from verified import agreeing_on_the_gpu

X, y = data_for(GaussianNB(), 80, 4)
X += 50


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
def test_a_mixture_takes_sklearns_steps_from_sklearns_draws(kind, start, backend):
    generator = np.random.RandomState(1)
    model = GaussianMixture(
        3, covariance_type=kind, init_params=start, n_init=2, max_iter=8, random_state=generator
    )
    pair = Pair(model.set_params(reg_covar=0.01), backend, 1e-7)
    pair.call("fit_predict", X)
    pair.call("bic", X)
    pair.call("sample", 31)


def test_a_mixture_starts_from_what_it_is_given_and_goes_on_warm(backend):
    given = {"means_init": X[:2], "precisions_init": np.stack([np.eye(4)] * 2)}
    pair = Pair(
        GaussianMixture(2, max_iter=2, warm_start=True, random_state=0, **given), backend, 1e-8
    )
    pair.call("fit", X)
    pair.call("fit", X[:60])


@pytest.mark.parametrize("seed", [1, 2, 3, 7])
def test_a_float32_mixture_with_a_nearly_flat_covariance_verifies(seed, backend):
    rng = np.random.default_rng(seed)
    kind = rng.integers(0, 2, 150)
    table = rng.integers(1990, 2020, 150), rng.lognormal(12, 1, 150), rng.normal(size=150) + kind
    with agreeing_on_the_gpu(backend):
        GaussianMixture(3, random_state=0).fit(np.c_[*table, rng.random(150) < 0.3].astype("f4"))
