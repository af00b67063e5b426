"""Random nestings with CPU work at one place never reach 100 %, however they are installed."""

import random

import pytest
from wheels import install_as_wheel

SEEDS = range(40)
LIBRARY = """
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import Ridge, lasso_path
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KDTree
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, SplineTransformer, StandardScaler

class Wrapper(RegressorMixin, BaseEstimator):
    def __init__(self, model, work=None):
        self.model, self.work = model, work
    def fit(self, X, y):
        if self.work:
            self.work(X, y)
        self.model_ = clone(self.model).fit(X, y)
        return self
    def predict(self, X):
        return self.model_.predict(X)

class OwnPipeline(Pipeline):
    pass

class OwnRidge(Ridge):
    def describe(self):
        return "a ridge"

class ChangedRidge(Ridge):
    def fit(self, X, y):
        return super().fit(X, y)

class ScaledBoosting(GradientBoostingRegressor):
    def __init__(self, scaler=None):
        super().__init__(n_estimators=2)
        self.scaler = scaler
    def fit(self, X, y):
        return super().fit(self.scaler.fit_transform(X), y)

def distances(X, y): pairwise_distances(X, metric="canberra")
def path(X, y): lasso_path(X, y, alphas=[1.0])
def tree(X, y): KDTree(X)
def fallback(X, y): Ridge(positive=True).fit(X, y)
def distant_scorer(model, X, y): return pairwise_distances(X, metric="canberra").mean()

def fit(model, X, y): model.fit(X, y)
def validate(model, X, y): cross_val_score(model, X, y, cv=2, error_score="raise")
"""
ON_GPU = ["Ridge()", "OwnRidge()"]
# Each with the name under which its CPU work is recorded.
ON_CPU = {
    "Ridge(positive=True)": "Ridge.fit",
    "ChangedRidge()": "ChangedRidge.fit",
    "ScaledBoosting(StandardScaler())": "ScaledBoosting.fit",
    "make_pipeline(SplineTransformer(), Ridge())": "SplineTransformer.fit_transform",
    "make_pipeline(FunctionTransformer(abs), Ridge())": "FunctionTransformer.fit_transform",
    "Wrapper(Ridge(), distances)": "sklearn.metrics.pairwise_distances",
    "Wrapper(Ridge(), path)": "sklearn.linear_model.lasso_path",
    "Wrapper(Ridge(), tree)": "KDTree.fit",
    "Wrapper(Ridge(), fallback)": "Ridge.fit",
    "GridSearchCV(Ridge(), {}, cv=2, scoring=distant_scorer)": "sklearn.metrics.pairwise_distances",
}
AROUND = [
    "make_pipeline(StandardScaler(), {})",
    "make_pipeline(make_union(StandardScaler()), {})",
    "make_pipeline(make_column_transformer((StandardScaler(), [0, 1])), {})",
    "OwnPipeline([('last', {})])",
    "GridSearchCV({}, {{}}, cv=2, error_score='raise')",
    "VotingRegressor([('a', Ridge()), ('b', {})])",
    "BaggingRegressor({}, n_estimators=1, max_samples=1.0, bootstrap=False)",
    "Wrapper({})",
]


def nested(seed, leaves):
    rng = random.Random(seed)
    leaf = model = rng.choice(sorted(leaves))
    for _ in range(rng.randrange(4)):
        model = rng.choice(AROUND).format(model)
    return leaf, f"{rng.choice(['fit', 'validate'])}({model}, X, y)"


def write_project(project):
    jobs = [
        f"def {side}_{seed}(X, y): {nested(seed, leaves)[1]}"
        for side, leaves in (("cpu", ON_CPU), ("gpu", ON_GPU))
        for seed in SEEDS
    ]
    project.write(LIBRARY + "\n".join(jobs), "src/zoo/__init__.py", prelude="")
    project.write('[project]\nname = "zoo"\nversion = "1"', "pyproject.toml", prelude="")
    project.write(
        f"""
        import zoo
        X = np.random.default_rng(0).normal(size=(200, 3)); y = X.sum(axis=1)
        @pytest.mark.parametrize("seed", {SEEDS})
        @pytest.mark.parametrize("side", ["cpu", "gpu"])
        def test_job(side, seed): getattr(zoo, f"{{side}}_{{seed}}")(X, y)
        """,
        "tests/test_jobs.py",
    )


def without_times(result):
    return {
        name: sorted(repr(call | {"seconds": 0}) for call in test["calls"])
        for name, test in result.tests.items()
    }


def test_cpu_work_always_shows_and_the_records_are_the_same_everywhere(
    project, monkeypatch, tmp_path
):
    pytest.importorskip("xdist")
    write_project(project)
    # Accepting the wrapper itself must leave the work inside it in sight.
    options = "--gpu-allow=Wrapper:own-code", "tests"
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(project.path / "src"))
        as_source = project.record(*options, fresh=True)
    as_source.assert_outcomes(passed=2 * len(SEEDS))
    for seed in SEEDS:
        test, (leaf, job) = as_source.tests[f"test_job[cpu-{seed}]"], nested(seed, ON_CPU)
        on_cpu = {f"{c['estimator']}.{c['method']}" for c in test["calls"] if c["reason"]}
        assert (test["pct"] < 100, ON_CPU[leaf] in on_cpu) == (True, True), job
        assert as_source.tests[f"test_job[gpu-{seed}]"]["pct"] == 100, nested(seed, ON_GPU)

    site = tmp_path / "site-packages"
    install_as_wheel(project.path / "src" / "zoo", site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert without_times(project.record(*options, fresh=True)) == without_times(as_source)
    assert without_times(project.record(*options, "-n2", fresh=True)) == without_times(as_source)
