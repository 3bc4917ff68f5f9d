"""Counting archetypes as the vertices of an approximate convex hull.

The number of vertices depends on the data and the geometry needs float64, so this module is NumPy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_INSIDE = 1e-7  # of the diameter; any closer to the hull is rounding


class Hull(NamedTuple):
    """Greedy vertices in the order chosen. Entry i describes the hull of the first i + 1."""

    indices: np.ndarray
    hausdorff: np.ndarray  # distance of the farthest point from the hull, over the diameter
    gamma: np.ndarray  # share of points outside the hull
    diameter: float


def mahalanobis_table(modalities: Sequence[np.ndarray]) -> np.ndarray:
    """D: each sample's distance from the mean of each modality, (rows, modalities)."""
    return np.column_stack([_mahalanobis(np.reshape(values, (len(values), -1))) for values in modalities])


def published_tolerance(epsilon: float) -> float:
    """ε′/2, the share of the diameter at which the paper stops."""
    return (8 * epsilon ** (1 / 3) + epsilon) / 2


def greedy_hull(points: np.ndarray, tolerance: float, most: int | None = None) -> Hull:
    """Add the point farthest from the hull until none is beyond `tolerance` times the diameter."""
    points = np.asarray(points, np.float64) - np.mean(points, axis=0)
    size = diameter(points)
    points = points / (size or 1.0)
    chosen = [int(np.argmax((points**2).sum(axis=1)))]
    outside, support = np.arange(len(points)), _Support.first_vertex(len(points), points.shape[1] + 2)
    hausdorff, gamma = [], []
    while True:
        distances = _descend(points[outside], points[chosen], support)
        hausdorff.append(distances.max())
        farthest, keep = outside[distances.argmax()], distances > _INSIDE
        outside, support = outside[keep], _Support(support.vertex[keep], support.weight[keep])
        gamma.append(len(outside) / len(points))
        if hausdorff[-1] <= max(tolerance, _INSIDE) or len(chosen) == most:
            return Hull(np.array(chosen), np.where(gamma, hausdorff, 0.0), np.array(gamma), size)
        chosen.append(int(farthest))


def convex_weights(points: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """Weights (rows, vertices) of the point of the hull that is nearest to each point."""
    centre, size = vertices.mean(axis=0), np.ptp(vertices, axis=0).max(initial=0.0) or 1.0
    support = _Support.first_vertex(len(points), min(len(vertices) + 1, points.shape[1] + 2))
    _descend((points - centre) / size, (vertices - centre) / size, support)
    weights = np.zeros((len(points), len(vertices)))
    np.add.at(weights, (np.arange(len(points))[:, None], support.vertex), support.weight)
    return weights


def diameter(points: np.ndarray) -> float:
    """The largest distance between two points."""
    first = _farthest(points, mean := points.mean(axis=0))
    second = _farthest(points, first)
    # Only points outside a ball as wide as that chord can beat it. Where they crowd at one end, the mean is off centre.
    each = (np.linalg.norm(points - centre, axis=1) for centre in (mean, (first + second) / 2))
    radii = min(each, key=lambda own: (2 * own > np.linalg.norm(first - second)).sum())
    order = np.argsort(-radii)
    points, radii, best = points[order], radii[order], 0.0
    for point, radius in zip(points, radii, strict=True):
        if 2 * radius <= best:
            break
        # Two points are no farther apart than the sum of their radii.
        partners = points[: np.searchsorted(-radii, radius - best, side="right")]
        best = max(best, float(np.linalg.norm(partners - point, axis=1).max()))
    return best


def _farthest(points: np.ndarray, origin: np.ndarray) -> np.ndarray:
    return points[((points - origin) ** 2).sum(axis=1).argmax()]


def _mahalanobis(values: np.ndarray) -> np.ndarray:
    values = np.asarray(values, np.float64)
    values = values[:, np.ptp(values, axis=0) > 0]
    rows, columns = values.shape
    if not columns:
        return np.zeros(rows)
    z = (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
    if columns <= rows:
        variances, axes = np.linalg.eigh(z.T @ z / (rows - 1))
        scores = z @ axes
    else:
        variances, axes = np.linalg.eigh(z @ z.T / (rows - 1))
        scores = axes * np.sqrt(variances.clip(0) * (rows - 1))
    if rows < 10 * columns or variances[0] < 1e-8:
        # Shrink toward the identity by the oracle approximation of Chen, Wiesel, Eldar and Hero.
        squares = (variances**2).sum()
        shrinkage = np.clip((squares + columns**2) / ((rows + 1) * (squares - columns) + 1e-12), 1e-6, 1)
        variances = (1 - shrinkage) * variances + shrinkage
    return np.sqrt((scores**2 / variances).sum(axis=1))


class _Support(NamedTuple):
    """For each point, the few vertices that carry its nearest point of the hull. Free slots weigh zero."""

    vertex: np.ndarray  # (rows, slots)
    weight: np.ndarray  # (rows, slots)

    @classmethod
    def first_vertex(cls, rows: int, slots: int) -> _Support:
        return cls(np.zeros((rows, slots), int), np.tile(np.eye(1, slots), (rows, 1)))


def _descend(points: np.ndarray, vertices: np.ndarray, support: _Support) -> np.ndarray:
    """Wolfe's nearest-point method for all points at once. Updates `support`; returns the distances."""
    distances, moving = np.zeros(len(points)), np.arange(len(points))
    for _ in range(20 * support.weight.shape[1]):
        nearest = np.einsum("ns,nsd->nd", support.weight[moving], vertices[support.vertex[moving]])
        gap = points[moving] - nearest
        distances[moving] = np.linalg.norm(gap, axis=1)
        gains = gap @ vertices.T - (gap * nearest).sum(axis=1, keepdims=True)
        improves = (gains.max(axis=1) > 1e-9 * distances[moving]) & (distances[moving] > _INSIDE / 10)
        # Next to the hull, rounding can favour a vertex that is in use already. Its copies would crowd out the others.
        best, used = gains.argmax(axis=1), support.weight[moving] > 0
        improves &= ~(used & (support.vertex[moving] == best[:, None])).any(axis=1) & ~used.all(axis=1)
        moving = moving[improves]
        if not len(moving):
            break
        slot = support.weight[moving].argmin(axis=1)
        support.vertex[moving, slot] = best[improves]
        support.weight[moving, slot] = 1e-15
        corners = vertices[support.vertex[moving]] - points[moving, None]
        support.weight[moving] = _settle(corners, support.weight[moving])
    return distances


def _settle(corners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Move to the point of the corners' span that is nearest the origin, dropping corners on the way."""
    gram, identity = corners @ corners.transpose(0, 2, 1) + 1, np.eye(weights.shape[1])
    todo = np.arange(len(weights))
    while len(todo):
        now = weights[todo]
        used = now > 0
        system = np.where(used[:, :, None] & used[:, None], gram[todo], identity) + 1e-14 * identity
        goal = np.linalg.solve(system, used[..., None].astype(float))[..., 0]
        goal /= goal.sum(axis=1, keepdims=True)
        reach = np.divide(now, now - goal, out=np.ones_like(now), where=goal < 0)
        fraction = reach.min(axis=1, keepdims=True)
        weights[todo] = np.where((goal < 0) & (reach == fraction), 0.0, now + fraction * (goal - now))
        todo = todo[fraction[:, 0] < 1]
    return weights
