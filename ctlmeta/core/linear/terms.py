"""A few readable terms that reproduce a model's scores. It is eager."""

from typing import NamedTuple

import numpy as np

CLOSE_ENOUGH = 0.01  # of the scores' variance may be left
MOST_TERMS = 12
_LEAST_GAIN = 0.002  # of that variance, for a term to be worth its line
_LEAST_NEW = 0.02  # of a term's own variance, beside the terms before it
_RANK = 1e-6


class Projection(NamedTuple):
    chosen: list[int]  # of the candidates
    solver: np.ndarray  # (fixed + chosen, rows): weights = solver @ values
    leverage: np.ndarray  # (rows,)


def project(
    fixed: np.ndarray, candidates: np.ndarray, values: np.ndarray, total: float, first: np.ndarray
) -> Projection:
    """Least squares on the `fixed` columns and on candidates that are added one by one, the most useful first.

    `total` is the sum of squares against which the rest is judged. If any are marked `first`, one of them is taken.
    """
    axes, sizes, _ = np.linalg.svd(fixed, full_matrices=False)
    axes, chosen = axes[:, sizes > _RANK * sizes[0]], list[int]()
    left, rest, own = (
        values - axes @ (axes.T @ values),
        candidates - axes @ (axes.T @ candidates),
        candidates.var(axis=0),
    )
    while candidates.size and len(chosen) < MOST_TERMS:
        squares, forced = np.einsum("nc,nc->c", rest, rest), first.any() and not chosen
        gains = (left @ rest) ** 2 / (squares + 1e-12) * (squares > _LEAST_NEW * len(left) * own + 1e-9)
        best = int((gains * first if forced else gains).argmax())
        if gains[best] <= _LEAST_GAIN * total * (not forced) or (left @ left <= CLOSE_ENOUGH * total and not forced):
            break
        axis = rest[:, best] / squares[best] ** 0.5
        left, rest = left - axis * (axis @ left), rest - np.outer(axis, axis @ rest)
        chosen.append(best)
    design = np.hstack([fixed, candidates[:, chosen]])
    solver = np.linalg.pinv(design, _RANK)
    return Projection(chosen, solver, (design * solver.T).sum(axis=1))
