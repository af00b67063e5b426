import json


def test_the_fields_that_other_tools_rely_on(project):
    project.write("def test_b(): gpu().predict(X); cpu()\ndef test_nothing(): pass")
    project.run("--gpu-report=json")
    report = json.loads((project.path / "gpuaccel.json").read_text())
    figures = {"gpu_calls": 2, "cpu_calls": 1, "pct": 66.67}
    assert report.items() >= {"format": 1, "mode": "predict", "backend": "cupy"}.items()
    assert report["totals"].items() >= figures.items()
    test, empty = report["tests"]
    assert test.items() >= {"nodeid": "test_a.py::test_b", **figures}.items()
    assert (empty["pct"], empty["calls"]) == (None, [])
    assert [call.pop("seconds") > 0 for call in test["calls"]] == [True] * 3
    assert test["calls"][0]["reason"] is None
    assert test["calls"][2] == {
        "estimator": "Ridge",
        "method": "fit",
        "target": "cpu",
        "count": 1,
        "site": "test_a.py:6",
        "shape": [30, 3],
        "reason": {
            "code": "unsupported-parameter",
            "message": "positive=True is not supported on the GPU",
            "hint": "use positive=False, if the signs may be free",
            "detail": "positive=True",
        },
    }


def test_a_text_report_can_go_to_a_file(project):
    project.write("def test_b(): cpu()")
    project.run("--gpu-report=term-full:out/summary.txt").stdout.fnmatch_lines(
        ["Wrote out/summary.txt"]
    )
    text = (project.path / "out" / "summary.txt").read_text()
    assert text.startswith("GPU coverage (predicted)\n")
    assert "test_a.py::test_b" in text
