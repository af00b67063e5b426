import re

import pytest
from results_factory import fallback, results_of

from pytest_gpuaccel.reports import terminal
from pytest_gpuaccel.reports.layout import columns_of
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.records import Record
from pytest_gpuaccel.results.run import Origin


def test_the_whole_summary():
    on_gpu = Record("Ridge", "fit", "gpu", "a.py:1", None, None, 3, 0.25)
    raised = Record("PCA", "fit", "raised", "a.py:9", None, "ValueError", 1, 0.5)
    results = results_of(
        {
            "a.py::test_a": [on_gpu, fallback("Quick", 0.002), raised],
            "a.py::test_b": [fallback("Slow", 1.5), fallback("Slow", 1.5, "b.py:7")],
        }
    )
    results.origin = Origin("gpu", "cupy", "NVIDIA H100")
    results.startup_seconds = 1.25
    results.gate = Gate(60)
    assert terminal.summary(results).text() == (
        """\
Measured on NVIDIA H100; 1.25 s of start-up is left out.

Method                                  GPU calls  GPU time  CPU calls  CPU time
Slow.fit                                        -         -          2    3.00 s
Quick.fit                                       -         -          1    2.0 ms
Ridge.fit                                       3    250 ms          -         -

Fallbacks, the most CPU time first
  Slow: it is slow [no-implementation]
    2 calls (fit), 3.00 s, at a.py:1 (+1 more)
    hint: use another
  Quick: it is slow [no-implementation]
    1 call (fit), 2.0 ms, at a.py:1
    hint: use another

2 tests under threshold
  a.py::test_b: 0% of calls (0 of 2) on the GPU, needs 80%
  a.py::test_a: 75% of calls (3 of 4) on the GPU, needs 80%

Counted on neither side: 1 call that raised: see --gpu-report=term-full
Total on GPU: 50% of calls (3 of 6), 50% of fits (3 of 6), 7.6% of time in
  counted calls, no wall time
FAILED: whole run: 50% of calls (3 of 6) on the GPU, needs 60%"""
    )


def test_five_thousand_tests_fit_on_a_screen_and_term_full_lists_them_all():
    results = results_of(
        {
            f"tests/test_{i}.py::test_it": [fallback(f"Model{i % 300}", i, f"a.py:{i}")]
            for i in range(5000)
        }
    )
    assert len(terminal.summary(results).lines) <= 45
    full = terminal.summary(results, full=True).text()
    assert all(nodeid in full for nodeid in list(results.tests)[::97])
    assert full.count("hint:") == 300


@pytest.mark.parametrize(
    "text", ["x" * 300, "模型" * 70, "a\x1b[2Jb\rc\nd\u202e", "long words " * 30]
)
def test_users_text_stays_text_within_80_columns(text):
    results = results_of({f"a.py::test[{text}]": [fallback(text, 1, f"{text}.py:1", text)]})
    lines = [line.text for line in terminal.summary(results).lines]
    assert max(map(columns_of, lines)) <= 80
    assert all(line.isprintable() for line in lines)


def test_color_changes_no_word(project):
    project.write("@pytest.mark.require_gpu\ndef test_a(): gpu(); cpu()")

    def summary(colour):
        text = project.run(f"--color={colour}").stdout.str()
        return text[text.index("Predicted: ") : text.index("Predicted on GPU")]

    def words(text):
        return re.sub(r"\x1b\[[\d;]*m|[\d.]+ m?s", "", text).split()

    coloured, plain = summary("yes"), summary("no")
    assert "\x1b[31m" in coloured
    assert "\x1b" not in plain
    assert sorted(words(coloured)) == sorted(words(plain))


@pytest.mark.parametrize(("text", "columns"), [("abc", 3), ("模型", 4), ("cafe\u0301", 4)])
def test_a_wide_character_takes_two_columns_and_a_combining_one_none(text, columns):
    assert columns_of(text) == columns
