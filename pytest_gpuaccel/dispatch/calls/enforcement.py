"""Applies the process's policy to a call that falls back: before its CPU work, if possible."""

from __future__ import annotations

import copy

from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.calls import own_code
from pytest_gpuaccel.dispatch.context import CallState, Context
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Call, Record, is_fit_method


def is_due_first(
    dispatcher: Dispatcher, call: MethodCall, foreseen: Call, *, may_be_invalid: bool
) -> bool:
    """Return whether to apply the policy before the call runs, and not to its record afterwards.

    Only running it can tell whether another package's class is a thin wrapper, or whether input
    that `may_be_invalid` is. If it is invalid, this raises scikit-learn's own error.
    """
    __tracebackhide__ = True
    policy = context.policy_for(dispatcher)
    assert policy
    assert foreseen.reason
    possible = own_code.possible_reasons(call, foreseen.reason)
    if policy.action != "raise" and (may_be_invalid or possible[1:]):
        return False
    records = (Record.of(foreseen._replace(reason=each), 1, 0.0) for each in possible)
    if not all(policy.applies_to(each, dispatcher.sites) for each in records):
        return False
    if may_be_invalid:
        _try_on_a_copy(dispatcher, call)
    return True


def apply(dispatcher: Dispatcher, fallback: Call, state: CallState) -> None:
    """Warn, raise or call back, unless the fallback is accepted or there is no policy."""
    __tracebackhide__ = True
    policy, record = context.policy_for(dispatcher), Record.of(fallback, 1, 0.0)
    if policy is None or not policy.applies_to(record, dispatcher.sites):
        return
    try:
        with context.entered(Context(context.OFF)):  # for a callback that uses scikit-learn
            policy.act(record, dispatcher.sites)
    except Exception as error:
        state.policy_error = error
        raise


def pass_on(state: CallState, error: BaseException | None) -> None:
    """As a call ends, raise the policy's error if the call has caught it, and tell the one around.

    A search catches every exception of the estimators that it holds.
    """
    __tracebackhide__ = True
    stopped = state.policy_error
    assert stopped
    if error is None and not state.holds_steps:
        return  # the user's own code has dealt with it
    if state.outer:
        state.outer.policy_error = state.outer.policy_error or stopped
    if stopped is not error and state.holds_steps and isinstance(error or stopped, Exception):
        raise stopped from None


def _try_on_a_copy(dispatcher: Dispatcher, call: MethodCall) -> None:
    __tracebackhide__ = True
    try:
        args, kwargs = copy.deepcopy((call.args, call.kwargs))
        model = copy.deepcopy(call.estimator) if is_fit_method(call.method) else call.estimator
    except (TypeError, copy.Error):
        return
    call = call._replace(estimator=model, args=args, kwargs=kwargs)
    with context.entered(Context(context.OFF)):
        if dispatcher.backend.run_on_cpu(call) is NotImplemented:
            call.run_stock(*call.args, **call.kwargs)
