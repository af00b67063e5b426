"""The cuml backend's predictions, against cuml.accel on a GPU."""

from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not find_spec("cuml"), reason="needs cuML: run tox -e cuml"),
]

# cuML compiles kernels as it goes, so the cases are spread over tests that xdist can overlap.
SHARDS = 5
KEEP_ONE_SHARD = """
def pytest_collection_modifyitems(items):
    items[:] = items[{shard} * len(items) // {shards} : ({shard} + 1) * len(items) // {shards}]
"""


def record(project, module, mode):
    project.write(Path(__file__).with_name(module).read_text(encoding="utf-8"), prelude="")
    return project.record("--gpu-backend=cuml", f"--gpu-mode={mode}", "--tb=line", fresh=True)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_each_case_is_placed_as_predicted(shard, project, monkeypatch):
    monkeypatch.setenv("CUML_TOLD", str(project.path / "told.jsonl"))
    project.write(KEEP_ONE_SHARD.format(shard=shard, shards=SHARDS), "conftest.py", prelude="")
    measured, predicted = (record(project, "cases.py", mode) for mode in ("gpu", "predict"))
    assert measured.calls == predicted.calls
    assert len(measured.calls) >= 15
    assert (measured.ret, predicted.ret) == (0, 0)


def test_cuml_raises_wherever_we_say_that_it_does(project):
    result = record(project, "failing_cases.py", "gpu")
    assert [name for name, test in result.tests.items() if not test.get("raised")] == []
    assert len(result.tests) == 19


def test_a_pipeline_takes_cupy_arrays_and_its_inner_estimators_add_no_call(project):
    project.write("""
        import cupy
        from sklearn.pipeline import make_pipeline
        def test_a():
            make_pipeline(StandardScaler(), Ridge()).fit(X, y).predict(X)
            Ridge().fit(cupy.asarray(X), cupy.asarray(y))
    """)
    for mode in ("gpu", "predict"):
        result = project.record("--gpu-backend=cuml", f"--gpu-mode={mode}", fresh=True)
        assert result.calls["test_a"] == {
            "StandardScaler.fit_transform gpu": 1,
            "StandardScaler.transform gpu": 1,
            "Ridge.fit gpu": 2,
            "Ridge.predict gpu": 1,
        }, mode
