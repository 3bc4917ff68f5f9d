"""A frozen model or published score, with new rows read as it reads them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.columns.roles import as_table, find_column, select, spelt_in
from ctlmeta.data.columns.values import label_codes
from ctlmeta.data.targets.events import time_and_event
from ctlmeta.data.targets.given import as_targets, refuse_other_order
from ctlmeta.data.targets.target import Sample, Target, heads_of, outcome_columns
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.estimators.base import LEAST_ROWS
from ctlmeta.estimators.ctl.estimator import CTLModel
from ctlmeta.estimators.upstream.outcomes import matches
from ctlmeta.estimators.upstream.overlap import Overlap, Sighting, sightings
from ctlmeta.estimators.upstream.readings import Local
from ctlmeta.estimators.upstream.risk_score import RiskScore
from ctlmeta.estimators.upstream.upstream import Upstream
from ctlmeta.evaluation.kinds import BY_KIND
from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.splits.contenders import UNCHANGED, Contender
from ctlmeta.evaluation.splits.predicting import Predicted, all_scores, own_predictions, upstream_predictions
from ctlmeta.evaluation.splits.problem import Problem

NAME = "model"
_OPTIONS = ("id", "subject", "missing", "real", "same_units")
_RELATIVE = (
    "The score has no baseline `survival`, so each row took the baseline hazard of the other folds. "
    "That tests its ranking and its slope, but not its level."
)


@dataclass(frozen=True)
class Frozen:
    upstream: Upstream  # with no names or labels left to map
    problem: Problem

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, horizon: Any, options: dict[str, Any]) -> Frozen:
        given = model if isinstance(model, Upstream) else Upstream(model)
        if not (given.source.transparent and given.supervised and given.fitted):
            raise InputError("validate takes a fitted ctlmeta model with targets, or a RiskScore.")
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise InputError(f"validate has no option {listing(unknown)}; it takes {listing(_OPTIONS)}.")
        refuse_other_order(X, y=y)
        given.check_names(NAME)
        if given.columns or given.labels:
            X, y = _mapped(given, as_table(X), y)
        upstream = Upstream(given.model, "predictions", other_people=given.other_people)
        return (cls._of_model if given.native else cls._of_score)(upstream, X, y, horizon, options)

    @classmethod
    def _of_model(cls, upstream: Upstream, X: Any, y: Any, horizon: Any, options: dict[str, Any]) -> Frozen:
        model = copy(upstream.model).set_params(**options)
        table = model.read(X)
        for role in ("id", "subject"):
            find_column(options.get(role), table, role)
        if horizon is not None and not any("horizons" in target.facts for target in model.targets_):
            raise InputError("horizon has no effect, as the model has no censored time. Leave it out.")
        outcomes = model.read_outcomes(table, _given(table, model.targets_, y))
        targets = [target.at(horizon) for target in model.targets_]
        return cls(replace(upstream, model=model), _problem(model, table, outcomes, targets, model.persons(table)))

    @classmethod
    def _of_score(cls, upstream: Upstream, X: Any, y: Any, horizon: Any, options: dict[str, Any]) -> Frozen:
        table = as_table(X)
        score, y = _as_named(upstream.model, table, y)
        upstream, own, stated = replace(upstream, model=score), score.outcome, list(score.survival or ())
        select(table, score.columns, "The score")
        horizon = (stated or None) if horizon is None else horizon
        reader = CTLModel(predictors=score.columns, horizon=horizon, **own.declaration, **options)
        table, outcomes = reader.read_training(X, y)
        targets = [each for each in reader.plain_targets(table, outcomes) if matches(upstream, each) is not None]
        if not targets:
            found = listing(outcomes[own.name].dropna().unique(), 4) if own.name in outcomes else listing(outcomes)
            raise InputError(f"The score is of a {own.kind} outcome, '{own.name}', but the table has {found}.")
        if stated and (reason := upstream.source.lacks(targets[0].facts["horizons"])):
            raise InputError(f"The score cannot be validated: {reason}.")
        persons = Persons.of(table, reader)
        upstream = upstream.ready(NAME, table, Local(persons.people))
        return cls(upstream, _problem(reader, table, outcomes, targets, persons))

    @property
    def roles(self) -> dict[str, str]:
        if self.upstream.native:
            return self.upstream.model.roles_
        return dict.fromkeys(self.upstream.own_columns(NAME), "predictor")

    @property
    def relative(self) -> bool:
        """Whether it is a Cox score without a baseline, which ranks people but gives no risks."""
        return bool(self.upstream.source.lacks(()))

    def predictions(self, level: float) -> list[Predicted]:
        """There are none if it is `relative`."""
        table, outcomes = self.problem.table, self.problem.outcomes
        if self.upstream.native:
            return list(own_predictions(UNCHANGED, self.upstream.model, table, outcomes, level))
        self.upstream.signals(NAME, table)  # which warns of gaps
        contender = Contender(UNCHANGED, "", inputs=NAME)
        return [] if self.relative else upstream_predictions(contender, self.upstream, table, outcomes)

    def scores(self) -> list[np.ndarray]:
        """For each outcome, what recalibration regresses it on."""
        found, targets = all_scores(NAME, self.upstream, self.problem.table), self.upstream.targets
        columns = {target.name: head.columns for target, head in zip(targets, heads_of(targets), strict=True)}
        return [found[:, columns.get(outcome.name, slice(None))] for outcome in self.problem.outcomes]

    def cautions(self) -> list[str]:
        """Reasons to doubt the scores. The model's own training table is refused."""
        table = self.problem.table.assign(**self.problem.y)
        seen = [] if self._unmeasured() else sightings(self.upstream, NAME, table, lambda _: True)
        if Sighting((NAME,), Overlap.WHOLE) in seen:
            raise InputError(
                "This is the table that the model was fitted to, so its scores here would be too good. "
                "Validate on other people, or use `evaluate`, which holds rows out."
            )
        found = [f"{each._replace(path=each.path[1:]).sentence}, so these scores may be too good." for each in seen]
        return found + [_RELATIVE] * self.relative

    def _unmeasured(self) -> bool:
        """Whether a zero-shot model is scored only in groups whose outcomes it lacked."""
        model = self.upstream.model
        if not self.upstream.native or model.method != "zeroshot":
            return False
        groups = select(self.problem.table, [model.measures_.group]).iloc[:, 0]
        return all(
            (label_codes(groups[each.known], model.unmeasured_[each.name])[0] >= 0).all()
            for each in self.problem.outcomes
        )


def _mapped(upstream: Upstream, table: pd.DataFrame, y: Any) -> tuple[pd.DataFrame, Any]:
    """Under the model's own names and labels."""
    if isinstance(y, pd.DataFrame | pd.Series):
        named = upstream.renamed(as_targets(y, table)).filter(outcome_columns(upstream.targets))
        y = named if len(named.columns) else y
    return upstream.renamed(table), y


def _as_named(score: RiskScore, table: pd.DataFrame, y: Any) -> tuple[RiskScore, pd.DataFrame]:
    """The outcomes, and the score under their names, where it has others or none."""
    names = score.outcome.columns
    y = select(table, filter(None, names), "The score") if y is None else as_targets(y, table)
    if len(names) == y.shape[1] == 2 and not set(names) <= set(y):
        time, event = time_and_event(y)
        return replace(score, target=time, event="=".join([event, *(score.event or "").split("=", 1)[1:]])), y
    if not all(names):
        raise InputError("The score does not say which column marks the event. Give it one, as in event='died'.")
    return score, y.set_axis(names[:1], axis=1) if y.shape[1] == 1 else y


def _given(table: pd.DataFrame, targets: Sequence[Target], y: Any) -> Any:
    """The outcomes, from the table unless `y` has them. Where they go by name, an absent target is left blank."""
    if not isinstance(y, pd.DataFrame | pd.Series | None):
        return y
    given = table if y is None else as_targets(y, table)
    held = [each for each in targets if spelt_in(given, [each.name])]
    if y is not None and not held:
        return y
    # An event column may have been left in the table.
    found = {
        name: select(given if spelt_in(given, [name]) else table, [name], "Validation")[name]
        for name in outcome_columns(held or targets)
    }
    return table[[]].assign(**found).reindex(columns=outcome_columns(targets))


def _problem(model: Any, table: pd.DataFrame, y: pd.DataFrame, targets: list[Target], persons: Persons) -> Problem:
    sample, outcomes = Sample(table, persons.people, lambda: np.empty(0)), []
    for target in targets:
        if target.labels and (unseen := label_codes(y[target.name], target.labels)[1]):
            text = f"'{target.name}' has {listing(unseen)}, and the model knows {listing(target.labels)}."
            if (label_codes(y[target.name], target.labels)[0] < 0).all():
                raise InputError(f"{text} Recode it, or give the model as an upstream whose `labels` map them.")
            warn(f"{text} Those rows are left out.")
        if y[target.name].isna().all() or not _scorable(outcome := BY_KIND[target.kind].of_fitted(target, y, sample)):
            warn(f"'{target.name}' is left out: it needs {2 * LEAST_ROWS} values, and some that differ.")
        else:
            outcomes.append(outcome)
    if not outcomes:
        raise InputError(f"No outcome of the model has {2 * LEAST_ROWS} values here that are not all the same.")
    return Problem(model, table, y, tuple(outcomes), persons.subjects, None, ())


def _scorable(outcome: Outcome) -> bool:
    return outcome.known.sum() >= 2 * LEAST_ROWS and len(np.unique(outcome.values[outcome.known])) > 1
