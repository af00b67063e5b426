"""Every use of CatBoost's private names. `tox -e libraries` tests them."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping
from typing import Any


def parameters_of(model: Any) -> Mapping[str, Any]:
    """Return its parameters. `get_params` would copy them all, and a subclass may narrow it."""
    return dict(model._init_params)


def update_parameters(model: Any, changes: Mapping[str, Any]) -> None:
    """Set parameters, and remove those that are None.

    `set_params` cannot remove one, and refuses a fitted model.
    """
    for name, value in changes.items():
        if value is None:
            model._init_params.pop(name, None)
        else:
            model._init_params[name] = value
    model._canonized_params = None


def has_symmetric_trees(model: Any) -> bool:
    """Return whether the fitted model's trees are oblivious."""
    return bool(model._object._is_oblivious())


def validation_error(parameters: Mapping[str, Any]) -> str | None:
    """Return CatBoost's own message if it refuses these options. It needs no GPU."""
    core, options = sys.modules["catboost.core"], copy.deepcopy(dict(parameters))
    try:
        core._process_synonyms(options)
        core.stringify_builtin_metrics(options)
        core._check_train_params(core._params_type_cast(options))
    except core.CatBoostError as error:
        return str(error)
    return None
