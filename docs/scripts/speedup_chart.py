"""Draw docs/images/speedups.svg from the table of single estimators in docs/benchmarks.md."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1]
CHART = DOCS / "images" / "speedups.svg"
# The call, and its ratio in the fifth column.
ROW = re.compile(r"^\| `(\w+\(.*?)` \|(?:[^|]*\|){3} ([\d.]+)x \|", re.MULTILINE)
LABEL_WIDTH, DECADE_WIDTH, ROW_HEIGHT, TOP = 390, 130, 24, 34
TICKS = (1, 10, 100, 1000)


def x_of(ratio: float) -> float:
    return LABEL_WIDTH + DECADE_WIDTH * math.log10(ratio)


def render() -> str:
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    table = ROW.findall(page.partition("### Method")[0])
    rows = sorted(((float(ratio), call) for call, ratio in table), reverse=True)
    width, bottom = x_of(TICKS[-1]) + 40, TOP + ROW_HEIGHT * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {bottom + 26}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LABEL_WIDTH}" y="20" font-weight="bold">'
        "Times faster than scikit-learn (logarithmic scale)</text>",
    ]
    for tick in TICKS:
        x = f"{x_of(tick):.0f}"
        parts.append(f'<line x1="{x}" y1="{TOP}" x2="{x}" y2="{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="{bottom + 18}" text-anchor="middle">{tick:,}x</text>')
    for i, (ratio, call) in enumerate(rows):
        y, (left, right) = TOP + ROW_HEIGHT * i, sorted((x_of(1), x_of(ratio)))
        parts += [
            f'<text x="{LABEL_WIDTH - 8}" y="{y + 16}" text-anchor="end">{escape(call)}</text>',
            f'<rect x="{left:.0f}" y="{y + 4}" width="{right - left:.0f}" '
            'height="16" fill="#2b9348"/>',
            f'<text x="{right + 6:.0f}" y="{y + 16}">{ratio:.{1 if ratio < 10 else 0}f}x</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    CHART.write_text(render(), encoding="utf-8")
