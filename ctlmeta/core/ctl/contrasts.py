"""Labels against a reference.

A column's indicators add up to one, so adding the same to all their slopes changes no score. Of all those equal models,
the one reported has a slope of zero for the reference. Every other slope is then a contrast, with its own error.
"""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Array, namespace


class Contrasts(NamedTuple):
    """Each is (predictors,)."""

    reference: Array  # the place of the reference label's indicator
    ratio: Array  # an indicator's scale over its reference's; zero for any other predictor

    def apply(self, weights: Array, start: int = 1) -> Array:
        """Along the last axis, where the predictors begin at `start`."""
        xp, after = namespace(self, weights), weights.shape[-1] - start - len(self.ratio)
        return weights - weights[..., xp.pad(start + self.reference, (start, after))] * xp.pad(
            self.ratio, (start, after)
        )

    def variances(self, variances: Array) -> Array:
        """Of the contrasts, from those of independent weights on the constant and the predictors."""
        xp = namespace(self, variances)
        kept = xp.pad((self.ratio == 0) | (self.reference != np.arange(len(self.ratio))), (1, 0), constant_values=True)
        return kept * (variances + variances[..., xp.pad(1 + self.reference, (1, 0))] * xp.pad(self.ratio, (1, 0)) ** 2)
