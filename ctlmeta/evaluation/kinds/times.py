"""Censored times."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ctlmeta.core import censoring
from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.data.targets.target import Predicted, Sample, Target
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.evaluation.facts import Fact, counted, median_of
from ctlmeta.evaluation.kinds.outcome import Outcome, Scores
from ctlmeta.evaluation.scores import curves
from ctlmeta.evaluation.scores.metrics import at_horizon, auc, calibration, mean, ratio
from ctlmeta.evaluation.splits.baselines import Predictor, fit_risks


@dataclass(frozen=True, kw_only=True)
class Times(Outcome):
    """A prediction is the risk of the event by each of the target's horizons.

    Those whose fate at a horizon is known stand in for those of their cohort who were censored before it.
    """

    loss_name = "brier"
    ranking = "concordance"
    worst = 1.0
    priors = "The baseline hazard of each period had a weak gamma prior, and any trend over time a normal one."
    assumed = (
        "Censoring is taken as independent: those who left a study fare like those who stayed. Competing risks "
        "count as censoring, so hazards are cause-specific, and risks are those if nothing else could intervene."
    )
    learners: ClassVar = {"mean": "Kaplan–Meier", "ridge": "Cox"}
    unfit: ClassVar = {
        "median": "it cannot allow for censoring",
        "k-nearest neighbours": "it cannot allow for censoring",
    }
    scoring = (
        "A censored time's error is its Brier score, averaged over the horizons. Rows were weighted by the inverse of "
        f"the Kaplan–Meier chance of being uncensored, at least {censoring.LEAST_CHANCE}, within each held-out group, "
        "site or subgroup (Graf and others). Intervals hold those weights fixed, and so err on the wide side. "
        "Concordance is Harrell's, of the mean risk over the horizons."
    )
    methods = (
        f"{scoring} In the place of the mean is the Kaplan–Meier "
        "curve, and the linear baselines are ridge Cox models with Efron's ties, tuned by partial likelihood. "
        "Any other baseline is a classifier for each horizon under the same weights."
    )

    event: np.ndarray
    cohorts: np.ndarray  # the rows that share a pattern of censoring share a number
    weights: np.ndarray  # (rows, horizons): zero where censored before it, and NaN where not scored at it

    @classmethod
    def of(cls, target: Any, outcomes: pd.DataFrame, sample: Sample) -> Self:
        """The horizons are settled once, as a fit to the main table would, so that every split has the same."""
        main = slice(None) if sample.reference is None else sample.reference
        target = target.fitted(outcomes[main], sample._replace(people=sample.people[main]))
        seen = cls.as_seen(target, outcomes, sample)
        return seen.apart(seen.cohorts)

    @classmethod
    def as_seen(cls, target: Any, outcomes: pd.DataFrame, sample: Sample) -> Self:
        (time, event), cohorts = target.observed(outcomes).T, np.zeros(len(outcomes), int)
        weights = np.zeros((len(time), len(target.horizons)))
        return cls(target.name, target.kind, time, target, event=event, cohorts=cohorts, weights=weights)

    @classmethod
    def of_fitted(cls, target: Any, outcomes: pd.DataFrame, sample: Sample) -> Self:
        """At those of its horizons to which these rows were followed."""
        own = cls.of(replace(target, horizons=()), outcomes, sample)
        horizons = np.array(target.horizons)
        kept = censoring.followed(own.values[own.known], own.event[own.known], horizons) & (
            horizons <= own.target.reach
        )
        if not kept.all():
            late = f"Follow-up of '{target.name}' ends here before the horizon {horizons[~kept][0]:g}"
            if not kept.any():
                raise InputError(f"{late}. Give an earlier horizon, or the times in the model's units.")
            warn(f"{late}, so it is scored at the earlier ones.")
        return cls.of(replace(target, horizons=tuple(horizons[kept].tolist())), outcomes, sample)

    @property
    def width(self) -> int:
        return len(self.target.horizons)

    @property
    def marks(self) -> np.ndarray:
        """1 where the event was seen by a horizon."""
        return 1.0 * ((self.event == 1)[:, None] & (self.values[:, None] <= self.target.horizons))

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.weights).all(axis=1)

    @property
    def strata(self) -> np.ndarray:
        """The censored, and the early, middle and late events."""
        thirds = np.quantile(self.values[self.event == 1], [1 / 3, 2 / 3])
        return self.event * (1 + np.searchsorted(thirds, self.values))

    @property
    def rarest(self) -> float:
        return np.nansum(self.event)

    @property
    def events(self) -> dict[int, str]:
        return dict(enumerate(self.target.event_names))

    def facts(self) -> list[Fact]:
        return [counted("events", self.event == 1), median_of(self.values, "time to event or censoring")]

    def learnable(self, train: np.ndarray) -> bool:
        return super().learnable(train) and bool(np.nansum(self.event[train]) >= LEAST_PEOPLE)

    def apart(self, cohorts: np.ndarray, splits: Sequence[tuple[np.ndarray, np.ndarray]] = ()) -> Self:
        """A cohort is scored at the horizons to which it was followed, if those who were trained on were too."""
        weights, horizons = np.full(self.weights.shape, np.nan), np.array(self.target.horizons)
        for rows in (cohorts == np.unique(cohorts[self.known])[:, None]) & self.known:
            weights[rows] = censoring.inverse_weights(self.values[rows], self.event[rows], horizons)
        for train, test in splits:
            learned = censoring.followed(self.values[train & self.known], self.event[train & self.known], horizons)
            weights[np.ix_(test, ~learned)] = np.nan
        return replace(self, cohorts=cohorts, weights=weights)

    def within(self, rows: np.ndarray) -> Self:
        weights = self.apart(2 * self.cohorts + rows).weights
        return replace(self, weights=weights + 0 * self.weights)

    def predictions(self, target: Any, predicted: Predicted) -> np.ndarray:
        return replace(target, horizons=self.target.horizons).expected(predicted)

    def unlike(self, target: Any) -> str:
        last = self.target.horizons[-1]
        if last > target.reach:
            return f"its follow-up of '{self.name}' ends near {target.ends[-1]:.3g}, before the horizon {last:g}"
        if self.target.reach < target.ends[0]:
            return f"its events in '{self.name}' come after all follow-up here, as if in other units"
        return ""

    def baseline(self, learner: str, x: np.ndarray, subjects: np.ndarray, seed: int) -> Predictor:
        # The weights are made anew, as those for scoring have seen the held-out rows.
        horizons, weights = np.array(self.target.horizons), np.nan_to_num(self.apart(self.cohorts).weights)
        return fit_risks(learner, x, self.values, self.event, horizons, weights, subjects, seed)

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        return self._over_horizons(self.weights * (predicted - self.marks) ** 2)

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        return self._over_horizons(predicted - self.weights * self.marks)[:, None]

    def further(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        found = {"concordance": censoring.concordance(weights, self.values, self.event, predicted.mean(axis=1))}
        for horizon, risk, marks, own in zip(
            self.target.horizons, predicted.T, self.marks.T, self.weights.T, strict=True
        ):
            rows = ~np.isnan(own)
            people, risk, marks, own = weights[:, rows], risk[rows], marks[rows], own[rows]
            observed = mean(people * own, marks) if marks.any() else np.nan
            each = {
                "brier": mean(people, own * (risk - marks) ** 2),
                "auc": auc(people * own, marks, risk),
                "observed_expected": ratio(observed, mean(people, risk)),
            }
            found |= {at_horizon(key, horizon): values for key, values in each.items() if rows.any()}
        return found | {"mean_error": mean(weights, self.errors(predicted)[:, 0])}

    def calibration(self, predicted: np.ndarray, weights: np.ndarray) -> Scores:
        found = {}
        for horizon, risk, marks, own in zip(
            self.target.horizons, predicted.T, self.marks.T, self.weights.T, strict=True
        ):
            if (rows := own > 0).any():
                slope = calibration(weights[:, rows] * own[rows], marks[rows], risk[rows])[0]
                found[at_horizon("calibration_slope", horizon)] = slope
        return found

    def curves(self, predicted: np.ndarray, event: int) -> curves.Curves:
        rows = ~np.isnan(self.weights[:, event])
        own, risks = self.take(rows), predicted[:, rows, event]
        if not rows.any():
            return curves.Curves(pd.DataFrame(), pd.DataFrame())
        return curves.Curves(
            curves.risk_calibration(own.values, own.event, risks[0], self.target.horizons[event]),
            curves.decision_curve(own.marks[:, event], risks, own.weights[:, event]),
        )

    def real_means(self, target: Target, outcomes: pd.DataFrame, rows: np.ndarray) -> dict[str, float]:
        risks = 1 - censoring.KaplanMeier.of(self.values[rows], self.event[rows]).at(self.target.horizons)
        scored = ~np.isnan(self.weights[rows]).all(axis=0)
        return {self.events[number]: risks[number] for number in range(len(self.horizons(target))) if scored[number]}

    def horizons(self, target: Any) -> tuple[float, ...]:
        return tuple(each for each in self.target.horizons if each <= target.reach)

    def assumptions(self, cohorts: Mapping[str, np.ndarray]) -> Iterator[str]:
        short: dict[str, list[str]] = {}
        for name, rows in cohorts.items():
            if (rows & self.known).any() and (missed := np.isnan(self.weights[rows]).all(axis=0)).any():
                short.setdefault(f"{self.target.horizons[missed.argmax()]:g}", []).append(name)
        for horizon, names in short.items():
            yield (
                f"In {listing(names)}, '{self.name}' was not scored at {horizon} or later: those rows, or the rows "
                "that were trained on, were not followed so long."
            )

    def _over_horizons(self, values: np.ndarray) -> np.ndarray:
        """Each row's mean over the horizons at which it is scored."""
        return ratio(np.nansum(values, axis=-1), (~np.isnan(self.weights)).sum(axis=1))
