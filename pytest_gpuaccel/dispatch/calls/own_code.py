"""Decides whether an unknown class that called other estimators ran only its own code."""

from __future__ import annotations

from pytest_gpuaccel.compat.lineage import lineage_of
from pytest_gpuaccel.dispatch import nesting, provenance
from pytest_gpuaccel.dispatch.context import CallState
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_UNKNOWN_CLASS_CODES = ("no-implementation", "subclass")


def possible_reasons(call: MethodCall, reason: Reason) -> list[Reason]:
    """Return each reason that `refine_reason` might give, before the call has run."""
    if call.estimator is None or _is_settled(call, reason):
        return [reason]
    as_subclass = lineage_of(call.estimator.__class__).subclass_reason()
    return [reason, reasons.own_code(call.owner), *filter(None, [as_subclass])]


def _is_settled(call: MethodCall, reason: Reason) -> bool:
    lineage = lineage_of(call.estimator.__class__)
    is_sklearns = lineage.base is not object and not lineage.additions
    return is_sklearns or reason is nesting.HIDDEN_STEP or reason.code not in _UNKNOWN_CLASS_CODES


def refine_reason(call: MethodCall, state: CallState, reason: Reason) -> Reason:
    """Return the reason to record for a fallback inside which other calls counted.

    Only where no library computed can the call be a thin wrapper, and safe to accept.
    """
    if call.estimator is None or _is_settled(call, reason):
        return reason
    cls: type = call.estimator.__class__
    lineage = lineage_of(cls)
    reached = state.reached_sklearn or provenance.is_sklearns_computation(call.stock)
    if state.library and (reached or provenance.uses_sklearns_helpers(cls)):
        return reason if reason.code == "subclass" else lineage.subclass_reason() or reason
    return reasons.own_code(call.owner)
