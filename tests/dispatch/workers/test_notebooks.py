"""A kernel's calls count under the name of its notebook."""

import json
from importlib.util import find_spec

import pytest

from pytest_gpuaccel.dispatch import notebooks
from pytest_gpuaccel.dispatch.workers import jupyter

CELLS = (
    "from sklearn.linear_model import Ridge",
    "X, y = [[0.0], [1.0]], [0.0, 1.0]\nRidge(positive=True).fit(X, y);",
)


@pytest.fixture
def write_notebook(project, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(project.path / "ipython"))

    def write(name, *sources):
        cell = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = {
            "cells": [cell | {"source": source} for source in sources],
            "metadata": {"kernelspec": kernel},
            "nbformat": 4,
            "nbformat_minor": 4,
        }
        project.write(json.dumps(notebook), name, prelude="")

    return write


def require(*names):
    if missing := [name for name in names if not find_spec(name)]:
        pytest.skip(f"needs {missing[0]}")


def sites(result):
    return sorted(call["site"] for test in result.report["tests"] for call in test["calls"])


@pytest.mark.parametrize(
    ("plugin", "options", "cells"),
    [
        ("nbmake", ["--nbmake"], (2, 3)),
        # It keeps no history, so its kernel numbers every cell 1.
        ("nbval", ["--nbval-lax", "--nbval-current-env"], (1, 1)),
    ],
    ids=["nbmake", "nbval"],
)
@pytest.mark.usefixtures("every_plugin")
def test_each_notebook_is_under_its_own_name_and_loses_nothing(
    plugin, options, cells, project, write_notebook
):
    require(plugin)
    write_notebook("notebooks/a.ipynb", *CELLS)
    write_notebook("notebooks/b.ipynb", "inserted = 1", *CELLS)
    result = project.record(*options, "--gpu-min-pct=0", "--gpu-fail-under=0", fresh=True)
    assert result.ret == 0
    assert sites(result) == [
        f"notebooks/{name}.ipynb:In[{cell}]:2" for name, cell in zip("ab", cells, strict=True)
    ]


def test_a_notebook_that_a_test_runs_is_named_where_it_came_from_a_file(project, write_notebook):
    require("nbclient")
    write_notebook("a.ipynb", *CELLS)
    in_worker = "def fit(): Ridge().fit([[0.0], [1.0]], [0.0, 1.0])\nimport joblib; joblib.Parallel(2)([joblib.delayed(fit)()])"
    write_notebook("b.ipynb", CELLS[0], in_worker)
    project.write(
        """
        import nbclient, nbformat, pathlib
        def test_two_open_at_once():
            with open("a.ipynb") as file:
                both = nbformat.read(file, 4), nbformat.read(pathlib.Path("b.ipynb"), 4)
            for notebook in both: nbclient.execute(notebook)
        def test_from_text(): nbclient.execute(nbformat.reads(pathlib.Path("a.ipynb").read_text(), 4))
        """,
        prelude="",
    )
    result = project.record("--gpu-min-pct=0", fresh=True)
    result.assert_outcomes(passed=2)
    assert sites(result) == ["In[2]:2", "a.ipynb:In[2]:2", "b.ipynb:In[?]:1"]


def test_papermill_names_its_input(project, write_notebook):
    require("papermill")
    write_notebook("a.ipynb", *CELLS)
    project.write(
        """
        import papermill, subprocess, sys
        def test_function(): papermill.execute_notebook("a.ipynb", "out.ipynb")
        def test_command(): subprocess.run([sys.executable, "-m", "papermill", "a.ipynb", "out.ipynb"], check=True)
        """,
        prelude="",
    )
    result = project.record("--gpu-min-pct=0", fresh=True)
    result.assert_outcomes(passed=2)
    assert sites(result) == ["a.ipynb:In[2]:2"] * 2


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("jupyter execute a.ipynb", "docs/a.ipynb"),
        ("jupyter nbconvert --execute --output b.ipynb ../../a.ipynb", "../a.ipynb"),
        ("jupyter execute a.ipynb b.ipynb", None),
        ("python a.py", None),
    ],
)
def test_a_command_names_its_notebook_where_it_has_only_one(command, expected, tmp_path):
    notebook = jupyter.notebook_for(command.split(), tmp_path / "docs")
    assert notebooks.name_of(notebook, tmp_path) == expected
