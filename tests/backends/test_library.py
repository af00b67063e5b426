"""What holds for the libraries' extensions whether or not those are installed."""

import pytest

LIBRARIES = {"catboost", "cuml", "lightgbm", "skorch", "torch", "xgboost"}


def test_none_of_the_libraries_is_imported_for_the_user(project):
    project.write(f"""
        import sys
        def test_a():
            gpu()
            assert not {LIBRARIES} & sys.modules.keys()
    """)
    project.record(fresh=True).assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("name", "library"),
    [("CatBoostRanker", "catboost"), ("NeuralNetClassifier", "skorch"), ("cuml.Ridge", "cuml")],
)
def test_support_knows_their_estimators(name, library, gpuaccel):
    code, text = gpuaccel("support", name)
    assert (code, f"{name} runs where {library} puts it" in text) == (0, True)
