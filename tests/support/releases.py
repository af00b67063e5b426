"""Marks for what only some releases of scikit-learn have."""

import pytest
import sklearn
from packaging.version import Version

RELEASE = Version(sklearn.__version__).release[:2]


def since(release):
    is_older = Version(release).release > RELEASE
    return pytest.mark.skipif(is_older, reason=f"new in scikit-learn {release}")


def before(release):
    is_gone = Version(release).release <= RELEASE
    return pytest.mark.skipif(is_gone, reason=f"gone in scikit-learn {release}")
