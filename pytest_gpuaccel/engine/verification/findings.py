"""What verification concludes about one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, get_args

from pytest_gpuaccel.results.records import Outcome


class Finding(NamedTuple):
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
    return Finding("as-good", cause)


def unverifiable(cause: str) -> Finding:
    return Finding("unverifiable", cause)


def differs(*gaps: str) -> Finding:
    return Finding("differs", "; ".join(gaps))


def unless(gaps: Sequence[str], otherwise: Finding = SAME) -> Finding:
    """A difference if there are gaps."""
    return differs(*gaps) if gaps else otherwise


def worst(*findings: Finding) -> Finding:
    return max(findings, key=lambda finding: finding.severity)


ARBITRARY_DIRECTIONS = as_good("directions of equal variance, or their signs, are arbitrary")
