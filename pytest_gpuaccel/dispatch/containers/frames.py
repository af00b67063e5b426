"""Chooses the form in which a search gives each step its fold of a pandas frame, or of documents.

A `ColumnTransformer` reads only a frame's names and dtypes. So it is run on the whole frame, and
the fold is cut as each branch gets its columns.
"""

from __future__ import annotations

from typing import Any

from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.containers import SELECT
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.dispatch.containers import flow
from pytest_gpuaccel.engine.model_selection import DocumentRows, FrameFolds, FrameRows

_SELECTOR = f"{SELECT.module}.make_column_selector"


def fold_for(
    backend: BuiltInBackend, estimator: object, whole: FrameFolds, rows: HostArray | None
) -> Any:
    """Return the rows as a placeholder that the estimator takes, or None if it takes none."""
    if whole.has_documents:
        return DocumentRows(whole, rows) if _reads_documents(backend, estimator) else None
    if whole.numbers and flow.takes_resident(backend, estimator, from_frame=True):
        return whole.numbers.dense_rows(rows)
    first = _first_step(estimator)
    if flow.sklearn_name(first) == "ColumnTransformer":
        takes = _reads_no_values(first)
        # A branch of the user's could change the frame itself before the next one reads it.
        takes &= rows is not None or all(
            flow.takes_resident(backend, step) for step in flow.steps_of(first) or ()
        )
    else:
        takes = whole.can_load_whole and _takes(backend, first, FrameRows)
    return FrameRows(whole, rows) if takes else None


def passed_through(branch: object, whole: FrameFolds, rows: HostArray | None) -> Any:
    """Return the rows as a matrix on the device, if the branch would only hand them on."""
    numbers = whole.numbers
    if numbers is None or numbers.dense is None or not flow.is_identity(branch, in_union=True):
        return None
    if whole.frame.iloc[:1].to_numpy().dtype != numbers.dense.dtype:  # as with booleans among them
        return None
    return numbers.dense_rows(rows)


def _takes(backend: BuiltInBackend, estimator: Any, placeholder: type) -> bool:
    return (
        backend.implements(estimator)
        and backend.takes_placeholder(estimator, placeholder)
        and flow.leaves_input(estimator)
        and flow.is_all_wrapped(estimator)
        and not sklearn_private.wants_data_frames(estimator)
    )


def _reads_documents(backend: BuiltInBackend, estimator: object) -> bool:
    first = _first_step(estimator)
    if flow.sklearn_name(first) != "FeatureUnion":
        return _takes(backend, first, DocumentRows)
    branches = flow.steps_of(first) or ()
    is_plain = len(branches) == len(first.transformer_list) and flow.is_all_wrapped(first)
    return is_plain and all(_reads_documents(backend, each) for each in branches)


def _first_step(estimator: object) -> Any:
    while flow.sklearn_name(estimator) == "Pipeline":
        steps = flow.steps_of(estimator)
        estimator = steps[0] if steps and flow.is_all_wrapped(estimator) else None
    return estimator


def _reads_no_values(union: object) -> bool:
    if SELECT not in flow.patched_seams or flow.steps_of(union) is None:
        return False
    selectors = (type(each) for each in flow.selections(union) if callable(each))
    is_sklearns = (f"{cls.__module__}.{cls.__name__}" == _SELECTOR for cls in selectors)
    return flow.is_all_wrapped(union) and all(is_sklearns)
