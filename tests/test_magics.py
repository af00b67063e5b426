"""The example notebook and more cells, in one real kernel."""

from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

NOTEBOOK = Path(__file__).parents[1] / "examples" / "profiling.ipynb"
MORE = {
    "raises": "%%gpuaccel.line_profile kept\n\nRidge().fit(images, digits)\n1 / 0",
    "kept": "[(line.line, line.gpu_calls) for line in kept.lines]",
    "bad argument": "%%gpuaccel.profile --fast\npass",
    "unloaded": "%unload_ext pytest_gpuaccel\n'gpuaccel.profile' in get_ipython().magics_manager"
    ".magics['cell']",
}


def shown(cell, kind="text/plain"):
    return "\n".join(output.get("data", {}).get(kind, "") for output in cell.outputs)


def test_the_notebook_runs_and_shows_each_profile(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("GPUACCEL_MODE", "predict")
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    tagged = {"tags": ["raises-exception"]}
    more = {name: nbformat.v4.new_code_cell(text, metadata=tagged) for name, text in MORE.items()}
    ridge, forest, models = (cell for cell in notebook.cells if cell.source.startswith("%%"))
    notebook.cells += more.values()
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)

    site = f"at In[{ridge.execution_count}]:3"
    for kind in ("text/plain", "text/html"):
        assert all(each in shown(ridge, kind) for each in ("predicted", "positive=True", site))
        assert "forest.fit(train, train_digits)" in shown(forest, kind)
        assert all(each in shown(models, kind) for each in ("LogisticRegression", "KMeans"))
    assert float(forest.outputs[-1].data["text/plain"]) > 0.9
    assert more["raises"].outputs[-1].ename == "ZeroDivisionError"
    assert shown(more["kept"]) == "[(3, 1), (4, 0)]"
    assert "UsageError: expected [--kernels]" in str(more["bad argument"].outputs)
    assert shown(more["unloaded"]) == "False"
