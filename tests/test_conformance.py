"""A quick part of scikit-learn's own tests, on the stand-in."""

import re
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
    assert problems.strip() == f"{needless}: failed in gpu mode, passed with no plugin"
    # Three failures are over 0.5 % of so few tests.
    assert ["MISSED" in row for row in figures.splitlines()[-4:]] == [True, False, False, False]
    assert done.returncode == 1


def test_a_verified_run_names_each_difference_that_is_not_listed(tmp_path):
    command = [sys.executable, RUN, "--verify", "--gpu-backend=standin", f"--keep={tmp_path}"]
    command += ["--modules", "sklearn.linear_model.tests.test_coordinate_descent"]
    command += ["-k", "test_enet_coordinate_descent_raises_convergence and not Multi"]
    differences = tmp_path / "differences.toml"
    listed = RUN.with_name("differences.toml").read_text(encoding="utf-8")
    differences.write_text(listed.replace("convergence[Lasso-*]", "convergence[Lasso-kwargs0]"))
    command.append(f"--differences={differences}")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    figures, _, problems = done.stdout.rpartition("|\n")
    assert "| differs | All |  | 2" in figures, done.stderr
    (problem,) = problems.strip().splitlines()
    assert re.search(r"\[Lasso-kwargs1\]: Lasso.fit at .*: coef_ is a float64 array", problem)
    assert (done.returncode, len(list(tmp_path.glob("calls/*.pickle")))) == (1, 2)
