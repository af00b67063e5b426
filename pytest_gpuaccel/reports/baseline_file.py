"""The baseline file: one sorted line for each accepted fallback, with people's comments kept."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote, unquote

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import baseline_migration, files
from pytest_gpuaccel.results.baseline import Change, Comparison, Entry, compare
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.settings import Settings

FORMAT = 2
MAX_BYTES = 16 << 20

_HEADER = "gpuaccel-baseline"
_INTRODUCTION = "# Accepted CPU fallbacks: file, Estimator.method:code, detail."
_PATTERN = re.compile(r"(.+)\.([^.:]+):([^:]+)")


@dataclass
class _Comments:
    above: list[str] = field(default_factory=list)
    beside: str = ""

    def around(self, line: str) -> list[str]:
        return [*self.above, f"{line}  {self.beside}".rstrip()]


@dataclass
class Baseline:
    """A baseline file's entries and comments."""

    path: Path
    entries: dict[Entry, _Comments] = field(default_factory=dict)
    header: _Comments = field(default_factory=lambda: _Comments([_INTRODUCTION]))
    closing_comments: list[str] = field(default_factory=list)
    format: int = FORMAT

    def judge(self, results: RunResults, root: Path, partial: str | None, *, update: bool) -> None:
        """Set `results.baseline`. An update drops no entry unless the whole suite ran."""
        fallbacks = list(results.fallbacks())
        seen = {Entry.of(record) for record, _ in fallbacks}
        respelled = baseline_migration.respelled(self.entries, results) if self.format == 1 else {}
        change = compare(
            {*self.entries}.difference(respelled.keys() - seen).union(*respelled.values()),
            fallbacks,
            predicted=results.origin.predicted,
            exists=lambda file: files.exists(root / file),
            has_module=lambda module: _has_module(root, module),
        )
        if partial is None and not all(entry.is_acceptable for entry in seen):
            partial = "an internal error may hide them"
        shown = self.path.relative_to(root) if self.path.is_relative_to(root) else self.path
        new, unseen = tuple(sorted(change.new)), tuple(sorted(change.unseen))
        results.baseline = Comparison(shown.as_posix(), new, unseen, partial)
        if update:
            if partial is None:  # only then is it known what else an old line stands for
                self._migrate(respelled, seen)
            self._apply(change, shrink=partial is None)
            files.write_atomically(self.path, self.text())
            results.baseline = results.baseline._replace(updated=True)

    def text(self) -> str:
        """Return the text of the file."""
        lines = self.header.around(f"{_HEADER} {self.format}")
        for entry in sorted(self.entries):
            fields = filter(None, (entry.file, entry.pattern, entry.detail))
            lines += self.entries[entry].around("  ".join(map(_encode, fields)))
        return "\n".join([*lines, *self.closing_comments, ""])

    def _migrate(self, respelled: dict[Entry, list[Entry]], seen: set[Entry]) -> None:
        self.format = FORMAT
        for old, entries in respelled.items():
            comments = _Comments() if old in seen else self.entries.pop(old)
            for entry in entries:
                self.entries.setdefault(entry, _Comments())
            kept = self.entries[entries[0]]
            kept.above += comments.above
            kept.beside = f"{kept.beside} {comments.beside}".strip()

    def _apply(self, change: Change, *, shrink: bool) -> None:
        self.entries |= {entry: _Comments() for entry in change.new if entry.is_acceptable}
        for old, new in change.moved.items():
            self.entries[new] = self.entries.pop(old) if shrink else _Comments()
        if shrink:
            for entry in change.unseen:
                del self.entries[entry]


def checked(settings: Settings) -> Baseline | None:
    """Read the run's baseline, if any. Raise now for one that could not be updated later."""
    if settings.baseline is None:
        return None
    if settings.baseline_update:
        files.check_writable(settings.baseline)
    return read(settings.baseline, may_be_missing=settings.baseline_update)


def read(path: Path, *, may_be_missing: bool = False) -> Baseline:
    """Read a baseline. An error names the file and the line."""
    baseline = Baseline(path)
    if not files.exists(path):
        if may_be_missing:
            return baseline
        raise GpuAccelError(f"{str(path)!r} does not exist: create it with --gpu-baseline-update")
    above: list[str] = []
    has_header = False
    for number, line in enumerate(re.split(r"\r\n?|\n", files.read_text(path, MAX_BYTES)), 1):
        content, mark, comment = line.partition("#")
        beside = (mark + comment).rstrip()
        if not (words := content.split()):
            above += [beside] if beside else []
            continue
        try:
            if has_header:
                comments = baseline.entries.setdefault(_parse_entry(words), _Comments())
            else:
                baseline.format = _format_in(words)
                has_header, comments = True, _Comments()
                baseline.header = comments
        except ValueError as error:
            raise GpuAccelError(f"{str(path)!r}, line {number}: {error}") from None
        comments.above += above
        comments.beside = f"{comments.beside} {beside}".strip()
        above = []
    baseline.closing_comments = above
    return baseline


def _format_in(words: list[str]) -> int:
    if len(words) != 2 or words[0] != _HEADER or not re.fullmatch(r"[1-9][0-9]{0,8}", words[1]):
        raise ValueError(f"not a baseline: expected '{_HEADER} {FORMAT}', got {_quoted(words)}")
    if int(words[1]) > FORMAT:
        raise ValueError(f"format {words[1]} is newer than {FORMAT}: upgrade pytest-gpuaccel")
    return int(words[1])


def _has_module(root: Path, module: str) -> bool:
    """Return whether it exists, without importing it. The scopes around a class may follow it."""
    top, *inner = module.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return True  # loaded, but not from a file
    if spec and spec.submodule_search_locations is None:
        return True
    tops = [Path(each) for each in (spec and spec.submodule_search_locations) or ()]
    for folder in (*tops, root / top, root / "src" / top, root / "tests" / top):
        paths = [folder.joinpath(*inner[:depth]) for depth in range(len(inner) + 1)]
        if files.exists(paths[-1]) or any(files.exists(Path(f"{path}.py")) for path in paths):
            return True
    return False


def _parse_entry(words: list[str]) -> Entry:
    if words[0].startswith(("<<<<<<<", "=======", ">>>>>>>")):
        raise ValueError("a merge conflict is unresolved: keep the lines of both sides")
    parts = _PATTERN.fullmatch(words[1]) if len(words) in (2, 3) and len(words[1]) < 999 else None
    if parts is None:
        raise ValueError(f"expected 'file Estimator.method:code [detail]', got {_quoted(words)}")
    return Entry(
        *(unquote(w, errors="surrogatepass") for w in (words[0], *parts.groups(), *words[2:]))
    )


def _encode(word: str) -> str:
    """Percent-encode only what would split a field or start a comment."""
    return "".join(
        char if char.isprintable() and char not in " #%" else quote(char, errors="surrogatepass")
        for char in word
    )


def _quoted(words: list[str]) -> str:
    return repr(" ".join(words)[:60])
