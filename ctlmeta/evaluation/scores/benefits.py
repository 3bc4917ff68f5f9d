"""Whether predicted benefits hold in held-out rows.

Nobody's own benefit is seen. But a model's prediction under an arm, plus the residual of whoever got that arm over
their chance of it, is right on average among any people chosen by their inputs. Every figure here is a mean of those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from ctlmeta.core.adjusting import stand_ins
from ctlmeta.core.arrays import segment_sum
from ctlmeta.core.ctl.arms import overlap
from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.data.columns.values import Label
from ctlmeta.evaluation.scores.resampling import CONFIDENCE

MODEL = "the model's choice"
_GROUPS, _LEAST_IN_GROUP = 4, 40
# With no real variation, two rows in different folds each enter the other's prediction. Their product counts twice.
_CROSSED = 2.0
_FLAT = 1e-5  # of the spread of the outcome


class BenefitChecks(NamedTuple):
    """Tables with 95% intervals. `target` is what a benefit is measured in, and `group` is the arm.

    Attributes
    ----------
    calibration
        The mean `predicted` benefit and the `observed` effect in each `part` of the rows, from least to most benefit.
    heterogeneity
        The `slope` of the effect on the predicted benefit, one if that is right, and a one-sided `p` against zero.
    policies
        For each `aim` and `policy`, the mean outcome (`value`), and what the model's choice of arm would `gain` on it.
    """

    calibration: pd.DataFrame
    heterogeneity: pd.DataFrame
    policies: pd.DataFrame
    notes: list[str]


@dataclass
class _Gauged:
    """One number of one target, (repeats, rows, arms). NaN where a row was not held out or has no outcome."""

    harmful: bool
    ends: np.ndarray  # the least and most that it can be
    predicted: np.ndarray
    observed: np.ndarray
    varying: np.ndarray  # `predicted`, less its mean in the split

    def possible(self, row: dict[str, Any]) -> dict[str, Any]:
        """Weighted residuals and normal intervals know nothing of the outcome's range."""
        low, high = self.ends
        limits = dict.fromkeys(("observed", "gain", "lower", "upper"), (low - high, high - low))
        return row | {
            key: np.clip(row[key], *own) for key, own in (limits | {"value": (low, high)}).items() if key in row
        }


@dataclass
class HeldOutBenefits:
    """Gathers each split's evidence, from a model that has not seen the outcomes of its test rows."""

    repeats: int
    subjects: np.ndarray
    arms: list[Label] = field(default_factory=list)
    gauged: dict[str, _Gauged] = field(default_factory=dict)
    refused: dict[int, str] = field(default_factory=dict)
    splits: int = 0

    def add(self, model: Any, table: pd.DataFrame, y: pd.DataFrame, test: np.ndarray, repeat: int, at: Any) -> None:
        """`at` has the horizon of each time."""
        own, self.splits = model.treatment_, self.splits + 1
        self.arms = self.arms or list(own.labels)
        if list(own.labels) != self.arms:
            self.refused[0] = f"An arm of '{own.column}' is too small to be in every split, so no benefit was checked."
            return
        study, evidence = model.evidence(table, y, at or None)
        shared = overlap(study.chances)[0]
        self.refused |= {arm: why for arm in range(1, len(shared)) if (why := own.barely(arm, 0, shared[arm]))}
        for each in evidence:
            if each.responses is None:
                continue
            target, pair = each.under[0].target, (each.responses.predicted, stand_ins(study, each.responses))
            for name, weights in zip(target.gauge.names, target.gauge.weights.T, strict=True):
                predicted, observed = ((values @ weights).T for values in pair)
                if (rows := test & ~np.isnan(observed[:, 0])).any():
                    blank = np.full((3, self.repeats, *observed.shape), np.nan)
                    ends = target.bounded(np.array([-np.inf, np.inf])) * weights.max()
                    kept = self.gauged.setdefault(name, _Gauged(target.harmful, ends, *blank))
                    kept.predicted[repeat, rows], kept.observed[repeat, rows] = predicted[rows], observed[rows]
                    kept.varying[repeat, rows] = predicted[rows] - predicted[rows].mean(axis=0)

    def checks(self) -> BenefitChecks:
        arms = [] if 0 in self.refused else [arm for arm in range(1, len(self.arms)) if arm not in self.refused]
        parts, slopes, policies = list[dict[str, Any]](), list[dict[str, Any]](), list[dict[str, Any]]()
        for name, own in self.gauged.items() if arms else ():
            for arm in arms:
                keys = {"target": name, "group": self.arms[arm], "versus": self.arms[0]}
                predicted, observed, varying = (
                    each[..., arm] - each[..., 0] for each in (own.predicted, own.observed, own.varying)
                )
                varying = varying * (np.nanstd(varying) > _FLAT * np.nanstd(observed))
                parts += [keys | own.possible(row) for row in self._parts(predicted, observed, varying)]
                slopes.append(keys | self._slope(observed, varying))
            policies += [{"target": name} | own.possible(row) for row in self._policies(own, [0, *arms])]
        notes = [*self.refused.values(), *map(_finding, slopes)]
        return BenefitChecks(pd.DataFrame(parts), pd.DataFrame(slopes), pd.DataFrame(policies), notes)

    def _parts(self, predicted: np.ndarray, observed: np.ndarray, varying: np.ndarray) -> Iterator[dict[str, Any]]:
        """Rows are ranked within their split, since a split's mean prediction falls as its own outcomes rise."""
        known = ~np.isnan(observed)
        count = int(np.clip(known.any(axis=0).sum() // _LEAST_IN_GROUP, 2, _GROUPS))
        part = np.searchsorted(np.quantile(varying[known].round(12), np.arange(1, count) / count), varying.round(12))
        for number, own in enumerate(np.unique(part[known]), 1):
            rows = known & (part == own)
            mean, (lower, upper), _ = self._mean(observed, rows)
            sizes = {"part": number, "rows": round(rows.sum() / len(rows)), "predicted": predicted[rows].mean()}
            yield sizes | {"observed": mean, "lower": lower, "upper": upper}

    def _slope(self, observed: np.ndarray, varying: np.ndarray) -> dict[str, float]:
        """The best linear predictor of Chernozhukov, Demirer, Duflo and Fernández-Val (2018)."""
        if not (rows := np.nan_to_num(varying) != 0).any():
            return dict.fromkeys(("slope", "lower", "upper", "p"), np.nan)
        ratios = (observed - np.nanmean(observed)) / np.where(rows, varying, 1)
        slope, (lower, upper), p = self._mean(ratios, rows * varying**2, _CROSSED if self.splits > 1 else 1.0)
        return {"slope": slope, "lower": lower, "upper": upper, "p": p}

    def _policies(self, own: _Gauged, arms: list[int]) -> Iterator[dict[str, Any]]:
        known, observed = ~np.isnan(own.observed[..., 0]), own.observed[..., arms]
        for aim, sign in (("lower", -1), ("raise", 1))[: 1 if own.harmful else 2]:
            choice = (sign * np.nan_to_num(own.predicted[..., arms])).argmax(axis=2)
            chosen = np.take_along_axis(observed, choice[..., None], axis=2)[..., 0]
            yield {"aim": aim, "policy": MODEL, "value": self._mean(chosen, known)[0]}
            for place, arm in enumerate(arms):
                gain, (lower, upper), _ = self._mean(sign * (chosen - observed[..., place]), known)
                yield {
                    "aim": aim,
                    "policy": self.arms[arm],
                    "value": self._mean(observed[..., place], known)[0],
                    "chosen": (choice == place)[known].mean(),
                } | {"gain": gain, "lower": lower, "upper": upper}

    def _mean(self, values: np.ndarray, weights: np.ndarray, inflation: float = 1.0) -> tuple[float, np.ndarray, float]:
        """With its interval, and the one-sided p against zero. A subject's rows and repeats count as one."""
        values, shares = np.nan_to_num(values), np.nan_to_num(1.0 * weights) / np.nansum(weights)
        mean, people = (shares * values).sum(), max(len(np.unique(self.subjects[shares.any(axis=0)])), 2)
        sums = segment_sum((shares * (values - mean)).sum(axis=0), self.subjects, self.subjects.max() + 1)
        error = np.sqrt(inflation * sums @ sums * people / (people - 1))
        reach = stdtrit(people - 1, (1 + CONFIDENCE) / 2) * error
        return mean, mean + reach * np.array([-1, 1]), stdtr(people - 1, -mean / max(error, 1e-300))


def _finding(row: dict[str, Any]) -> str:
    effect = f"the effect of '{row['group']}' on {row['target']}"
    if np.isnan(row["p"]):
        return f"In every split, the model gave everyone the same benefit: nothing shows that {effect} varies."
    p = "p < 0.001" if row["p"] < 0.001 else f"p = {row['p']:.3f}"
    if row["p"] < ALPHA:
        return f"In held-out rows, {effect} varies as the model predicts ({p})."
    return f"Held-out rows do not show that {effect} varies as the model predicts ({p})."
