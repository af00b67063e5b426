"""What the manual generates is current, and what CONTRIBUTING.md shows works."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import emulator

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def test_the_support_table_is_the_planners():
    table = runpy.run_path(str(DOCS / "scripts" / "support_table.py"))["render"]()
    assert "| `Ridge` |" in table
    assert table == (DOCS / "support.md").read_text(encoding="utf-8")


def test_the_chart_and_the_readme_show_the_benchmarks_figures():
    chart = runpy.run_path(str(DOCS / "scripts" / "speedup_chart.py"))["render"]()
    assert "Ridge().fit" in chart
    assert chart == (DOCS / "images" / "speedups.svg").read_text(encoding="utf-8")
    page, readme = (
        path.read_text("utf-8") for path in (DOCS / "benchmarks.md", ROOT / "README.md")
    )
    headlines = re.findall(r"^\| .* \| [\d.]+x \|$", readme, re.MULTILINE)
    assert headlines
    assert [row for row in headlines if row not in page] == []


def test_the_worked_example_passes_the_tests_of_every_estimator(tmp_path):
    for folder in ("pytest_gpuaccel", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    emulator.CACHE.mkdir(parents=True, exist_ok=True)
    (tmp_path / "build").symlink_to(emulator.CACHE.parent)
    guide = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    files = re.findall(r"^```python\n# (\S+\.py)\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
    assert len({Path(name).parent for name, _ in files if name.startswith("pytest_gpuaccel")}) == 1
    for name, source in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source, encoding="utf-8")

    command = [sys.executable, "-m", "pytest", "-q", "tests/engine", "-kRBFSampler", "-mnot gpu"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 40
