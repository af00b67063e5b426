"""A Python without the plugin loses records if it imports scikit-learn, and only then."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import sklearn

import pytest_gpuaccel
from pytest_gpuaccel.child_site import sitecustomize
from pytest_gpuaccel.dispatch.workers import commands

WORK = """
import os, subprocess, sys
OTHER, BARE = os.path.abspath("other/bin/python"), os.path.abspath("bare/bin/python")
def sh(line, **options): return subprocess.run(line, shell=isinstance(line, str), check=True, **options)
def via(python, code): sh([python, "-c", f"import os, subprocess; OTHER = {OTHER!r}; {code}"])
"""
LOSSES = {
    "direct": "sh([OTHER, 'fit.py'])",
    "after_cd": "sh('cd . && other/bin/python fit.py')",
    "system": "assert os.system('cd . && other/bin/python fit.py') == 0",
    "console_script": "sh(['./train'])",
    "shell_script": "sh(['./launch'], env={})",
    "posix_spawn": "os.waitpid(os.posix_spawn('./launch', ['launch'], os.environ), 0)",
    "fork_and_exec": "os.spawnve(os.P_WAIT, './launch', ['launch'], {})",
    "inherited": "via(BARE, 'subprocess.run([OTHER, \"fit.py\"])')",
    "copied_environment": "via(BARE, 'subprocess.run([OTHER, \"fit.py\"], env=os.environ.copy())')",
    "changed_path": 'via(BARE, \'os.environ["PYTHONPATH"] = "src"; os.system("./launch")\')',
    "exec": "via(BARE, 'os.execvpe(OTHER, [OTHER, \"fit.py\"], os.environ)')",
    "below_the_plugin": "via(sys.executable, 'subprocess.run([\"./launch\"], env={})')",
    # These cannot be watched from inside.
    "isolated": "sh([BARE, '-I', '-c', 'import runpy'])",
    "no_environment": "sh('cd . && bare/bin/python -BE -c pass')",
    "replaced_path": "sh('cd . && PYTHONPATH=src bare/bin/python -c pass')",
    "isolated_script": "sh(['./isolated'])",
}
HARMLESS = {
    "nothing": "sh([OTHER, '-c', 'pass'])",
    "after_cd": "sh('cd . && other/bin/python -c pass')",
    "search": "via(OTHER, 'import importlib.util as u; assert u.find_spec(\"sklearn\")')",
    "failed_import": "assert subprocess.run([BARE, 'fit.py']).returncode == 1",
    "mere_argument": "sh('echo python fit.py; true || python fit.py')",
    "not_found": "assert os.system('./python3 -I fit.py')",
}


@pytest.fixture
def pythons(project):
    """`other` has scikit-learn and `bare` has nothing. Neither runs our start-up hook."""
    for name in ("other", "bare"):
        venv.create(project.path / name, symlinks=True)
    site = next(project.path.glob("other/lib/*/site-packages"))
    (site / "shared.pth").write_text(str(Path(sklearn.__file__).parents[1]))
    return project.path / "other/bin/python", project.path / "bare/bin/python"


def test_the_loss_follows_the_import_through_any_launcher(pythons, project, run_each):
    other, bare = pythons
    # What matters is the import, so a stand-in spares each launch the seconds of a real one.
    project.write("import sklearn.base", "light/sklearn/__init__.py", prelude="")
    project.write("", "light/sklearn/base.py", prelude="")
    fit = "import sys; sys.path.insert(0, 'light' * ('other' in sys.prefix)); import sklearn"
    project.write(fit, "fit.py", prelude="")
    scripts = {
        "train": f"#!{other}\n{fit}",
        "launch": f"#!/bin/sh\nexec {other} fit.py",
        "isolated": f"#!{bare} -I\n",
    }
    for name, text in scripts.items():
        project.write(text, name, prelude="")
        (project.path / name).chmod(0o755)
    losses = LOSSES | {"real_fit": "via(OTHER, 'import work; work.cpu()')"}
    statements = losses | {f"fine_{name}": code for name, code in HARMLESS.items()}
    result = run_each(statements, "--gpu-min-pct=0", work=WORK)
    assert {name: test["miss"] for name, test in result.tests.items()} == {
        f"test_{name}": "lost-records" if name in losses else None for name in statements
    }
    result.assert_outcomes(failed=len(losses), passed=len(HARMLESS))
    result.stdout.fnmatch_lines(["*imported scikit-learn, and lacks pytest-gpuaccel*"])


VIEW = (
    "import os, sys; print(repr((sys.path, os.environ.get('PYTHONPATH'), "
    "getattr(sys.modules.get('sitecustomize'), '__file__', '').rstrip('c'))))"
)


@pytest.mark.parametrize("which", ["bare", sys.executable, "python2.7"], ids=["bare", "own", "2.7"])
def test_a_python_sees_its_own_path_and_runs_its_own_sitecustomize(which, pythons, project):
    python = pythons[1] if which == "bare" else shutil.which(which)
    if not python or subprocess.run([python, "-c", ""], capture_output=True).returncode:
        pytest.skip(f"needs {which} on the PATH")
    project.write("print('customized')", "custom/sitecustomize.py", prelude="")

    # Python 2 takes an empty one for the working directory, and no Python 3 does.
    paths = ["custom", f"a{os.pathsep}", *[""] * (which != "python2.7")]

    def views():
        for given in ({}, *({"PYTHONPATH": path} for path in paths)):
            env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
            done = subprocess.run([python, "-c", VIEW], env=env | given, capture_output=True)
            yield done.stdout, done.stderr

    expected = list(views())
    with pytest_gpuaccel.profile(mode="predict") as profile:
        assert list(views()) == expected
    assert expected[1][0].startswith(b"customized")
    assert "lost" not in str(profile)


@pytest.mark.parametrize("path", [None, "", "a", os.pathsep, f"a{os.pathsep}b"])
def test_our_folder_is_added_once_and_comes_off_without_a_trace(path):
    added = sitecustomize.with_folder(path)
    assert added.startswith(sitecustomize.FOLDER)
    assert sitecustomize.with_folder(added) == added
    assert sitecustomize.without_folder(added) == path


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("A=1 python x.py", True),
        (["sh", "-c", "cd .&&python3.12 -sS x.py"], True),
        ("uv run python -I x.py", True),
        ("true; env -i python x.py", True),
        ("true && python x.py -I", False),
        ("which python", False),
        ("python --version", False),
        ("echo 'open", False),
        (None, False),
    ],
)
def test_no_report_is_a_loss_only_where_a_python_must_have_run(command, expected):
    assert commands.runs_python(command, None, []) is expected
