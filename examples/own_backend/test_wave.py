import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

X = np.linspace(0, 6, 200)[:, None]
y = np.sin(X[:, 0])


@pytest.mark.require_gpu
def test_the_rbf_kernel_follows_a_wave_on_the_gpu():
    model = KernelRidge(alpha=1e-3, kernel="rbf").fit(X, y)
    assert model.predict(X) == pytest.approx(y, abs=0.02)


def test_another_kernel_falls_back(gpu_profile):
    KernelRidge(kernel="poly").fit(X, y)
    assert [each.code for each in gpu_profile.fallbacks] == ["unsupported-parameter"]
