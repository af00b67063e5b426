"""A quick part of scikit-learn's own tests, on the stand-in."""

import subprocess
import sys
from pathlib import Path

from releases import since

RUN = Path(__file__).parents[1] / "conformance" / "run.py"

# differences.toml lists nothing for earlier ones.
pytestmark = since("1.9")


def test_linear_regression_passes_but_for_the_listed_and_a_needless_entry_is_an_error(tmp_path):
    needless = "linear_model/tests/test_base.py::test_fit_intercept"
    differences = tmp_path / "differences.toml"
    differences.write_text(
        RUN.with_name("differences.toml").read_text(encoding="utf-8")
        + f'[[difference]]\nreason = "none"\ntests = ["{needless}"]\n'
    )
    modules = (
        "linear_model.tests.test_base",
        "tests.test_pipeline",
        "preprocessing.tests.test_common",
    )
    command = [sys.executable, RUN, "--gpu-backend=standin", f"--differences={differences}"]
    command += ["--modules", *(f"sklearn.{module}" for module in modules)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    figures, _, problems = done.stdout.rpartition("|\n")
    assert "no GPU" in figures, done.stderr
    assert problems.strip() == f"{needless}: failed in gpu mode, passed on stock"
    # Three failures are over 0.5 % of so few tests.
    assert ["MISSED" in row for row in figures.splitlines()[-4:]] == [True, False, False, False]
    assert done.returncode == 1
