import functools
import random
from dataclasses import replace

import pytest
from results_factory import random_results

from pytest_gpuaccel import GpuAccelError
from pytest_gpuaccel.reports.json_report import render
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.merging import merge
from pytest_gpuaccel.results.run import Origin


def merged_at_random(shards, rng):
    shards = list(shards)
    while len(shards) > 1:
        rng.shuffle(shards)
        shards.append(merge(shards.pop(), shards.pop()))
    return shards[0]


@pytest.mark.parametrize("seed", range(40))
def test_neither_order_nor_grouping_nor_a_repeated_shard_changes_the_result(seed):
    shards = [random_results(10 * seed + i) for i in range(4)]
    expected = render(functools.reduce(merge, shards))
    rng = random.Random(seed)
    for extra in ([], [], [shards[0]]):
        assert render(merged_at_random(shards + extra, rng)) == expected


@pytest.mark.parametrize("seed", range(20))
def test_a_run_split_in_two_merges_back_to_its_totals(seed):
    whole = random_results(seed)
    tests = list(whole.tests.items())
    halves = [replace(whole, tests=dict(tests[start::2])) for start in (0, 1)]
    assert list(merge(*halves).total) == list(whole.total)


@pytest.mark.parametrize("seed", range(20))
def test_an_overlap_never_hides_a_miss(seed):
    a, b = random_results(seed), random_results(seed + 100)

    def missed(results):
        return {test.nodeid for test, _ in results.missed_tests() if not test.xfailed}

    assert missed(merge(a, b)) == missed(a) | missed(b)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"origin": Origin("predict", "cupy")}, "predicted and measured"),
        ({"origin": Origin("gpu", "other")}, "backends"),
        ({"gate": Gate(metric="fits")}, "different metrics"),
    ],
)
def test_results_that_mean_different_things_are_refused(change, message):
    with pytest.raises(GpuAccelError, match=message):
        merge(random_results(0), replace(random_results(1), **change))
