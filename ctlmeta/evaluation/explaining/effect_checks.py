"""Effects where a model can give them, and the checks that they rest on."""

from typing import Any

import pandas as pd

from ctlmeta.errors import InputError


def any_effects(model: Any, table: pd.DataFrame, y: Any, by: Any = None) -> pd.DataFrame:
    """A model of format 1, or rows without a control, have no effects but can still be described."""
    try:
        return model.effects(table, y, by=by)
    except InputError:
        return pd.DataFrame()


def checks_behind(model: Any, effects: pd.DataFrame, new_study: bool) -> list[Any]:
    """Those of the unmeasured arms that were compared. Another trial's arms have none."""
    compared = [] if new_study else [*effects["group"], *effects["versus"]]
    return [check for check in getattr(model, "checks_", ()) if check.group in compared]
