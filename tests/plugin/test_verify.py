import json
from types import GeneratorType
from xml.etree import ElementTree

import numpy as np
import pytest
import standin
from parity import completed
from samples import CLASSES, arguments, data_for, fitted, make, methods_of
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from verified import agreeing_on_the_gpu, outcomes, verifying

import pytest_gpuaccel

VERIFY = "--gpu-verify", "--gpu-mode=gpu", "--gpu-backend=standin"


@pytest.fixture
def wrong_backend(monkeypatch):
    """Gives a way to spoil each result, and the estimator, after the real work."""
    run = standin.StandinBackend.run

    def spoil_with(spoil):
        monkeypatch.setattr(
            standin.StandinBackend, "run", lambda self, call: spoil(call.estimator, run(self, call))
        )

    return spoil_with


def shift_coefficients(model, result):
    model.coef_ = model.coef_ + 0.25
    return result


def test_a_wrong_backend_fails_its_test_with_the_attribute_and_the_size(
    project, wrong_backend, gpuaccel
):
    wrong_backend(shift_coefficients)
    project.write("def test_a(): gpu()\ndef test_b(): cpu()")
    result = project.record(*VERIFY, "--gpu-allow=Ridge")
    result.assert_outcomes(failed=1, passed=1)
    assert "Ridge.fit at test_a.py:5: coef_ differs by 0.25," in " ".join(
        result.stdout.str().split()
    )
    assert result.tests["test_a"]["miss"] == "differs"
    assert gpuaccel("report", "report.json", "--check")[0] == 1
    assert project.run(*VERIFY, "--gpu-report-only").ret == 0


def test_a_difference_in_a_teardown_fails_the_run(project, wrong_backend):
    wrong_backend(shift_coefficients)
    project.write("@pytest.fixture\ndef late():\n    yield\n    gpu()\ndef test_a(late): pass")
    result = project.run(*VERIFY)
    result.assert_outcomes(passed=1)
    assert result.ret == 1


def test_a_right_backend_passes_and_its_repeats_are_not_counted(project, backend):
    project.write("""
        from sklearn.model_selection import cross_val_score
        def test_a(): cross_val_score(Ridge(), X, y, cv=2, n_jobs=2)
    """)
    result = project.record(*VERIFY, f"--gpu-backend={backend}")
    assert result.calls == {"test_a": {"Ridge.fit gpu": 2, "Ridge.score gpu": 2}}
    result.stdout.fnmatch_lines(["Verified: 4 GPU calls gave the same result as scikit-learn"])


THREE_OUTCOMES = """
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import KFold
    def once(): RidgeCV(cv=KFold(2).split(X)).fit(X, y)
    def test_a(): gpu(); gpu()
    def test_b(): Ridge(solver="sag", tol=1e-3, random_state=0).fit(X, y)
    def test_c():
        import multiprocessing
        with multiprocessing.get_context("spawn").Pool(1) as pool: pool.apply(once)
"""


def test_every_report_tells_the_outcomes_apart_across_workers(project, gpuaccel):
    project.write(THREE_OUTCOMES)
    reports = "--gpu-report=md:a.md", "--gpu-report=html:a.html", "--junitxml=a.xml"
    result = project.record(*VERIFY, *reports, "-n1")
    assert result.ret == 0
    counts = {"same": 2, "as-good": 1, "unverifiable": 1, "differs": 0}
    assert result.report["totals"]["checks_by_outcome"] == counts
    cause = "RidgeCV.fit at test_a.py:10 (1 call): cv is an iterator"
    texts = [(project.path / name).read_text() for name in ("a.md", "a.html")]
    for text in (*texts, result.stdout.str(), gpuaccel("report", "report.json")[1]):
        for sentence in (
            "Verified: 2 GPU calls gave the same result as scikit-learn",
            "Verified: 1 GPU call gave another result, as good",
            "1 GPU call could not be verified",
            cause,
        ):
            assert sentence in " ".join(text.split())
    found = ElementTree.parse(project.path / "a.xml").iter("property")
    properties = {each.get("name"): each.get("value") for each in found}
    for outcome, count in counts.items():
        assert properties[f"gpu_verify_{outcome.replace('-', '_')}"] == str(count)
    assert properties["gpu_unverifiable[test_a.py::test_c]"].startswith(cause)


def test_a_stored_report_with_no_outcomes_still_says_what_agreed(project, gpuaccel):
    project.write("def test_a(): gpu()")
    report = project.record(*VERIFY).report
    (test,) = report["tests"]
    del test["checks"]
    test.get("own", {}).pop("checks", None)
    (project.path / "report.json").write_text(json.dumps(report))
    assert "Verified: 1 GPU call agreed with" in gpuaccel("report", "report.json")[1]


def test_a_scorer_that_the_repeat_runs_adds_no_calls():
    X, y = data_for(Ridge())

    def scorer(model, X, y):
        return -StandardScaler().fit(X.reshape(-1, 1)).mean_[0]

    def calls(context):
        with context as found:
            RidgeCV([1.0], scoring=scorer).fit(X, y)
        return found

    plain = calls(pytest_gpuaccel.profile(mode="gpu", backend="standin")).gpu_calls
    assert len(outcomes(calls(verifying("standin")))) == plain


def test_it_is_a_usage_error_in_predict_mode(project):
    result = project.run("--gpu-verify")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--gpu-verify needs a GPU*"])


def reversed_rows(result):
    if isinstance(result, GeneratorType):
        return (reversed_rows(stage) for stage in result)
    if isinstance(result, tuple):
        return tuple(map(reversed_rows, result))
    return result - 0.1 if np.isscalar(result) else result[::-1]


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("name", CLASSES)
def test_every_wrong_output_is_caught(name, wrong_backend):
    wrong_backend(lambda model, result: result if result is model else reversed_rows(result))
    model = make(name)
    X, y = data_for(model, rows=31)
    for method in methods_of(model):
        with verifying("standin") as ledger:
            completed(getattr(model, method)(*arguments(model, method, X, y)))
        assert bool(ledger.differences) == (method not in ("fit", "partial_fit")), method


@pytest.mark.parametrize("name", CLASSES)
def test_a_fit_to_other_data_is_caught(name, wrong_backend):
    X, y = data_for(make(name))
    other = fitted(make(name), X[:40, ::-1] + 1, y[:40])

    def swap(model, result):
        vars(model).update(vars(other))
        return result

    wrong_backend(swap)
    with verifying("standin") as ledger:
        fitted(make(name), X, y)
    assert ledger.differences


def scale(name, factor, where=...):
    def spoil(model):
        getattr(model, name)[where] *= factor

    return spoil


TOO_FLAT = Ridge(1e3).fit(*data_for(Ridge()))


def with_the_worse_alpha(model):
    model.alpha_ = type(model.alpha_)(TOO_FLAT.alpha)
    model.coef_, model.intercept_ = TOO_FLAT.coef_, TOO_FLAT.intercept_


SUBTLE = {
    "flipped components": (PCA(), scale("components_", -1)),
    "shrunk coefficients": (LogisticRegression(), scale("coef_", 0.97)),
    "a small target": (LinearRegression(), scale("coef_", 0, 1)),
    "a small column": (StandardScaler(), scale("scale_", 2, 0)),
    "kept labels": (KNeighborsClassifier(), scale("_y", 0)),
    "a dtype": (KMeans(2), lambda model: vars(model).update(labels_=model.labels_.astype(int))),
    "a worse alpha": (RidgeCV([0.1, 1e3]), with_the_worse_alpha),
    "a duality gap": (Lasso(), lambda model: vars(model).update(dual_gap_=model.dual_gap_ + 9)),
    **{
        f"a mixture's {name}": (make("GaussianMixture"), scale(name, 5))
        for name in ("weights_", "covariances_", "precisions_")
    },
    "a mixture's end": (make("GaussianMixture"), lambda m: vars(m).update(converged_=False)),
    "a lost tree": (make("RandomForestRegressor"), lambda model: model.estimators_.pop()),
    "impurities": (make("DecisionTreeClassifier"), lambda m: scale("impurity", 2)(m.tree_)),
}


@pytest.mark.parametrize("case", SUBTLE)
def test_a_subtly_wrong_fit_is_caught(case, wrong_backend):
    model, spoil = SUBTLE[case]
    X, y = data_for(model)
    if case == "a small target":
        y = np.column_stack([1e8 * y, y + 1e5])
    X[:, 0] *= 1e-8 if case == "a small column" else 1
    wrong_backend(lambda model, result: (spoil(model), result)[1])
    with verifying("standin") as ledger:
        model.fit(X, y)
    assert ledger.differences


def test_what_can_rightly_differ_is_accepted_and_the_callers_state_moves_once(backend):
    X, y = data_for(LinearRegression())
    grid = X.round()
    np.random.seed(0)
    KMeans(3).fit(X)
    after_one_fit = np.random.random()
    np.random.seed(0)
    with agreeing_on_the_gpu(backend):
        KMeans(3).fit(X)
        assert np.random.random() == after_one_fit
        scaled = StandardScaler(copy=False).fit_transform(X[:, :2].copy())
        PCA().fit_transform(scaled)  # whose signs are a tie
        StandardScaler().fit(scaled)  # whose means are rounding
        PCA().fit_transform(np.c_[X, X])
        PCA(2).fit((X + 2000).astype(np.float32))  # on which scikit-learn loses its digits
        KNeighborsClassifier().fit(grid, y > 0).predict_proba(grid)
        GaussianMixture(2).fit(X).sample(4)
        for seed in range(4):  # whose ties lead to more steps or fewer
            GaussianMixture(3, random_state=seed).fit(grid[:, :2]).score(grid[:, :2].astype(int))
        encoder = OneHotEncoder(handle_unknown="ignore").fit([[1.0], [np.nan]])
        encoder.inverse_transform([[0, 0], [0, 1]])
        RandomForestRegressor(4, max_features=1, max_leaf_nodes=5, n_jobs=2).fit(X, y)
