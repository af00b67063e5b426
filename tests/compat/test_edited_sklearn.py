"""What a later scikit-learn might change must never give a wrong model or a crash."""

import os

import pytest
from edited_sklearn import EditedSklearn

ON_THE_STANDIN = "--gpu-mode=gpu", "--gpu-backend=standin"


@pytest.fixture
def edited(tmp_path, monkeypatch, project):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return EditedSklearn(tmp_path)


@pytest.mark.parametrize("mode", ["gpu", "predict"])
def test_a_new_parameter_option_or_argument_falls_back_where_it_is_used(mode, edited, project):
    edited.append(
        "preprocessing/_data.py",
        """
def _init(self, *, copy=True, with_mean=True, with_std=True, offset=0.0):
    self.copy, self.with_mean, self.with_std, self.offset = copy, with_mean, with_std, offset
def _transform(self, X, copy=None, times=1):
    return (X - self.mean_) / self.scale_ * times + self.offset
def _normalize(self, X, copy=None):
    return X * 0 if self.norm == "zero" else normalize(X, self.norm)
_transform.__name__ = _normalize.__name__ = "transform"
StandardScaler.__init__, StandardScaler.transform = _init, _transform
Normalizer.transform = _normalize
Normalizer._parameter_constraints["norm"].append(StrOptions({"zero"}))
""",
    )
    project.write(
        """
        from sklearn.preprocessing import Normalizer
        def test_default(): StandardScaler(offset=float("0")).fit(X).transform(X)
        def test_parameter():
            assert np.allclose(StandardScaler(offset=5).fit(X).transform(X).mean(0), 5)
        def test_option(): assert not Normalizer("zero").transform(X).any()
        def test_keyword():
            assert np.allclose(StandardScaler().fit(X).transform(X, times=3).std(0), 3)
        def test_position():
            assert np.allclose(StandardScaler().fit(X).transform(X, None, 3).std(0), 3)
        """
    )
    result = project.record(f"--gpu-mode={mode}", "--gpu-backend=standin", fresh=True)
    result.assert_outcomes(passed=5)
    found = {
        name: [(call["reason"] or {}).get("detail", "gpu") for call in test["calls"]]
        for name, test in result.tests.items()
    }
    assert found == {
        "test_default": ["gpu", "gpu"],
        "test_parameter": ["offset=5", "offset=5"],
        "test_option": ["norm='zero'"],
        "test_keyword": ["gpu", "times"],
        "test_position": ["gpu", "argument 3"],
    }
    codes = {key.split()[1] for calls in result.calls.values() for key in calls}
    assert codes == {"gpu", "cpu:unsupported-parameter"}


# By estimator: a private method that we swap, its class, and the files that name it.
SWAPPED = {
    "SVC": ("_dense_fit", "BaseLibSVM", "svm/_base.py"),
    "MultinomialNB": ("_count", "MultinomialNB", "naive_bayes.py"),
    "LinearDiscriminantAnalysis": (
        *("_solve_svd", "LinearDiscriminantAnalysis", "discriminant_analysis.py"),
    ),
    "GaussianMixture": (
        "_m_step",
        "GaussianMixture",
        "mixture/_gaussian_mixture.py",
        "mixture/_base.py",
    ),
    "OneHotEncoder": ("_check_X", "_BaseEncoder", "preprocessing/_encoders.py"),
    "RandomForestClassifier": (
        *("_make_estimator", "BaseEnsemble", "ensemble/_base.py", "ensemble/_forest.py"),
    ),
}


@pytest.mark.parametrize("fault", ["does not exist", "was never called"])
def test_a_renamed_private_method_never_gives_a_model_of_the_placeholder(fault, edited, project):
    for name, owner, *files in SWAPPED.values():
        edited.rename(name, *files)
        if fault == "was never called":
            edited.append(files[0], f"{owner}.{name} = {owner}.{name}_renamed")
    project.write(
        """
        import pickle
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.mixture import GaussianMixture
        from sklearn.naive_bayes import MultinomialNB
        from sklearn.preprocessing import OneHotEncoder
        from sklearn.svm import SVC
        from parity import assert_same_state
        X, y = abs(X * 3).round(), (y > 0).astype(int)

        def fits():
            forest = RandomForestClassifier(2, warm_start=True, random_state=0).fit(X, y)
            return [
                SVC().fit(X, y),
                MultinomialNB().partial_fit(X, y, [0, 1]).partial_fit(X, y),
                LinearDiscriminantAnalysis().fit(X, y),
                GaussianMixture(2, random_state=0).fit(X),
                OneHotEncoder().fit(X),
                forest.set_params(n_estimators=3).fit(X, y),
            ]

        @pytest.mark.no_gpu_accel
        def test_on_scikit_learn(): fits.expected = fits()
        def test_dispatched():
            for found, expected in zip(fits(), fits.expected):
                assert_same_state(found, expected, 0)
        """
    )
    result = project.record(*ON_THE_STANDIN, fresh=True)
    result.assert_outcomes(passed=2)
    calls = result.tests["test_dispatched"]["calls"]
    assert {call["estimator"] for call in calls} == SWAPPED.keys()
    for call in calls:
        assert call["reason"]["code"] == "internal-error"
        assert f".{SWAPPED[call['estimator']][0]} {fault}" in call["reason"]["traceback"]


def test_without_what_dispatch_needs_every_way_in_says_so(edited, project):
    edited.rename("_AvailableIfDescriptor", "utils/_available_if.py")
    project.write("def test_a(): gpu()")
    for backend in ("cupy", "array-api"):
        result = project.run("--gpu-accel", f"--gpu-backend={backend}", fresh=True)
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        result.stderr.fnmatch_lines(["ERROR: scikit-learn * lacks *_AvailableIfDescriptor*pip*"])
    project.write("import pytest_gpuaccel; pytest_gpuaccel.install(); gpu()", "job.py")
    result = project.pytester.runpython(project.path / "job.py")
    assert result.ret == 0
    result.stderr.fnmatch_lines(["*_AvailableIfDescriptor*stays on the CPU*"])
