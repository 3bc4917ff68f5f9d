"""Which contexts modify which effects: a score test of each predictor-by-context product.

The tests read the data and not a fitted model, whose coefficients were chosen to fit these very outcomes. The fit and
`explain` both run them, so on the same rows they find the same.
"""

from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import (
    Array,
    Tree,
    inverse_root,
    namespace,
    normal_quantiles,
    record,
    segment_sum,
    stack,
    take,
    with_constant,
)
from ctlmeta.core.ctl.features import Features, Inputs, Sources, Terms
from ctlmeta.core.families import Family, Heads
from ctlmeta.core.families.heads import owners
from ctlmeta.core.linear import ridge
from ctlmeta.core.linear.regressions import prior

ALPHA = 0.05
LEAST_SUBJECTS = 20
_FREE = 10.0  # the prior variance of a main effect, in units of the noise
_ROWS_PER_COLUMN = 10  # with fewer rows or events, the main effects' penalties are learned
_LEARNED, _LEARNED_STRENGTH = np.array([0.3, 0.03]), 0.5  # where those start: of all lines, and of all bends
_ROWS_PER_BEND = 4
_MOST_PRODUCTS = 400_000  # rows times pairs, in a fit
_LEAST_LEFT = 0.01  # of a product, beside the main effects


@record
class MainEffects:
    """The columns of the model without products, as places among the predictors, contexts, gaps and curves."""

    lines: Array
    squared: Array
    folded: Array
    curves: Array

    @classmethod
    def of(cls, x: np.ndarray, context: np.ndarray, gaps: np.ndarray, curves: int, new: np.ndarray) -> MainEffects:
        """With bends, where the rows allow: between correlated columns a curved effect would pass for a product.

        `new` marks the contexts that are no predictor.
        """
        own, size = [x.shape[1] + np.flatnonzero(new), np.arange(x.shape[1])], x.shape[1] + context.shape[1]
        lines, values = np.concatenate([*own, size + np.flatnonzero(gaps.any(axis=0))]), np.hstack([x, context])
        graded = ((values > values.min(axis=0)) & (values < values.max(axis=0))).any(axis=0)
        wanted = [each[graded[each]] for each in own for _ in range(2)] + [size + gaps.shape[1] + np.arange(curves)]
        room, kept = len(x) // _ROWS_PER_BEND - len(lines), []
        for each in wanted:
            kept.append(each if len(each) <= room else each[:0])
            room -= len(kept[-1])
        return cls(lines, np.concatenate(kept[0:4:2]), np.concatenate(kept[1:4:2]), kept[4])

    def design(self, *blocks: Array) -> Array:
        xp = namespace(self, blocks)
        own = xp.concatenate(blocks, axis=1)
        parts = own[:, self.lines], own[:, self.squared] ** 2 / 2, abs(own[:, self.folded]), own[:, self.curves]
        return with_constant(xp.concatenate(parts, axis=1))


class Tests(NamedTuple):
    """Each is (contexts, predictors)."""

    score: Array
    variance: Array  # infinite for a pair that cannot be tested
    information: Array  # the score over this is the product's weight


class Null(NamedTuple):
    """A regression on main effects alone, with rows weighted by `root` so that its errors have a variance of one."""

    root: Array
    basis: Array  # the hat matrix is basis @ basis.T
    residuals: Array
    unshrunk: Array  # residuals, with what a row's own leverage took from them given back
    freedom: Array
    people: Array

    @classmethod
    def fit(cls, design: Array, lines: int, y: Array, weights: Array, family: Family, subjects: Array) -> Null:
        """The family has one score column. `subjects` count from zero, and are None where each row is one."""
        xp, aux = namespace(design, y, weights), family.start(y, weights)
        if xp is np and lines > len(y):
            # Lines that share one penalty matter only through their products between rows, which fewer columns keep.
            fewer = xp.linalg.qr(design[:, 1 : 1 + lines].T, mode="r").T * (len(y) / lines) ** 0.5
            design, lines = np.hstack([design[:, :1], fewer, design[:, 1 + lines :]]), len(y)
        precision = family.derivatives(aux, 0 * y[:, :1], y)[1][:, 0] if family.latent else 1.0
        events = (
            xp.minimum(weights @ y[:, 0], weights @ (1 - y[:, 0])) if family.shares else (weights * precision).sum()
        )
        group, few = 1 * (np.arange(design.shape[1] - 1) >= lines), _ROWS_PER_COLUMN * design.shape[1] > events
        scale = family.score_variance * xp.where(few, (_LEARNED[group] / np.bincount(group)[group]), _FREE)
        stage = prior(scale, group, xp.where(few, _LEARNED_STRENGTH, ridge.FIXED))
        stages = [stage] if family.scaled else [stage, ridge.continued(stage)]
        fit = take(ridge.fit(design, y, weights, stack(stages), family), -1)
        gradient, bend = (each[:, 0] for each in family.derivatives(fit.aux, design @ fit.weights.T, y))
        root = xp.sqrt(weights * bend.clip(1e-6))
        scaled = design * root[:, None] * fit.variance**0.5
        basis = scaled @ inverse_root(scaled.T @ scaled).T
        residuals, leverage = -gradient * root / bend.clip(1e-6), (basis**2).sum(axis=1).clip(0, 0.99)
        people = ((weights if subjects is None else segment_sum(weights, subjects, len(y))) > 0).sum()
        freedom = xp.minimum(people - 1, (weights > 0).sum() - leverage.sum()).clip(1)
        return cls(root, basis, residuals, residuals / (1 - leverage) ** 0.5, freedom, people)

    def tests(self, x: Array, context: Array, subjects: Array) -> Tests:
        xp, shares = namespace(self, x, context), (self.root > 0) / (self.root > 0).sum()
        products = ((context - shares @ context) * self.root[:, None])[:, :, None] * (x - shares @ x)[:, None]
        products = products.reshape(len(x), -1)
        left = products - self.basis @ (self.basis.T @ products)
        squares = left**2
        if subjects is None:
            observed = self.unshrunk**2 @ squares
        else:
            observed = (segment_sum(left * self.unshrunk[:, None], subjects, len(x)) ** 2).sum(axis=0)
        expected, whole = squares.sum(axis=0), xp.einsum("np,np->p", products, products)
        testable = (expected > _LEAST_LEFT * whole) & (expected > 1e-9) & (self.people >= LEAST_SUBJECTS)
        # Unequal spread fools the first variance and a small cell with no events the second, so the larger counts.
        variance = xp.where(testable, xp.maximum(expected, observed), np.inf)
        found = self.residuals @ left, variance, xp.einsum("np,np->p", left, products)
        return Tests(*(each.reshape(context.shape[1], x.shape[1]) for each in found))


@record
class Screen:
    """The tests that a fit runs."""

    main: MainEffects
    contexts: Array  # those that no upstream model made, which may have been fitted to these outcomes
    curves: Array  # among the features
    allowed: Array  # (contexts, predictors), false for a column with itself

    @classmethod
    def of(cls, inputs: Inputs, sources: Sources, terms: Terms, heads: Heads) -> Screen | None:
        """None where they would be a large part of the fit's work. So many rows or pairs leave them little to add."""
        (rows, predictors), contexts = inputs.x.shape, np.flatnonzero(~sources.upstream[sources.owner])
        if not 0 < rows * predictors * len(contexts) * heads[-1].columns.stop <= _MOST_PRODUCTS:
            return None
        twin, curves = sources.twin[contexts], np.flatnonzero(terms.column >= 0)
        main = MainEffects.of(inputs.x, inputs.context[:, contexts], inputs.gaps, len(curves), twin < 0)
        return cls(main, contexts, curves, twin[:, None] != np.arange(predictors))

    def found(self, inputs: Inputs, features: Features, heads: Heads, outcomes: Tree, subjects: Array) -> Array:
        """For each outcome, whether some pair passes. `outcomes` are `y` and its weights (rows, outcomes)."""
        (y, weights), context, tests, freedoms = outcomes, inputs.context[:, self.contexts], [], []
        design = self.main.design(inputs.x, context, inputs.gaps, features.expand(inputs)[:, self.curves])
        for head, counted in zip(heads, weights.T, strict=True):
            for own in namespace(y).split(y[:, head.y_columns], head.family.width, axis=1):
                null = Null.fit(design, len(self.main.lines), own, counted, head.family.marginal, subjects)
                tests.append(null.tests(inputs.x, context, subjects))
                freedoms.append(null.freedom)
        return segment_sum(1.0 * _significant(tests, freedoms, self.allowed), owners(heads), len(heads)) > 0


def _significant(tests: list[Tests], freedoms: list[Array], allowed: Array) -> Array:
    """For each output, whether some `allowed` pair passes at `ALPHA`, corrected for all the outputs' tests."""
    xp = namespace(tests)
    count = sum((allowed & (each.variance < np.inf)).sum() for each in tests)
    squares, freedom = xp.stack([(allowed * each.score**2 / each.variance).max() for each in tests]), xp.stack(freedoms)
    # Wallace's (1959) normal score for Student's t.
    z = (8 * freedom + 1) / (8 * freedom + 3) * xp.sqrt(freedom * xp.log1p(squares / freedom))
    return z > -normal_quantiles(ALPHA / 2 / xp.maximum(count, 1))
