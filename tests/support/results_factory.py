"""Seeded random results, and hostile text, for the tests of reports."""

import random

from pytest_gpuaccel.results.baseline import Comparison, Entry
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import Check, Ledger, Reason, Record
from pytest_gpuaccel.results.run import Origin, RunResults, TestResult

AWKWARD_TEXT = [
    "<script>document.title='run'</script>",
    "a|b",
    "\x1b[2Jcleared",
    '"><img src=x onerror="document.title=1">',
    "`tick` **bold** _it_ [link](x) ![i](x) ~~s~~ $m$ \\| &amp; </code> ]]>",
    "two\nlines\r\0\u202e\ud800",
    "{{ 7 * 7 }} # 100%41",
]


def fallback(estimator, seconds, site="a.py:1", message="it is slow", detail=""):
    reason = Reason("no-implementation", message, "use another", detail)
    return Record(estimator, "fit", "cpu", site, reason, None, 1, seconds)


def results_of(records_by_test):
    tests = {
        nodeid: TestResult(nodeid, Gate(80), Ledger(records), judged=True)
        for nodeid, records in records_by_test.items()
    }
    return RunResults(Origin("predict", "cupy"), tests=tests)


def awkward_results(text):
    results = results_of({f"a.py::test[{text}]": [fallback(text, 1, f"{text}.py:1", text)]})
    (test,) = results.tests.values()
    test.own.add_check(Check("unverifiable", f"Ridge.fit at {text}.py:1", text))
    results.sources[f"{text}.py:1"] = text
    results.baseline = Comparison(text, (Entry(text, text, "fit", "code"),), (), None)
    return results


def random_ledger(rng):
    ledger = Ledger(lost=["a worker died"] * (rng.random() < 0.03))
    for _ in range(rng.randrange(5)):
        record = fallback(rng.choice("ABC"), rng.random(), f"a.py:{rng.randrange(3)}")
        record = record._replace(method=rng.choice(["fit", "predict"]), count=rng.randrange(1, 9))
        target = rng.choice(["gpu", "gpu", "cpu", "cpu", "raised", "container"])
        if target != "cpu":
            record = record._replace(
                target=target, reason=None, error="E" if target == "raised" else None
            )
        ledger.merge_from(Ledger([record]))
        if target == "gpu":
            outcome = ("same", "as-good", "unverifiable")[record.count % 3]
            ledger.add_check(Check(outcome, f"{record.name} at {record.site}"), record.count)
    return ledger


def random_results(seed):
    """Different seeds overlap in some tests and fixtures, as real shards can."""
    rng = random.Random(seed)
    selection = Selection(allow=("C", "Unused"))
    shared = {f"fixture {i}": random_ledger(rng) for i in rng.sample(range(5), 3)}
    tests = {}
    for nodeid in (f"a.py::test_{i}" for i in rng.sample(range(20), rng.randrange(8))):
        gate = Gate(
            rng.choice([None, 0, 66.6]),
            rng.choice(["calls", "fits", "time"]),
            selection,
            rng.random() < 0.5,
        )
        used = {key: shared[key] for key in rng.sample(sorted(shared), rng.randrange(3))}
        tests[nodeid] = TestResult(
            nodeid,
            gate,
            random_ledger(rng),
            used,
            random_ledger(rng),
            rng.random() < 0.9,
            rng.random() < 0.1,
        )
    entries = [Entry("a.py", name, "fit", "code") for name in "ABCD"]
    new, unseen = (tuple(sorted(rng.sample(entries, 2))) for _ in "12")
    return RunResults(
        Origin("gpu", "cupy", rng.choice(["H100", "A100"])),
        Gate(rng.choice([None, 50, 80]), "calls", selection),
        rng.random() < 0.5,
        tests,
        shared,
        rng.random(),
        {"a.py:1": rng.choice(["fit()", "model.fit()"])},
        rng.choice([None, Comparison("base.txt", new, unseen, None, rng.random() < 0.3)]),
    )
