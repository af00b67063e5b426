"""Print the installed scikit-learn, and fail unless it is the newest that we support."""

from __future__ import annotations

import re
import subprocess
import sys

import sklearn
from packaging.requirements import Requirement
from packaging.version import Version

from pytest_gpuaccel.compat.releases import REQUIREMENT


def published() -> list[Version]:
    """Also those that need a newer Python, since an old one hides releases too."""
    command = [sys.executable, "-m", "pip", "index", "versions", "--ignore-requires-python"]
    listing = subprocess.check_output([*command, "scikit-learn"], text=True)
    (versions,) = re.findall(r"^Available versions: (.*)", listing, re.MULTILINE)
    return list(map(Version, versions.split(", ")))


def problem(installed: Version, versions: list[Version]) -> str | None:
    newest = max(Requirement(REQUIREMENT).specifier.filter(versions))
    if installed < newest:
        return f"A dependency or this Python holds scikit-learn at {installed}, under {newest}"
    return None


def main() -> str | None:
    versions = published()
    print(f"scikit-learn {sklearn.__version__} on Python {sys.version.split()[0]}")
    print(f"The newest release is {max(versions)}, and we support {REQUIREMENT}")
    return problem(Version(sklearn.__version__), versions)


if __name__ == "__main__":
    sys.exit(main())
