"""The files that `site` runs, in a new virtual environment of this Python and of Python 3.15."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pytest_gpuaccel
from pytest_gpuaccel import child_start

ROOT = Path(__file__).parents[1]
HOOK_FILES = ("pytest_gpuaccel.pth", "pytest_gpuaccel.start")
WATCHERS = "import sys; print(sum(hasattr(each, 'awaits') for each in sys.meta_path))"


def run(python, *arguments, **variables):
    inherited = {k: v for k, v in os.environ.items() if k != child_start.VARIABLE}
    return subprocess.run(
        [python, "-I", "-Werror", *arguments],
        env=inherited | variables,
        capture_output=True,
        text=True,
        check=True,
    )


@pytest.fixture(params=[sys.executable, "python3.15"], ids=["this", "3.15"])
def python(request, tmp_path):
    if not (base := shutil.which(request.param)):
        pytest.skip(f"needs {request.param} on the PATH")
    subprocess.run([base, "-m", "venv", "--without-pip", tmp_path], check=True)
    python = shutil.which("python", path=tmp_path / ("Scripts" if os.name == "nt" else "bin"))
    site = Path(
        run(python, "-c", "import sysconfig as s; print(s.get_path('purelib'))").stdout[:-1]
    )
    (site / "a_package.pth").write_text(str(Path(pytest_gpuaccel.__file__).parents[1]))
    for name in HOOK_FILES:
        shutil.copy(ROOT / name, site)
    return python


def test_a_child_answers_once_and_with_no_warning(python, tmp_path):
    (journal := tmp_path / "journal").touch()
    orders = {child_start.VARIABLE: child_start.pack(str(journal), "[]")}
    result = run(python, "-c", WATCHERS, **orders)
    assert (result.stdout, result.stderr) == ("1\n", "")
    assert [line[:10] for line in journal.read_text().splitlines()] == ['["started"']
    # Python 3.15 tells of the deprecation only when it is verbose.
    assert "pytest_gpuaccel.pth are deprecated" not in run(python, "-v", "-c", "", **orders).stderr


def test_any_other_python_is_left_alone(python):
    result = run(python, "-c", WATCHERS)
    assert (result.stdout, result.stderr) == ("0\n", "")


def test_the_entry_point_works_by_itself(tmp_path):
    """As Python 3.15 calls it, for a machine without one."""
    (journal := tmp_path / "journal").touch()
    entry = (ROOT / "pytest_gpuaccel.start").read_text().strip()
    code = (
        f"import pkgutil, sys; sys.path.insert(0, {str(ROOT)!r}); "
        f"pkgutil.resolve_name({entry!r})(); {WATCHERS}"
    )
    orders = {child_start.VARIABLE: child_start.pack(str(journal), "[]")}
    assert run(sys.executable, "-S", "-c", code).stdout == "0\n"
    assert run(sys.executable, "-S", "-c", code, **orders).stdout == "1\n"
