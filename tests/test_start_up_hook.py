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


def test_a_child_reports_once_and_with_no_warning(python, tmp_path):
    (child_log := tmp_path / "journal").touch()
    config = {child_start.VARIABLE: child_start.pack(str(child_log), "", "[]")}
    result = run(python, "-c", WATCHERS, **config)
    assert (result.stdout, result.stderr) == ("1\n", "")
    assert [line[:10] for line in child_log.read_text().splitlines()] == ['["started"']
    # Python 3.15 tells of the deprecation only when it is verbose.
    assert "pytest_gpuaccel.pth are deprecated" not in run(python, "-v", "-c", "", **config).stderr


def test_any_other_python_is_left_alone(python):
    result = run(python, "-c", WATCHERS)
    assert (result.stdout, result.stderr) == ("0\n", "")


def test_the_entry_point_works_by_itself(tmp_path):
    """As Python 3.15 calls it, for a machine without one."""
    (child_log := tmp_path / "journal").touch()
    entry = (ROOT / "pytest_gpuaccel.start").read_text().strip()
    code = (
        f"import pkgutil, sys; sys.path.insert(0, {str(ROOT)!r}); "
        f"pkgutil.resolve_name({entry!r})(); {WATCHERS}"
    )
    config = {child_start.VARIABLE: child_start.pack(str(child_log), "", "[]")}
    assert run(sys.executable, "-S", "-c", code).stdout == "0\n"
    assert run(sys.executable, "-S", "-c", code, **config).stdout == "1\n"


def test_an_entry_point_outside_the_package_is_never_imported():
    name = child_start.entry_point_of(child_start.pack)
    assert child_start.load_entry_point(name) is child_start.pack
    with pytest.raises(ValueError, match="is not in pytest_gpuaccel"):
        child_start.load_entry_point("json:loads")
