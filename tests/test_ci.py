import runpy
from pathlib import Path

import pytest
from packaging.version import Version

CHECK = Path(__file__).parents[1] / ".ci" / "check_newest.py"


@pytest.mark.parametrize(
    ("installed", "is_held_back"), [("1.9.1", True), ("1.10.0", True), ("1.10.1", False)]
)
def test_ci_fails_under_the_newest_supported_scikit_learn(installed, is_held_back):
    published = list(map(Version, ["2.0.0", "1.10.1", "1.10.0", "1.9.1"]))
    problem = runpy.run_path(str(CHECK))["problem"](Version(installed), published)
    assert bool(problem) is is_held_back
