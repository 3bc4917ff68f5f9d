"""Which contexts modify which effects: a score test of each predictor-by-context product.

The tests read the data and not the fitted model. A model's coefficients were chosen to fit these very
outcomes, so they would seem to vary with context even where nothing does.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit
from sklearn.linear_model import RidgeCV

from ctlmeta.core.families import Family
from ctlmeta.core.linear.newton import penalised_fit
from ctlmeta.evaluation.scores.resampling import CONFIDENCE

ALPHA = 0.05
COLUMNS = ["output", "predictor", "context", "change", "lower", "upper", "p", "adjusted_p"]
_LEAST_PENALTY, _ROWS_PER_COLUMN = 0.1, 10  # with fewer rows or events, the null model's penalty is tuned
_LEAST_SUBJECTS = 20


class Features(NamedTuple):
    values: np.ndarray  # (rows, features), standard scores with zero in the gaps
    gaps: np.ndarray
    names: list[str]
    scale: np.ndarray  # from standard scores to own units

    def rows(self, rows: np.ndarray) -> "Features":
        return self._replace(values=self.values[rows], gaps=self.gaps[rows])

    def without(self, index: int) -> "Features":
        kept = np.arange(len(self.names)) != index
        return Features(self.values[:, kept], self.gaps[:, kept], np.array(self.names)[kept].tolist(), self.scale[kept])


def score_tests(
    output: str, y: np.ndarray, family: Family, predictors: Features, contexts: Features, subjects: np.ndarray
) -> pd.DataFrame:
    """A row for each pair that can be tested. `change` is that of the coefficient for one unit of the context."""
    y = y.reshape(len(y), -1)
    known = ~np.isnan(y[:, 0])
    y, predictors, contexts, subjects = y[known], predictors.rows(known), contexts.rows(known), subjects[known]
    subjects = pd.factorize(subjects)[0]
    if (people := subjects.max(initial=0) + 1) < _LEAST_SUBJECTS or not np.ptp(y, axis=0).any():
        return pd.DataFrame(columns=COLUMNS[:-1])
    null = _Null.fit(_main_effects(predictors, contexts), y, family)
    order, starts = np.argsort(subjects), np.cumsum(np.bincount(subjects)) - np.bincount(subjects)
    freedom = max(min(people - 1, null.freedom), 1)
    x, parts = predictors.values - predictors.values.mean(axis=0), [pd.DataFrame(columns=COLUMNS[:-1])]
    for context, name, scale in zip(contexts.values.T, contexts.names, contexts.scale, strict=True):
        products = x * ((context - context.mean()) * null.root)[:, None]
        left = null.leftover(products)
        information = (left**2).sum(axis=0)
        testable = (information > 1e-2 * (products**2).sum(axis=0)) & (information > 1e-9)
        testable &= np.array(predictors.names) != name
        by_subject = np.add.reduceat((left * null.unshrunk[:, None])[order], starts)
        # Unequal spread fools the first variance and a small cell with no events the second, so the larger counts.
        variance = np.maximum(null.dispersion * information, (by_subject**2).sum(axis=0))[testable]
        score = (null.residuals @ left)[testable]
        unit = 1 / ((left * products).sum(axis=0) * predictors.scale * scale)[testable]
        reach = stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance)
        p = 2 * stdtr(freedom, -abs(score) / np.sqrt(variance.clip(1e-300)))
        names = np.array(predictors.names)[testable]
        columns = output, names, name, score * unit, (score - reach) * unit, (score + reach) * unit, p
        parts.append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=False))))
    return pd.concat(parts[1:] or parts)


def corrected(tests: list[pd.DataFrame]) -> pd.DataFrame:
    """All the tests, strongest first, with Holm's correction for their number."""
    if not (tests := [part for part in tests if len(part)]):
        return pd.DataFrame(columns=COLUMNS)
    table = pd.concat(tests).sort_values("p", ignore_index=True, kind="stable")
    return table.assign(adjusted_p=np.maximum.accumulate(table["p"] * np.arange(len(table), 0, -1)).clip(0, 1))


class _Null(NamedTuple):
    """A regression on main effects alone, with rows weighted by `root` so that its errors have one variance."""

    root: np.ndarray
    basis: np.ndarray  # the hat matrix is basis @ basis.T
    residuals: np.ndarray
    unshrunk: np.ndarray  # residuals, with what a row's own leverage took from them given back
    freedom: float
    dispersion: float

    @classmethod
    def fit(cls, design: np.ndarray, y: np.ndarray, family: Family) -> "_Null":
        penalty, root, linear = _LEAST_PENALTY, np.ones(len(y)), family.scaled
        aux = family.start(y, root)
        plain, events = family.response(aux, y, root)[:, 0], min(y.sum(), (1 - y).sum()) if family.shares else len(y)
        precision = family.derivatives(aux, 0 * y[:, :1], y)[1].mean() if family.latent else min(plain.var(), 1)
        if _ROWS_PER_COLUMN * design.shape[1] > (len(y) * precision if family.latent else events):
            penalty = RidgeCV(np.logspace(-1, 4, 21)).fit(design, plain).alpha_ * (1 if linear else precision)
        if not linear:
            gradient, curvature = penalised_fit(design, y, family, penalty)
            root = np.sqrt(curvature.clip(1e-6))
        centred = design - np.average(design, axis=0, weights=root**2)
        axes, lengths, _ = np.linalg.svd(centred * root[:, None], full_matrices=False)
        basis = np.column_stack([root / np.linalg.norm(root), axes * lengths / np.sqrt(lengths**2 + penalty)])
        residuals = plain - basis @ (basis.T @ plain) if linear else -gradient / root
        leverage = (basis**2).sum(axis=1).clip(0, 0.99)
        freedom = len(y) - leverage.sum()
        dispersion = residuals @ residuals / freedom if linear else 1.0
        return cls(root, basis, residuals, residuals / np.sqrt(1 - leverage), freedom, dispersion)

    def leftover(self, columns: np.ndarray) -> np.ndarray:
        return columns - self.basis @ (self.basis.T @ columns)


def _main_effects(predictors: Features, contexts: Features) -> np.ndarray:
    """With bends, where the rows allow: between correlated columns a curved effect would pass for a product."""
    new = ~np.isin(contexts.names, predictors.names)
    parts = [predictors.values, contexts.values[:, new]]
    parts += [each.gaps[:, each.gaps.any(axis=0)] for each in (predictors, contexts)]
    for values in (parts[1], parts[0]):
        graded = values[:, np.array([len(np.unique(column)) > 2 for column in values.T], bool)]
        for bend in (graded**2 / 2, abs(graded)):
            if sum(part.shape[1] for part in parts) + bend.shape[1] <= len(values) / 4:
                parts.append(bend)
    return np.hstack(parts)
