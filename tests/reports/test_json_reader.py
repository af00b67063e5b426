import json
import random
from pathlib import Path

import pytest
from results_factory import AWKWARD_TEXT, awkward_results, random_results

from pytest_gpuaccel import GpuAccelError
from pytest_gpuaccel.reports import json_reader, json_report, kinds
from pytest_gpuaccel.settings import REPORT_KINDS

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def read(tmp_path):
    def read_bytes(data):
        (tmp_path / "report.json").write_bytes(data if isinstance(data, bytes) else data.encode())
        return json_reader.read(tmp_path / "report.json")

    return read_bytes


@pytest.mark.parametrize(
    "results", [*map(random_results, range(40)), *map(awkward_results, AWKWARD_TEXT)]
)
def test_any_results_fit_the_schema_and_survive_the_round_trip(results, read):
    text = json_report.render(results)
    assert json_report.render(read(text)) == text


def test_a_stored_report_of_format_1_opens_whole():
    """Never regenerate this file: it stands for what users have stored."""
    stored = json.loads((STORED / "format-1.json").read_text())
    assert json_report.document(json_reader.read(STORED / "format-1.json")) == stored


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_saved_on_windows_reads_the_same(encoding, read):
    text = json_report.render(random_results(3))
    pretty = json.dumps(json.loads(text), indent=2).replace("\n", "\r\n")
    assert json_report.render(read(pretty.encode(encoding))) == text


MINIMAL = """{"format": 1, "mode": "predict", "backend": "cupy",
 "totals": {"gpu_calls": 9, "cpu_calls": 0, "pct": 100},
 "tests": [{"nodeid": "a.py::test", "gpu_calls": 9, "cpu_calls": 0, "pct": 100,
  "calls": [{"estimator": "Ridge", "method": "fit", "target": "cpu", "count": 1, "seconds": 0.01,
             "site": "a.py:12", "reason": {"code": "c", "message": "m", "hint": "h"}}]}]}"""


def test_shares_come_from_the_calls_and_not_from_stored_totals(read):
    assert json_report.document(read(MINIMAL))["totals"]["pct"] == 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "not valid JSON"),
        (MINIMAL[:150], "not valid JSON: .* line 3"),
        (b"\x80\x81", "line 1 is not UTF-8"),
        ("[]", "must be object"),
        ('{"format": 2}', "format 2 is newer than 1: upgrade"),
        (MINIMAL.replace('"count": 1', '"count": -1'), r"tests\[0\].calls\[0\].count"),
        (MINIMAL.replace("0.01", "NaN"), "NaN is not"),
        (MINIMAL.replace("0.01", "1e999"), "seconds must be smaller"),
        (MINIMAL.replace('"cpu",', '"gpu",'), "reason must be null"),
        ("[" * 1_000_000, "nested over 32 levels"),
        (MINIMAL[:-1] + ', "more": ' + "[" * 40 + "]" * 40 + "}", "nested over 32 levels"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_its_name_and_the_cause(data, cause, read):
    with pytest.raises(GpuAccelError, match=f"report.json.*{cause}"):
        read(data)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(json_reader.MAX_BYTES + 1)
    with pytest.raises(GpuAccelError, match="larger than the limit of 512 MiB"):
        json_reader.read(tmp_path / "huge.json")


def slots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


def test_a_damaged_report_is_refused_or_renders_but_never_crashes(read):
    rng, refused = random.Random(0), 0
    text = (STORED / "format-1.json").read_text()
    for _ in range(200):
        document = json.loads(text)
        node, key = rng.choice(list(slots(document)))
        node[key] = rng.choice([None, "", -1, 0, 2.5, True, [], {}, [1], "text"])
        if rng.random() < 0.3:
            del node[key]
        try:
            results = read(json.dumps(document))
        except GpuAccelError:
            refused += 1
        else:
            assert all(kinds.render(kind, results) for kind in REPORT_KINDS)
    assert 0 < refused < 200
