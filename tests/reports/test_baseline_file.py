import pytest
from results_factory import AWKWARD_TEXT, fallback, results_of

from pytest_gpuaccel import GpuAccelError
from pytest_gpuaccel.reports import baseline_file
from pytest_gpuaccel.results.baseline import Entry
from pytest_gpuaccel.results.run import Origin

# As users have stored it: later releases must read this text unchanged.
FORMAT_1 = """\
# Accepted CPU fallbacks: file, Estimator.method:code, detail.
gpuaccel-baseline 1
my%20models.py  Ridge.fit:unsupported-parameter  positive=True
train.py  SVC.fit:no-implementation
"""
ENTRIES = [
    Entry("my models.py", "Ridge", "fit", "unsupported-parameter", "positive=True"),
    Entry("train.py", "SVC", "fit", "no-implementation"),
]


@pytest.fixture
def read(tmp_path):
    def read_bytes(data):
        (tmp_path / "base.txt").write_bytes(data if isinstance(data, bytes) else data.encode())
        return baseline_file.read(tmp_path / "base.txt")

    return read_bytes


@pytest.mark.parametrize(
    "data",
    [
        FORMAT_1,
        FORMAT_1.encode("utf-8-sig"),
        FORMAT_1.encode("utf-16"),
        FORMAT_1.replace("\n", "\r\n"),
        FORMAT_1.replace("\n", "\r"),
        FORMAT_1.replace("\n", " \t\n\n  "),
        FORMAT_1.replace("  ", "\t").rstrip(),
        FORMAT_1 + FORMAT_1.splitlines()[-1],
    ],
    ids=["as written", "BOM", "UTF-16", "CRLF", "CR", "spaces", "tabs", "repeated line"],
)
def test_a_baseline_as_people_save_it_reads_the_same(data, read):
    baseline = read(data)
    assert list(baseline.entries) == ENTRIES
    assert baseline.text() == FORMAT_1


def test_an_update_keeps_comments_with_their_lines(read, tmp_path):
    text = FORMAT_1.replace("train.py", "# Until the rewrite\ntrain.py") + "# The end\n"
    text = text.replace("True", "True  # by law")
    read(text).judge(
        results_of({"t": [fallback("PLS", 1, "n.py:1")]}), tmp_path, "part", update=True
    )
    expected = text.replace("# Until", "n.py  PLS.fit:no-implementation\n# Until")
    assert (tmp_path / "base.txt").read_text() == expected


@pytest.mark.parametrize("text", AWKWARD_TEXT)
def test_any_name_survives(text, read, tmp_path):
    record = fallback(text, 1, f"x{text}.py:1", detail=text)
    read("").judge(results_of({"t": [record]}), tmp_path, None, update=True)
    assert list(baseline_file.read(tmp_path / "base.txt").entries) == [Entry.of(record)]


@pytest.mark.parametrize(("mode", "kept"), [("predict", True), ("gpu", False)])
def test_a_prediction_cannot_call_an_out_of_memory_fallback_fixed(mode, kept, read, tmp_path):
    results = results_of({})
    results.origin = Origin(mode, "cupy")
    read("gpuaccel-baseline 1\na.py PCA.fit:out-of-memory").judge(
        results, tmp_path, None, update=True
    )
    assert ("PCA" in (tmp_path / "base.txt").read_text()) == kept


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (FORMAT_1.replace("baseline 1", "baseline 3"), "line 2: format 3 is newer than 2"),
        ('{"format": 1}', "line 1: not a baseline"),
        (FORMAT_1 + "Ridge.fit", "line 5: expected 'file Estimator.method:code"),
        (FORMAT_1 + "a.py Ridge:subclass", "line 5: expected"),
        (FORMAT_1 + "<<<<<<< HEAD", "line 5: a merge conflict"),
        (FORMAT_1.encode() + b"caf\xe9.py A.fit:x", "line 5 is not UTF-8"),
        ("#" * (baseline_file.MAX_BYTES + 1), "larger than the limit of 16 MiB"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_file_gets_its_name_and_the_cause(data, cause, read):
    with pytest.raises(GpuAccelError, match=f"base.txt.*{cause}"):
        read(data)


def own_code(estimator, site, module):
    record = fallback(estimator, 1, site)
    return record._replace(module=module, reason=record.reason._replace(code="own-code"))


OLD_NAMES = """\
gpuaccel-baseline 1
.../train.py  SVC.fit:no-implementation  # from both libraries
In[3]  NMF.fit:no-implementation
test_a.py  Model.fit:no-implementation
test_a.py  PLS.fit:no-implementation
"""
NEW_NAMES = """\
gpuaccel-baseline 2
.../liba/train.py  SVC.fit:no-implementation  # from both libraries
.../libb/train.py  SVC.fit:no-implementation
a.ipynb  NMF.fit:no-implementation
src/shop/train.py  PLS.fit:no-implementation
test_a.py  shop.models.Model.fit:own-code
"""


def test_format_1_matches_under_todays_names_and_a_whole_run_rewrites_it(
    read, tmp_path, monkeypatch
):
    installed = tmp_path / "site-packages" / "shop" / "train.py"
    installed.parent.mkdir(parents=True)
    installed.touch()
    (tmp_path / "test_a.py").touch()
    monkeypatch.syspath_prepend(installed.parents[1])
    records = [
        *(fallback("SVC", 1, f".../{name}/train.py:1") for name in ("liba", "libb")),
        fallback("NMF", 1, "a.ipynb:In[7]:1"),
        own_code("Model", "test_a.py:1", "shop.models"),
        fallback("PLS", 1, "src/shop/train.py:1"),
    ]
    for partial, after in (("part", OLD_NAMES), (None, NEW_NAMES)):
        results = results_of({"test_a.py::test": records})
        read(OLD_NAMES).judge(results, tmp_path, partial, update=True)
        assert (results.baseline.new, results.baseline.unseen) == ((), ())
        assert (tmp_path / "base.txt").read_text() == after
    results = results_of({"test_new.py::test": records[-1:]})
    read(OLD_NAMES).judge(results, tmp_path, "part", update=False)
    assert results.baseline.new == (Entry.of(records[-1]),)


def test_format_1_accepts_no_other_fallback_and_format_2_no_old_name(read, tmp_path):
    (tmp_path / "test_a.py").touch()
    for text, record in (
        (OLD_NAMES, fallback("PLS", 1, "other.py:1")),
        (OLD_NAMES, fallback("SVC", 1, ".../liba/other.py:1")),
        (OLD_NAMES.replace("baseline 1", "baseline 2"), own_code("Model", "test_a.py:1", "a.b")),
    ):
        results = results_of({"t": [record]})
        read(text).judge(results, tmp_path, None, update=False)
        assert results.baseline.new == (Entry.of(record),)


def test_two_nested_classes_of_one_name_are_two_lines(read, tmp_path):
    (tmp_path / "test_a.py").touch()
    text, image = (own_code("Model", "test_a.py:1", f"test_a.{each}") for each in ("Text", "Image"))
    read("gpuaccel-baseline 2").judge(results_of({"t": [text]}), tmp_path, None, update=True)
    results = results_of({"t": [image]})
    baseline_file.read(tmp_path / "base.txt").judge(results, tmp_path, "part", update=False)
    assert results.baseline.new == (Entry.of(image),)
