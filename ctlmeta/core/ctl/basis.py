"""Predictors as the fit sees them. Wide ones are fitted in a smaller basis, then mapped back."""

import numpy as np

from ctlmeta.core.arrays import Array, namespace, record, static
from ctlmeta.core.folds import FOLDS
from ctlmeta.core.linear.components import common_axes, principal_axes

_NARROW, _MOST_COLUMNS = 300, 2000  # predictors are wide past the first and the rows, or past the second
_VARYING, _VARYING_OF_MANY = 50, 10  # components along which slopes may vary
# Single predictors that each fold screens, and places for all the folds' choices. Sparse ones overlap by half or more.
_STRONG, _STRONG_SLOTS = 20, 20 * FOLDS
_SPARSE, _SPARSE_SLOTS = 100, 255


@record
class Basis:
    """Principal components of the predictors, followed by slots for single predictors."""

    axes: Array  # (components, predictors)
    slots: int = static()
    each: int = static()  # how many slots a fold may use
    leading: int = static(default=0)  # the components along which slopes may vary

    @classmethod
    def of(cls, x: np.ndarray, people: np.ndarray, components: int | None, sparse: bool) -> Basis:
        """Ridge on all components of wide predictors equals ridge on the predictors, so nothing is lost.

        Predictors that stand out by themselves join the components, which lets a few take large slopes.
        """
        (rows, predictors), none = x.shape, np.zeros((0, x.shape[1]))
        if not components and not is_wide(rows, predictors):
            return cls(none, predictors, predictors)
        if not components and sparse:
            return cls(none, _SPARSE_SLOTS, _SPARSE)
        axes, variances = principal_axes(x, components or _MOST_COLUMNS)
        leading = _VARYING_OF_MANY if len(axes) > _VARYING else _VARYING
        if is_wide(rows, predictors):
            # Archetypes show the axes that they vary along, so they get only those that are common to people.
            leading = min(leading, common_axes(variances, x.var(axis=0).sum(), len(np.unique(people)), predictors))
        return cls(axes, *((0, 0) if components else (_STRONG_SLOTS, _STRONG)), leading)

    @property
    def size(self) -> int:
        return len(self.axes) + self.slots

    @property
    def whole(self) -> bool:
        """Whether the basis is the predictors themselves."""
        return self.slots == self.axes.shape[1]

    def screen(self, x: Array, y: Array, weights: Array, fold: Array) -> Singles:
        """Each fold chooses from its own rows. `y` and `weights` are (rows, outputs)."""
        xp = namespace(x, y, weights, fold)
        if self.whole or not self.slots:
            return Singles(self, xp.arange(self.slots), xp.ones((FOLDS, self.slots), bool))
        inside = weights * (fold[:, None] != np.arange(FOLDS)[:, None, None])
        residuals = inside * (y - (inside * y).sum(axis=1, keepdims=True) / (inside.sum(axis=1, keepdims=True) + 1e-9))
        sizes = xp.sqrt((residuals**2).sum(axis=1) + 1e-9)[..., None]
        z = (abs(xp.swapaxes(residuals, 1, 2) @ x) / sizes).max(axis=1)
        # Among this many unrelated predictors, the largest z is seldom above √(2 log p).
        chance = np.sqrt(2 * np.log(x.shape[1])) if len(self.axes) else 0.0
        chosen = (z >= xp.sort(z, axis=1)[:, -self.each, None]) & (z > chance)
        singles = xp.argsort(-(z * chosen).max(axis=0), stable=True)[: self.slots]
        return Singles(self, singles, chosen[:, singles])


@record
class Singles:
    """A basis whose slots are filled."""

    basis: Basis
    columns: Array  # (slots,)
    allowed: Array  # (folds, slots): a fold may use only those that its own rows chose

    def reduce(self, x: Array) -> Array:
        return x if self.basis.whole else namespace(self, x).concatenate([x @ self.basis.axes.T, x[:, self.columns]], 1)

    def restore(self, weights: Array, power: int = 1) -> Array:
        """Weights on the constant and the basis, along the last axis, as weights on the constant and the predictors."""
        if self.basis.whole:
            return weights
        xp, axes = namespace(self, weights), self.basis.axes
        constant, components, singles = xp.split(weights, [1, 1 + len(axes)], axis=-1)
        slopes = components @ axes**power + singles @ (1.0 * (self.columns[:, None] == xp.arange(axes.shape[1])))
        return xp.concatenate([constant, slopes], axis=-1)

    def usable(self, components: int) -> Array:
        """(folds, basis): the first so many components, and each fold's own singles."""
        xp, leading = namespace(self), np.arange(len(self.basis.axes)) < components
        return xp.concatenate([xp.broadcast_to(leading, (FOLDS, len(leading))), self.allowed], axis=1)


def is_wide(rows: int, predictors: int) -> bool:
    return predictors > min(max(rows, _NARROW), _MOST_COLUMNS)
