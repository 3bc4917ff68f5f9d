"""One dictionary of archetypes for a whole ensemble, whose members each number theirs differently."""

from dataclasses import dataclass

import numpy as np

from ctlmeta.core import hull
from ctlmeta.core.linear.components import principal_axes

ROWS = 500  # enough to find the corners
_DIMENSIONS = 12
_TOLERANCE = 0.1
_MOST = 8


@dataclass(frozen=True)
class Dictionary:
    """Corners of the cloud of samples' models. A subtype is the nearest convex combination of them."""

    centre: np.ndarray  # (values,)
    axes: np.ndarray  # (dimensions, values)
    corners: np.ndarray  # (archetypes, dimensions)
    fidelity: float  # share of the variance between samples' models that the dictionary reproduces

    @classmethod
    def fit(cls, models: np.ndarray, count: int | str) -> Dictionary:
        """`models` is (rows, values)."""
        centre, axes, points = coordinates(models)
        if not len(axes):
            return cls(centre, axes, np.zeros((1 if count == "auto" else int(count), 0)), 1.0)
        found = (
            hull.greedy_hull(points, _TOLERANCE, _MOST) if count == "auto" else hull.greedy_hull(points, 0, int(count))
        )
        corners = points[np.resize(found.indices, len(found.indices) if count == "auto" else int(count))]
        # Least squares moves the corners off the training rows, and out to cover the rest.
        for _ in range(2):
            weights = hull.convex_weights(points, corners)
            corners = corners + np.linalg.lstsq(weights, points - weights @ corners, rcond=1e-6)[0]
        weights = hull.convex_weights(points, corners)
        lost = ((points - weights @ corners) ** 2).sum() - (points**2).sum()
        fidelity = -lost / ((models - centre) ** 2).sum()
        return cls(centre, axes, corners[np.argsort(-weights.sum(axis=0), kind="stable")], float(fidelity))

    @property
    def archetypes(self) -> np.ndarray:
        return self.centre + self.corners @ self.axes

    def subtypes(self, models: np.ndarray) -> np.ndarray:
        if not len(self.axes):
            return np.full((len(models), len(self.corners)), 1 / len(self.corners))
        return hull.convex_weights((models - self.centre) @ self.axes.T, self.corners)


def coordinates(models: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean model, the main axes of variation around it, and each sample's place along them."""
    centre = models.mean(axis=0)
    axes, variances = principal_axes(models - centre, _DIMENSIONS, floor=1e-6)
    axes = axes[variances > 1e-14]
    return centre, axes, (models - centre) @ axes.T


def archetype_index(count: int) -> list[str]:
    return [f"archetype {number}" for number in range(1, count + 1)]
