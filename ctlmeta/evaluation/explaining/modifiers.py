"""The tests of `core.ctl.modifiers` on named columns, as a table."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ctlmeta.core.ctl.modifiers import LEAST_SUBJECTS, MainEffects, Null
from ctlmeta.core.families import Family
from ctlmeta.core.families.heads import heads_of, outcome_rows
from ctlmeta.evaluation.scores.resampling import CONFIDENCE

COLUMNS = ["output", "predictor", "context", "change", "lower", "upper", "p", "adjusted_p"]


class Features(NamedTuple):
    values: np.ndarray  # (rows, features), standard scores with zero in the gaps
    gaps: np.ndarray
    names: list[str]
    scale: np.ndarray  # from standard scores to own units

    def without(self, index: int) -> Features:
        kept = np.arange(len(self.names)) != index
        return Features(self.values[:, kept], self.gaps[:, kept], np.array(self.names)[kept].tolist(), self.scale[kept])


def score_tests(
    output: str,
    y: np.ndarray,
    family: Family,
    predictors: Features,
    contexts: Features,
    subjects: np.ndarray,
    curves: np.ndarray | None = None,
) -> pd.DataFrame:
    """A row for each pair that can be tested. `change` is that of the coefficient for one unit of the context."""
    y, weights, units = outcome_rows(heads_of([family]), y, None, standardize=True)
    known, parts, subjects = weights[:, 0] > 0, [pd.DataFrame(columns=COLUMNS[:-1])], pd.factorize(subjects)[0]
    if len(np.unique(subjects[known])) < LEAST_SUBJECTS or not np.ptp(y[known], axis=0).any():
        return parts[0]
    x, gaps, clusters = predictors.values, np.hstack([predictors.gaps, contexts.gaps]), None
    curves, names = x[:, :0] if curves is None else curves, np.array(predictors.names)
    if subjects.max() + 1 < len(subjects):
        clusters = subjects
    main = MainEffects.of(x, contexts.values, gaps, curves.shape[1], ~np.isin(contexts.names, names))
    null = Null.fit(main.design(x, contexts.values, gaps, curves), len(main.lines), y, weights[:, 0], family, clusters)
    for context, name, scale in zip(contexts.values.T, contexts.names, contexts.scale, strict=True):
        tests = null.tests(x, context[:, None], clusters)
        testable = (tests.variance[0] < np.inf) & (names != name)
        score, variance, information = (each[0, testable] for each in tests)
        unit = units.scale[0] / (information * predictors.scale[testable] * scale)
        reach = stdtrit(null.freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance)
        p = 2 * stdtr(null.freedom, -abs(score) / np.sqrt(variance))
        columns = output, names[testable], name, score * unit, (score - reach) * unit, (score + reach) * unit, p
        parts.append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=False))))
    return pd.concat(parts[1:] or parts)


def corrected(tests: list[pd.DataFrame]) -> pd.DataFrame:
    """All the tests, strongest first, with Holm's correction for their number."""
    if not (tests := [part for part in tests if len(part)]):
        return pd.DataFrame(columns=COLUMNS)
    table = pd.concat(tests).sort_values("p", ignore_index=True, kind="stable")
    return table.assign(adjusted_p=np.maximum.accumulate(table["p"] * np.arange(len(table), 0, -1)).clip(0, 1))
