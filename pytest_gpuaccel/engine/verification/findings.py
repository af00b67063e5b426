"""What verification concludes about one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, get_args

from pytest_gpuaccel.results.records import Outcome


class Finding(NamedTuple):
    """An outcome, and the cause of any but the same result."""

    outcome: Outcome
    # Only that of a difference may hold figures, since calls are tallied by the others.
    cause: str = ""

    @property
    def agrees(self) -> bool:
        return self.outcome in ("same", "as-good")

    @property
    def severity(self) -> int:
        return get_args(Outcome).index(self.outcome)


SAME = Finding("same")


def as_good(cause: str) -> Finding:
    """Conclude that the result is another one, for a rightful cause, and as good."""
    return Finding("as-good", cause)


def unverifiable(cause: str) -> Finding:
    """Conclude that scikit-learn gives nothing to hold the result to."""
    return Finding("unverifiable", cause)


def differs(*gaps: str) -> Finding:
    """Conclude that the result is wrong. Each of `gaps` says in words what differs."""
    return Finding("differs", "; ".join(gaps))


def differs_if_any(gaps: Sequence[str], otherwise: Finding = SAME) -> Finding:
    """Conclude a difference if there are gaps, and otherwise the given finding."""
    return differs(*gaps) if gaps else otherwise


def worst(*findings: Finding) -> Finding:
    """Return the most severe."""
    return max(findings, key=lambda finding: finding.severity)


ARBITRARY_DIRECTIONS = as_good("directions of equal variance, or their signs, are arbitrary")
