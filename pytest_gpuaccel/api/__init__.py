"""The Python API, which dispatches and records calls without pytest."""

from pytest_gpuaccel.api.explanations import Explanation, explain
from pytest_gpuaccel.api.installation import Stats, install, stats, uninstall
from pytest_gpuaccel.api.profiles import Profile, profile, region

__all__ = [
    "Explanation",
    "Profile",
    "Stats",
    "explain",
    "install",
    "profile",
    "region",
    "stats",
    "uninstall",
]
