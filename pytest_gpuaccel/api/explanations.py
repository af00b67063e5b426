"""Finds where an estimator's calls would run, without running them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.dispatch import context, startup
from pytest_gpuaccel.reports import placements
from pytest_gpuaccel.results.placements import Placement
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.settings import DEFAULT_BACKEND


def explain(
    estimator: object,
    X: object = None,
    y: object = None,
    *,
    methods: str | Sequence[str] | None = None,
    backend: str | None = None,
) -> Explanation:
    """Say where the calls of an estimator, or of each one inside it, would run, and why.

    Nothing is fitted, and no GPU is needed. Without `X`, the input is taken to be dense.
    `methods` defaults to `fit` and the estimator's everyday use, such as `predict`.
    """
    from pytest_gpuaccel.explaining.forecast import forecast  # loads much of scikit-learn

    dispatcher = context.scope_of(context.current()).dispatcher
    name = backend or (dispatcher.origin.backend if dispatcher else DEFAULT_BACKEND)
    wanted = [methods] if isinstance(methods, str) else methods
    if dispatcher is None or name != dispatcher.origin.backend:
        startup.prepare_backend(Origin("predict", name))
    return Explanation(forecast(find_backend(name), estimator, X, y, wanted))


class Explanation:
    """The result of `explain()`. It prints as text, and shows as HTML in a notebook."""

    def __init__(self, calls: Sequence[Placement]) -> None:
        self.calls = list(calls)

    @property
    def fallbacks(self) -> list[Placement]:
        """The calls that would stay on the CPU, or might."""
        return [call for call in self.calls if call.reason]

    @property
    def on_gpu(self) -> bool:
        """Return whether there are calls, and all would run on the GPU."""
        return bool(self.calls) and not self.fallbacks

    def __iter__(self) -> Iterator[Placement]:
        return iter(self.calls)

    def __repr__(self) -> str:
        return placements.describe(self.calls).text()

    def _repr_html_(self) -> str:
        from pytest_gpuaccel.reports import html_report  # loads Jinja2

        return html_report.render_placements(self.calls)
