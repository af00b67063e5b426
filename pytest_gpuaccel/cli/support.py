"""Show which estimators each backend runs on the GPU, or say what sends one of them to the CPU."""

from __future__ import annotations

import argparse

from pytest_gpuaccel.cli import console
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports.layout import Page, Style
from pytest_gpuaccel.settings import DEFAULT_BACKEND


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `gpuaccel support`."""
    parser.add_argument(
        "estimator", nargs="?", help="a scikit-learn class or function, such as Ridge"
    )


def run(options: argparse.Namespace) -> int:
    """Print the table of all estimators, or the details of one."""
    page = Page(console.width(), whole=True)
    if options.estimator is None:
        _list_all(page)
    else:
        _describe(page, options.estimator)
    console.show(page)
    return 0


def _list_all(page: Page) -> None:
    # Imported here, since the other commands start faster without scikit-learn.
    from pytest_gpuaccel.explaining import functions
    from pytest_gpuaccel.explaining.coverage import coverage, extension_coverage

    covered, problems = coverage()
    rows: list[tuple[list[str], Style]] = [
        ([name, *("yes" if name in own else "-" for own in covered.values())], "plain")
        for name in sorted(set().union(*covered.values()))
    ]
    rows.append((["In all", *(str(len(own)) for own in covered.values())], "heading"))
    page.table(["Estimator", *covered], rows)
    page.gap()
    for backend, problem in problems.items():
        page.write(f"{backend} is not shown: {problem}", "warning", hang=2)
    page.write(f"These place their own calls: {', '.join(sorted(extension_coverage()))}.", "faint")
    page.write("Every other estimator falls back. Name one to see its methods and limits.", "faint")
    page.gap()
    for heading, names in functions.overview().items():
        page.write(f"{heading}: {', '.join(names)}.", "faint", hang=2)


def _describe(page: Page, name: str) -> None:
    from pytest_gpuaccel.explaining import functions
    from pytest_gpuaccel.explaining.coverage import coverage, extension_coverage

    if sentences := functions.describe(name):
        page.write(sentences[0], "good" if functions.runs_on_gpu(name) else "warning", hang=2)
        for sentence in sentences[1:]:
            page.write(sentence, "faint", indent=2, hang=2)
        return
    for extension, own in extension_coverage().items():
        if name in own:
            page.write(f"{name} runs where {extension} puts it, by its own parameters", "good")
            return
    covered, problems = coverage()
    if DEFAULT_BACKEND in problems:
        raise GpuAccelError(problems[DEFAULT_BACKEND])
    having = [backend for backend, own in covered.items() if name in own]
    if having and DEFAULT_BACKEND not in having:
        page.write(f"{name} falls back with {DEFAULT_BACKEND}, the default backend", "warning")
    else:
        _describe_ours(page, name)
    if others := [backend for backend in having if backend != DEFAULT_BACKEND]:
        page.gap()
        page.write(f"Other backends that have it: {', '.join(others)}", "faint")


def _describe_ours(page: Page, name: str) -> None:
    from pytest_gpuaccel.engine import reasons, sequential
    from pytest_gpuaccel.engine.catalogue import look_up
    from pytest_gpuaccel.engine.substitutes import SUBSTITUTES

    support = look_up(name)
    if support is None:
        instead = SUBSTITUTES.get(name, "")
        reason = sequential.reason(name, name, {}) or reasons.no_implementation(name, instead)
        page.write(f"{name}: {reason.message}", "warning")
        page.write(f"hint: {reason.hint}", "faint", indent=2, hang=2)
        return
    page.write(f"{name} runs on the GPU: {', '.join(sorted(support.methods))}", "good", hang=4)
    page.gap()
    page.write("The main causes of a fallback", "heading")
    for rule in support.rules:
        page.write(f"{rule.attribute}: {rule.refused.replace('`', '')}", indent=2, hang=4)
        page.write(f"hint: {rule.hint}", "faint", indent=4, hang=2)
    page.write("float16 or long double input", indent=2)
    page.write("a subclass or a patch that changes what it computes", indent=2)
