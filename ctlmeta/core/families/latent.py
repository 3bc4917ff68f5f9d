"""What times and ordered scales share: the score places a person, and the family's own parameters give the chances."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ctlmeta.core.arrays import Array
from ctlmeta.core.families.family import Aux, Unlinked

_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(9)


@dataclass(frozen=True)
class Latent(Unlinked):
    """Its mean is the score itself, and `chances` says what that comes to."""

    latent = True

    def response(self, aux: Aux, y: Array, weights: Array) -> Array:
        """One Newton step from a score of zero, with the curvature of an average row."""
        gradient, bend = self.derivatives(aux, 0 * y[:, :1], y)
        return -gradient * weights.sum() / (weights @ bend).clip(1e-9)


def blurred(chances: Callable[[Array], Array], variance: Array) -> Array:
    """The mean of `chances(shift)` over a normal shift of the score, by Gauss–Hermite quadrature."""
    if variance is None:
        return chances(0.0)
    return sum(mass * chances(node * variance**0.5) for node, mass in zip(_NODES, _MASSES / _MASSES.sum(), strict=True))
