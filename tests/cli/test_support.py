import pytest

from pytest_gpuaccel.backends.cupy.support import supported_estimators


def test_support_lists_each_estimator_with_its_methods(gpuaccel):
    code, text = gpuaccel("support")
    assert code == 0
    assert "\nRidge: fit, predict, score\n" in text
    listed = {line.partition(":")[0] for line in text.splitlines() if ":" in line}
    assert listed == set(supported_estimators())


def test_support_gives_one_estimators_fallbacks_with_their_hints(gpuaccel):
    code, text = gpuaccel("support", "Ridge")
    assert code == 0
    assert "  positive: True\n    hint: use positive=False" in text
    code, text = gpuaccel("support", "GaussianProcessRegressor")
    assert code == 0
    assert "there is no GPU implementation" in text


@pytest.mark.parametrize(
    ("name", "advice"),
    [("kmeans", "mean KMeans?"), ("Rigde", "mean Ridge?"), ("\x1b[2J", "see gpuaccel support")],
    ids=["case", "typo", "escape"],
)
def test_support_suggests_the_nearest_name_in_one_line(name, advice, gpuaccel):
    code, text = gpuaccel("support", name)
    assert (code, text.count("\n"), "\x1b" in text) == (4, 1, False)
    assert advice in text
