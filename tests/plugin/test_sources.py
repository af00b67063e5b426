"""One placement, one site and one baseline, wherever the code is installed."""

import sys

import pytest
from wheels import install_as_wheel

MODEL = """
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
class Model(BaseEstimator):
    def fit(self, X, y):
        Ridge().fit(X, y)
        return Ridge(positive=True).fit(X, y)
def train(X, y): return Ridge(positive=True).fit(X, y)
"""
TEST = """
from shop.model import Model
def test_a(): Model().fit(X, y)
"""
UPDATE = "--gpu-baseline=base.txt", "--gpu-baseline-update"


def write_package(project, folder, name="shop"):
    project.write("", f"{folder}/{name}/__init__.py", prelude="")
    project.write(MODEL, f"{folder}/{name}/model.py", prelude="")
    return project.path / folder / name


@pytest.fixture
def import_from(monkeypatch):
    """Replaces the folder given before, in this process and in new ones."""
    others = sys.path.copy()

    def use(folder):
        monkeypatch.setattr(sys, "path", [str(folder), *others])
        monkeypatch.setenv("PYTHONPATH", str(folder))

    return use


def sites(result):
    return {(c["estimator"], c["target"], c["site"]) for c in result.tests["test_a"]["calls"]}


def expected(file, test="test_a.py"):
    return {
        ("Ridge", "gpu", f"{file}:6"),
        ("Ridge", "cpu", f"{file}:7"),
        ("Model", "cpu", f"{test}:9"),
    }


@pytest.mark.parametrize("installed_in", [".tox/py/lib/site-packages", "target"])
@pytest.mark.parametrize("folder", ["src", "libs/shop/backend"])
def test_the_projects_own_wheel_counts_as_its_checkout(folder, installed_in, project, import_from):
    package = write_package(project, folder)
    project.write("", f"{folder}/../pyproject.toml", prelude="")
    project.write(TEST)
    import_from(package.parent)
    assert sites(project.record(*UPDATE, "test_a.py")) == expected(f"{folder}/shop/model.py")

    install_as_wheel(package, project.path / installed_in)
    import_from(project.path / installed_in)
    result = project.record("--gpu-baseline=base.txt", "test_a.py", fresh=True)
    assert (result.ret, sites(result)) == (0, expected(f"{folder}/shop/model.py"))
    assert result.report["baseline"]["unseen"] == []


@pytest.mark.parametrize("known_by", ["repository", "origin", "option"])
def test_a_monorepos_other_project_has_one_name_editable_or_installed(
    known_by, project, import_from, tmp_path
):
    package = write_package(project, "libs/shop/src")
    project.write("", "libs/shop/pyproject.toml", prelude="")
    project.write(TEST, "services/api/test_a.py")
    if known_by == "repository":
        (project.path / ".git").mkdir()
    options = ["services/api", "--rootdir=services/api"]
    options += ["--gpu-source=shop"] * (known_by == "option")
    import_from(package.parent)
    assert sites(project.record(*options)) == expected(".../shop/model.py")

    origin = package.parents[1] if known_by == "origin" else None
    install_as_wheel(package, tmp_path / "site-packages", built_from=origin)
    import_from(tmp_path / "site-packages")
    result = project.record(*options, "-n1", fresh=True)
    assert sites(result) == expected(".../shop/model.py")


def test_a_librarys_calls_count_at_the_users_line_unless_it_is_named(
    project, import_from, tmp_path
):
    install_as_wheel(write_package(project, "elsewhere/deep"), tmp_path / "site-packages")
    import_from(tmp_path / "site-packages")
    project.write(TEST)
    at_the_test = {(name, target, "test_a.py:9") for name, target, _ in expected("")}
    assert sites(project.record()) == at_the_test
    project.pytester.makeini("[pytest]\ngpu_source = shop  # our own, from the index")
    result = project.record(fresh=True)
    assert sites(result) == expected(".../shop/model.py")
    assert (
        result.report["sources"][".../shop/model.py:7"] == "return Ridge(positive=True).fit(X, y)"
    )


def test_naming_a_package_passes_over_the_projects_others(project):
    write_package(project, ".")
    project.write(
        "from shop.model import train as inner\ndef train(X, y): inner(X, y)", "app/__init__.py", ""
    )
    project.write("import app\ndef test_a(): app.train(X, y)")
    assert sites(project.record("--gpu-source=app")) == {("Ridge", "cpu", "app/__init__.py:2")}


@pytest.mark.parametrize("name", ["src/shop", "my-shop", "missing", "shop.missing", ""])
def test_a_bad_package_name_is_a_one_line_usage_error(name, project):
    write_package(project, "src")
    result = project.run("--gpu-accel", f"--gpu-source={name}")
    (line,) = filter(None, result.errlines)
    assert (result.ret, line.startswith("ERROR: --gpu-source: "), repr(name) in line) == (
        4,
        True,
        True,
    )


@pytest.mark.parametrize("load", ["import_module(f'{name}.train')", "run_path(f'{name}/train.py')"])
def test_two_files_of_one_name_outside_the_rootdir_are_told_apart(load, project, monkeypatch):
    for name in ("liba", "libb"):
        project.write("cpu()", f"{name}/train.py")
    project.write(
        f"""
        import os
        from importlib import import_module
        from runpy import run_path
        def test_a():
            for name in os.environ["LIBS"].split(): {load}
        """,
        "tests/test_a.py",
    )
    project.pytester.syspathinsert()
    monkeypatch.setenv("LIBS", "liba")
    assert project.run("tests", "--rootdir=tests", *UPDATE).ret == 0
    for names in ("liba libb", "libb"):
        monkeypatch.setenv("LIBS", names)
        result = project.record("tests", "--rootdir=tests", UPDATE[0])
        (new,) = result.report["baseline"]["new"]
        assert (result.ret, new["file"].endswith("/libb/train.py")) == (1, True)


NAMESAKES = """
import first.model, second.model
def test_a():
    first.model.Model().fit(X, y)
    second.model.Model().fit(X, y)
"""


def test_two_classes_of_one_name_are_told_apart_in_rows_and_patterns(project):
    write_package(project, ".", "first"), write_package(project, ".", "second")
    project.write(NAMESAKES)
    text = " ".join(project.run("--gpu-report=term-full").stdout.str().split())
    for name in ("first.model.Model", "second.model.Model"):
        assert (f"{name}.fit - - 1" in text, f"--gpu-allow={name}:own-code" in text) == (True, True)
    for pattern, left in {"first.Model": 3, "first.model.Model.fit": 3, "Model": 2}.items():
        result = project.record(f"--gpu-allow={pattern}")
        assert result.report["totals"]["cpu_calls"] == left
        assert ("matches 2 classes" in result.stdout.str()) is (left == 2)


def test_a_users_class_is_told_from_scikit_learns_of_the_same_name(project):
    project.write(
        """
        def test_a():
            class Ridge(BaseEstimator):
                def fit(self): pass
            Ridge().fit(), cpu(), cpu()
        from sklearn.base import BaseEstimator
        """
    )
    for pattern, left in {
        "sklearn.Ridge": 1,
        "sklearn.linear_model.Ridge.fit": 1,
        "test_a.Ridge": 2,
    }.items():
        assert project.record(f"--gpu-allow={pattern}").report["totals"]["cpu_calls"] == left


def test_a_namesake_is_new_to_a_baseline_and_a_renamed_module_is_not(project):
    first, second = write_package(project, ".", "first"), write_package(project, ".", "second")
    options = "--gpu-allow=Ridge", UPDATE[0]
    project.write("import first.model\ndef test_a(): first.model.Model().fit(X, y)")
    project.run(*options, UPDATE[1])
    project.write("import second.model\ndef test_a(): second.model.Model().fit(X, y)")
    assert project.run(*options).ret == 1
    (first / "model.py").rename(second / "moved.py")
    assert project.run(*options).ret == 0
