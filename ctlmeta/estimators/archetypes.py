"""How many archetypes a set of contexts, or a fitted model, calls for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core import hull
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.roles import as_table
from ctlmeta.errors import InputError

EPSILONS = (0.3, 0.2, 0.1, 0.05, 0.02)
_MOST_VERTICES = 500


@dataclass(frozen=True)
class ArchetypeEstimate:
    """The vertices of an approximate convex hull.

    Attributes
    ----------
    count, indices
        How many vertices there are, and their row positions in the order chosen.
    hausdorff
        Distance of the farthest point from the hull, as a share of `diameter`.
    gamma
        Γ, the share of points outside the hull.
    curve
        `count`, `hausdorff` and `gamma` for a range of `epsilon`.
    """

    epsilon: float
    count: int
    indices: np.ndarray
    hausdorff: float
    gamma: float
    diameter: float
    curve: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"indices": self.indices.tolist(), "curve": self.curve.to_dict("records")}


def estimate_archetypes(modalities: Sequence[Any], epsilon: float = 0.1, recipe: str = "default") -> ArchetypeEstimate:
    """Count archetypes from each sample's Mahalanobis distance in each context modality.

    Parameters
    ----------
    modalities
        DataFrames or arrays with a row for each sample. Text and missing values are allowed.
    epsilon
        The Hausdorff distance allowed, as a share of the diameter.
    recipe
        "paper" stops at the published (8ε^⅓ + ε)/2 of the diameter instead.
    """
    modalities = [modalities] if isinstance(modalities, pd.DataFrame | np.ndarray) else list(modalities)
    if len({len(modality) for modality in modalities}) != 1:
        raise InputError("Give one modality or more, each with a row for every sample.")
    return count_vertices(hull.mahalanobis_table([_standardized(modality) for modality in modalities]), epsilon, recipe)


def count_vertices(points: np.ndarray, epsilon: float, recipe: str = "default") -> ArchetypeEstimate:
    if not 0 <= epsilon <= 1 or recipe not in ("default", "paper"):
        raise InputError(f"epsilon must be from 0 to 1 and recipe 'default' or 'paper', not {epsilon} and '{recipe}'.")
    epsilons = sorted({*EPSILONS, epsilon}, reverse=True)
    tolerances = [hull.published_tolerance(value) if recipe == "paper" else value for value in epsilons]
    # A greedy hull for a looser tolerance is the start of the one for a tighter, so one run serves all.
    found = hull.greedy_hull(points, min(tolerances), most=_MOST_VERTICES)
    last = [min(int((found.hausdorff > tolerance).sum()), len(found.indices) - 1) for tolerance in tolerances]
    curve = pd.DataFrame(
        {"epsilon": epsilons, "count": np.add(last, 1), "hausdorff": found.hausdorff[last], "gamma": found.gamma[last]}
    )
    at = last[epsilons.index(epsilon)]
    hausdorff, gamma = float(found.hausdorff[at]), float(found.gamma[at])
    return ArchetypeEstimate(epsilon, at + 1, found.indices[: at + 1], hausdorff, gamma, found.diameter, curve)


def _standardized(modality: Any) -> np.ndarray:
    if isinstance(modality, pd.Series):
        modality = modality.to_frame()
    table = as_table(modality if isinstance(modality, pd.DataFrame) else np.reshape(modality, (len(modality), -1)))
    return Encoding.fit(table, list(table.columns)).transform(table)[0]
