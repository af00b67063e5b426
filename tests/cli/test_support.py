import pytest

from pytest_gpuaccel.engine.registry import supported_estimators


def test_support_shows_the_backends_side_by_side(gpuaccel):
    code, text = gpuaccel("support")
    header, *rows = map(str.split, text.partition("\nIn all")[0].splitlines())
    columns = {
        backend: {row[0] for row in rows if row[i] == "yes"} for i, backend in enumerate(header)
    }
    assert (code, columns["cupy"]) == (0, set(supported_estimators()))
    assert "These functions run on the GPU: additive_chi2_kernel," in text
    assert "PCA" in columns["array-api"]
    assert "KMeans" not in columns["array-api"]
    assert "cuml" in columns or "cuml is not shown: the cuml backend needs cuML" in text
    assert "catboost, cuml, lightgbm, skorch, xgboost" in " ".join(text.split())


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


def test_support_knows_the_boosters_and_what_only_other_backends_have(gpuaccel):
    assert "where xgboost puts it" in gpuaccel("support", "XGBClassifier")[1]
    code, text = gpuaccel("support", "KernelCenterer")
    assert (code, "falls back with cupy" in text, "array-api" in text) == (0, True, True)
