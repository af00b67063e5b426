"""The Markdown report, short enough for a pull request comment or a job summary."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

from pytest_gpuaccel.reports import speedup, verdicts, wording
from pytest_gpuaccel.reports.layout import shorten
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.results.summaries import FallbackSummary, by_method, by_reason

# GitHub refuses a comment of over 65,536 characters.
_MAX_ROWS = 20
_MAX_COLUMNS = 250

# An underscore inside a word is never emphasis, and test ids are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def render(results: RunResults) -> str:
    """Return the Markdown report."""
    total, gate = results.total, results.gate
    shares = " · ".join(
        f"**{wording.share_phrase(share, metric)}**" for metric, share in gate.shares(total).items()
    )
    blocks = [
        f"## {wording.title(results.origin)}",
        _text(wording.banner(results)),
        f"{wording.total_label(results.origin)}: {shares.replace('<', '&lt;')}",
        *filter(None, [_text(wording.wall_phrase(total))]),
    ]
    gains = speedup.findings(results)
    for notice in filter(None, [verdicts.run_verdict(results), *verdicts.notices(results), *gains]):
        blocks.append(f"**{_text(notice.text)}**" if notice.style == "bad" else _text(notice.text))
        blocks += _capped([f"- {_code(item)}" for item in notice.items if not notice.is_minor])

    if missed := results.missed_tests():
        rows = [
            [
                _code(test.nodeid) + " (xfail)" * test.xfailed,
                _text(wording.miss_phrase(miss, test.gate)),
            ]
            for test, miss in missed
        ]
        blocks += [f"### {wording.missed_heading(results)}", *_table("Test|Miss", "--|--", rows)]
    if fallbacks := by_reason(total, gate.selection):
        header = "Estimator|Reason|Calls|CPU time|Line|Hint"
        blocks.append(f"### {wording.FALLBACKS_HEADING}")
        blocks += _table(header, "--|--|--:|--:|--|--", list(map(_fallback_row, fallbacks)))
    if methods := by_method(total):
        rows = [[_code(method.name), *wording.method_figures(method)] for method in methods]
        table = _table("|".join(wording.METHOD_COLUMNS), "--" + "|--:" * 4, rows)
        blocks += ["<details><summary>Calls by method</summary>", *table, "</details>"]
    return "\n\n".join(blocks) + "\n"


def _fallback_row(row: FallbackSummary) -> list[str]:
    more = f" (+{len(row.sites) - 1} more)" if len(row.sites) > 1 else ""
    return [
        _code(row.estimator) + _text(wording.steps_phrase(row)),
        f"{_text(row.reason.message)} ({_text(wording.reason_tag(row))})",
        f"{row.count:,}",
        wording.duration(row.seconds),
        _code(row.sites[0]) + more,
        _text(wording.hint(row)),
    ]


def _table(header: str, alignment: str, rows: Sequence[Sequence[str]]) -> list[str]:
    return _capped([f"| {' | '.join(row)} |" for row in rows], f"|{header}|\n|{alignment}|\n")


def _capped(lines: Sequence[str], heading: str = "") -> list[str]:
    blocks = [heading + "\n".join(lines[:_MAX_ROWS])] if lines else []
    hidden = len(lines) - _MAX_ROWS
    return [*blocks, f"... and {hidden:,} more in the HTML report."] if hidden > 0 else blocks


def _text(text: str) -> str:
    plain = html.escape(shorten(wording.printable(text), _MAX_COLUMNS), quote=False)
    return _MARKUP.sub(r"\\\g<0>", plain)


def _code(text: str) -> str:
    """Return it in a `code` tag, inside which GitHub makes no mention, link or emoji."""
    return f"<code>{_text(text)}</code>"
