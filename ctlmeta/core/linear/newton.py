"""One regression with a fixed penalty, in double precision, for tests of significance. It is eager."""

import numpy as np

from ctlmeta.core.arrays import with_constant
from ctlmeta.core.families import Family

_MOST_STEPS, _TOLERANCE = 100, 1e-7
_HELD = 1e18  # a curvature at which the constant stays where it is
_LONGEST = 2.0  # step in any row's score, beyond which Newton's method overshoots


def penalised_fit(design: np.ndarray, y: np.ndarray, family: Family, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's gradient and curvature at the fit. The family has one score column, and the constant is free."""
    axes, lengths, _ = np.linalg.svd(design - design.mean(axis=0), full_matrices=False)
    x, y, ones = with_constant(axes * lengths), y.reshape(len(y), -1), np.ones(len(y))
    penalties, weights = np.append(0.0, np.full(len(lengths), penalty)), np.zeros(x.shape[1])
    aux, weights[:1] = family.start(y, ones), family.origin(y, ones)
    for _ in range(_MOST_STEPS):
        gradient, curvature = (each[:, 0] for each in family.derivatives(aux, x @ weights[:, None], y))
        system = (x.T * curvature) @ x + np.diag(penalties)
        if family.latent:
            # Its own parameters follow the scores, and take the constant's place.
            coupled = family.coupling(aux, x @ weights[:, None], y, ones).T @ x[:, 1:]
            system[1:, 1:] -= coupled.T @ coupled
            system[0, 0] = _HELD
        step = np.linalg.solve(system, x.T @ gradient + penalties * weights)
        if (reach := abs(x @ step).max()) < _TOLERANCE:
            break
        weights -= step / max(1.0, reach / _LONGEST)
        aux = family.update(aux, x @ weights[:, None], y, ones, min(x.shape[1], len(y) / 2))
    return gradient, curvature
