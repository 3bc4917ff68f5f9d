"""Linear models in the columns' own units."""

import numpy as np
import pandas as pd

from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.targets.target import Target

INTERCEPT = "intercept"


def output_units(targets: tuple[Target, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The centre and scale of each score column. Logits have none."""
    return tuple(np.repeat([[t.center, t.scale] for t in targets], [t.width for t in targets], axis=0).T)


def own_slopes(targets: tuple[Target, ...], inputs: Encoding, slopes: np.ndarray) -> np.ndarray:
    """From standardised slopes, (..., outputs, inputs)."""
    return slopes * output_units(targets)[1][:, None] / inputs.scaling.scale


def filled_values(inputs: Encoding, table: pd.DataFrame) -> np.ndarray:
    values = inputs.values(table)
    return np.where(np.isnan(values), inputs.scaling.center, values)


def own_models(
    targets: tuple[Target, ...], inputs: Encoding, values: np.ndarray, scores: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """(rows, outputs, 1 + inputs). The intercept is whatever makes intercept + values·slopes the score."""
    center, scale = output_units(targets)
    slopes = own_slopes(targets, inputs, slopes)
    intercept = center + scale * scores - np.einsum("nop,np->no", slopes, values)
    return np.concatenate([intercept[..., None], slopes], axis=2)


def model_frame(targets: tuple[Target, ...], names: list[str], models: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """Several targets or classes add an outer level to the columns."""
    outputs = [name for target in targets for name in target.output_names]
    columns = pd.MultiIndex.from_product([outputs, names]) if len(outputs) > 1 else pd.Index(names)
    return pd.DataFrame(models.reshape(len(index), -1), index=index, columns=columns, copy=False)


def coefficient_table(
    targets: tuple[Target, ...], inputs: Encoding, table: pd.DataFrame, scores: np.ndarray, slopes: np.ndarray
) -> pd.DataFrame:
    models = own_models(targets, inputs, filled_values(inputs, table), scores, slopes)
    return model_frame(targets, [INTERCEPT, *inputs.names], models, table.index)
