"""Gives Python code access to recorded calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import data_frame, json_report, kinds
from pytest_gpuaccel.results import figures
from pytest_gpuaccel.results.records import Usage
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.results.shares import Share
from pytest_gpuaccel.settings import Metric


class Recording:
    """Recorded calls, read afresh each time. `str()` gives the terminal summary."""

    def __init__(
        self,
        results: Callable[[], RunResults],
        sources: Callable[[Iterable[str]], dict[str, str]] = lambda sites: {},
    ) -> None:
        self._results = results
        # Apart from the results, since it reads files, and only `lines` needs it.
        self._sources = sources

    @property
    def predicted(self) -> bool:
        """Return whether the figures are predictions, with every call run on the CPU."""
        return self._results().origin.predicted

    @property
    def gpu_calls(self) -> int:
        return int(self._share("calls").gpu)

    @property
    def cpu_calls(self) -> int:
        return int(self._share("calls").cpu)

    @property
    def pct(self) -> float | None:
        """The percentage on the GPU, or None where nothing counted."""
        return self._share().pct

    @property
    def calls(self) -> dict[str, figures.MethodFigures]:
        """By `Estimator.method`, the most CPU time first."""
        return figures.methods(self._results().total)

    @property
    def fallbacks(self) -> list[figures.FallbackFigures]:
        """One for each method, line and reason, the most CPU time first."""
        return figures.fallbacks(self._results().total)

    @property
    def regions(self) -> dict[str, figures.RegionFigures]:
        """By name, or for one inside another, by `outer/inner`."""
        return {"/".join(row.path): row for row in figures.regions(self._results().total)}

    @property
    def lines(self) -> list[figures.LineFigures]:
        """Each statement that ran or, without `lines=True`, each line that made a call."""
        results = self._results()
        if results.detail.lines is None:
            results.sources = self._sources(record.site for record in results.total)
        return figures.lines(results)

    @property
    def transfers(self) -> Usage:
        """The bytes moved each way, and the peak of GPU memory. All are 0 in a prediction."""
        return figures.usage_of(self._results().total)

    @property
    def kernel_times(self) -> dict[str, figures.KernelFigures]:
        """Kernels and copies by name, the most time first. A prediction has none."""
        results = self._results()
        if results.detail.activities is None and not results.origin.predicted:
            raise GpuAccelError("kernels were not followed: use profile(kernels=True)")
        return figures.kernels(results.detail.activities or {})

    @property
    def startup_seconds(self) -> float:
        """Starting the GPU and compiling, which no other time includes."""
        return self._results().startup_seconds

    @property
    def compile_seconds(self) -> float:
        """The part of `startup_seconds` that went on compiling."""
        return self._results().compile_seconds

    def to_dict(self) -> dict[str, Any]:
        """Return the mode, the totals and the calls, with the fields of the JSON report."""
        return json_report.profile_document(self._results())

    def to_frame(self) -> Any:
        """Return a pandas data frame, with a row for each entry of `to_dict()["calls"]`."""
        return data_frame.build(self._results())

    def __str__(self) -> str:
        results = self._results()
        wanted = ["term-full"] if results.detail.lines is None else ["term-full", "lines"]
        return "\n".join(kinds.render(kind, results) for kind in wanted).rstrip()

    def __repr__(self) -> str:
        calls = f"{self.gpu_calls} GPU calls, {self.cpu_calls} CPU calls"
        return f"<{type(self).__name__}: {calls}{', predicted' * self.predicted}>"

    def _repr_html_(self) -> str | None:
        from pytest_gpuaccel.reports import html_report  # loads Jinja2

        return html_report.render_profile(self._results())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _share(self, metric: Metric | None = None) -> Share:
        results = self._results()
        return results.gate.share(results.total, metric)
