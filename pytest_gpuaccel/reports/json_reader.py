"""Reads a stored JSON report back into results."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import fastjsonschema

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import files
from pytest_gpuaccel.reports.json_report import FORMAT
from pytest_gpuaccel.results import serialization
from pytest_gpuaccel.results.run import Origin, RunResults

MAX_BYTES = 512 << 20
MAX_DEPTH = 32
SCHEMA = Path(__file__).with_name("report.schema.json")

_TOO_DEEP = f"it is nested over {MAX_DEPTH} levels deep"


def read(path: Path) -> RunResults:
    """Read a report. An error names the file and the cause."""
    text = files.read_text(path, MAX_BYTES)
    try:
        return load(json.loads(text, parse_constant=_refuse_constant))
    except RecursionError:
        cause = _TOO_DEEP
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON: {error}"
    except fastjsonschema.JsonSchemaValueException as error:
        cause = f"it is not a valid report: {error.message.replace('data', 'report', 1)}"
    except ValueError as error:
        cause = str(error)
    raise GpuAccelError(f"cannot read {str(path)!r}: {cause}")


def load(document: Any) -> RunResults:
    """Validate and load a report. Shares and verdicts are worked out again from its calls."""
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is int and version > FORMAT:
        raise ValueError(f"format {version} is newer than {FORMAT}: upgrade pytest-gpuaccel")
    _check_depth(document)
    _validator()(document)
    tests = {test["nodeid"]: serialization.load_test(test) for test in document["tests"]}
    if len(tests) != len(document["tests"]):
        raise ValueError("it lists a test twice")
    shared = {key: ledger for test in tests.values() for key, ledger in test.fixtures.items()}
    results = RunResults(
        origin=Origin(**{name: document[name] for name in Origin._fields if name in document}),
        gate=serialization.load_gate(document.get("gate")),
        report_only=document.get("report_only", False),
        tests=tests,
        shared=shared | serialization.load_ledgers(document.get("shared", {})),
        startup_seconds=document.get("startup_seconds", 0.0),
        incomplete=document.get("incomplete"),
        sources=document.get("sources", {}),
        baseline=serialization.load_comparison(document.get("baseline")),
        compile_seconds=document.get("compile_seconds", 0.0),
        import_seconds=document.get("import_seconds"),
        detail=serialization.load_detail(document | {"spans": None}),
    )
    if "wall" not in document["totals"]:  # from before it was stored, for tests with no call too
        for test in tests.values():
            test.own.wall.is_known = False
    return results


@cache
def _validator() -> Callable[[Any], Any]:
    return fastjsonschema.compile(json.loads(SCHEMA.read_text(encoding="utf-8")))


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _check_depth(document: object) -> None:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
    if level:
        raise ValueError(_TOO_DEEP)
