"""Curves to draw: a predictor's whole effect where it is not straight, and one person's survival."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ctlmeta.core.linear import splines
from ctlmeta.data.columns.roles import spelt_in
from ctlmeta.data.targets.target import Predicted, Target
from ctlmeta.errors import prefixed
from ctlmeta.estimators.units import filled_values, output_units, own_slopes
from ctlmeta.evaluation.scores.resampling import CONFIDENCE

REACH = ndtri((1 + CONFIDENCE) / 2)
_ROWS, _POINTS, _MOST = 40, 40, 12


class Bent(NamedTuple):
    """What curves add for each row, (rows, outputs, predictors), in own units."""

    slopes: np.ndarray  # to a coefficient
    steps: np.ndarray  # to coefficient × (value − mean), to make that the effect of going from the mean to the value

    @classmethod
    def of(cls, model: Any, table: pd.DataFrame, shape: tuple[int, ...]) -> Bent:
        if model.method != "ctl" or not any(model.curved_.values()):
            return cls(np.zeros(shape), np.zeros(shape))
        pure, inputs = model.model_, model.inputs(table)
        average, tangents = (
            inputs._replace(x=0 * inputs.x, context=0 * inputs.context),
            pure.curves(splines.tangents, inputs),
        )
        steps = (
            pure.curves(splines.expand, inputs) - pure.curves(splines.expand, average) - tangents * inputs.x[:, None]
        )
        return cls(
            own_slopes(model.targets_, model.encoding_, tangents), steps * output_units(model.targets_)[1][:, None]
        )


@prefixed(None)  # its rows are made up
def predictor_curves(model: Any, table: pd.DataFrame, output: int, names: list[str]) -> pd.DataFrame:
    """The mean score with a predictor set to each `value` for everyone, less its mean over the rows' own values."""
    encoding, (_, scale), parts = model.encoding_, output_units(model.targets_), []
    (params, apply), values, sample = model.to_jax(), filled_values(encoding, table), table.iloc[:_ROWS]
    for name in [name for name in names if spelt_in(table, [name])][:_MOST]:
        place = encoding.names.index(name)
        grid = np.unique(np.quantile(values[:, place], np.linspace(0.01, 0.99, _POINTS)))
        rows = sample.iloc[np.tile(np.arange(len(sample)), len(grid))].reset_index(drop=True)
        inputs = model.inputs(rows.assign(**{spelt_in(table, [name])[0]: grid.repeat(len(sample))}))
        effect = apply(params, inputs)[:, output].reshape(len(grid), -1).mean(axis=1)
        effect -= np.interp(values[:, place], grid, effect).mean()
        points = inputs.rows(slice(None, None, len(sample)))
        variance = model.model_.curves(splines.expand, points, power=2)[:, output, place]
        reach = (
            REACH
            * scale[output]
            * np.sqrt(variance + model.model_.uncertainty[output, 1 + place] * points.x[:, place] ** 2)
        )
        parts.append(
            pd.DataFrame(
                {"predictor": name, "value": grid, "effect": effect, "lower": effect - reach, "upper": effect + reach}
            )
        )
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def survival_curves(target: Target, predicted: Predicted) -> pd.DataFrame | None:
    """The first row's survival with its band, and the 10th, 50th and 90th percentiles over all the rows."""
    if (times := target.timeline) is None:
        return None
    risk, lower, upper = np.reshape(
        list(target.at(times).details(predicted, CONFIDENCE).values()), (len(times), 3, -1)
    ).swapaxes(0, 1)
    own = {"survival": risk[:, 0], "lower": upper[:, 0], "upper": lower[:, 0]}
    others = dict(zip(("low", "median", "high"), np.quantile(risk, [0.9, 0.5, 0.1], axis=1), strict=True))
    return pd.DataFrame(
        {"time": np.append(0.0, times)} | {name: 1 - np.append(0.0, each) for name, each in (own | others).items()}
    )
