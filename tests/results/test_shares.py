import random
from fractions import Fraction

import pytest

from pytest_gpuaccel.reports.wording import percentage
from pytest_gpuaccel.results.patterns import matches
from pytest_gpuaccel.results.records import Reason, Record
from pytest_gpuaccel.results.shares import Share

REASON = Reason("host-only", "message", "hint")


def test_only_an_exact_share_shows_as_0_or_100():
    assert [
        (s.pct, percentage(s)) for s in (Share(10**7, 1), Share(1, 10**7), Share(3, 0), Share(0, 3))
    ] == [
        (99.99, "99.9%"),
        (0.01, "<0.1%"),
        (100, "100%"),
        (0, "0%"),
    ]
    assert Share(0, 0).pct is None


def test_thresholds_are_compared_before_rounding():
    rng = random.Random(0)
    for _ in range(2000):
        gpu, cpu, tenths = rng.randrange(1001), rng.randrange(1, 30), rng.randrange(1001)
        share = Share(gpu, cpu)
        reached = Fraction(gpu, gpu + cpu) >= Fraction(tenths, 1000)
        assert share.reaches(tenths / 10) == reached
        assert (float(percentage(share).strip("<%")) >= tenths / 10) == reached
    assert all(Share(n, 1000 - n).reaches(n / 10) for n in range(1001))


@pytest.mark.parametrize(
    ("pattern", "on_cpu", "on_gpu"),
    [
        ("Ridge", True, True),
        ("Ridge*.fit", True, True),
        ("*.predict", False, False),
        ("*:host-only", True, False),
        ("Ridge.fit:*", True, False),
        ("Ridge:subclass", False, False),
        ("ridge", False, False),
        ("Rid", False, False),
    ],
)
def test_patterns(pattern, on_cpu, on_gpu):
    record = Record("Ridge", "fit", "cpu", "a.py:1", REASON, None, 1, 0.1)
    assert matches(pattern, record) == on_cpu
    assert matches(pattern, record._replace(target="gpu", reason=None)) == on_gpu
