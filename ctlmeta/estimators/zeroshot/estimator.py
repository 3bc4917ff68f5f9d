"""The zero-shot estimators."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.arrays import Array, Tree, take
from ctlmeta.data.checks.codes import Suspect, filled_groups
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.persons import Persons, find_subject, rare_labels
from ctlmeta.data.columns.values import Label
from ctlmeta.data.targets.target import heads_of, refuse_other_order
from ctlmeta.data.trials.measures import Groups, Measures, People
from ctlmeta.data.trials.roles import find_roles, from_baseline
from ctlmeta.errors import InputError, listing, prefixed
from ctlmeta.estimators.supervised import Forecast, Supervised
from ctlmeta.estimators.threads import one_blas_thread
from ctlmeta.estimators.units import coefficient_table, output_units
from ctlmeta.estimators.upstream.upstream import Signals, as_logits
from ctlmeta.estimators.zeroshot.checks import GroupCheck
from ctlmeta.estimators.zeroshot.fitted import ZeroShotState, fit_state
from ctlmeta.estimators.zeroshot.groups import Output, group_rows
from ctlmeta.options import ZeroShotOptions, check_level

_ONE_SD = 0.6827


class ZeroShotModel(ZeroShotOptions, Supervised):
    """Predicts targets of any kind for groups in which they were not measured.

    A target is a category if it is text, has exactly two values or is listed in `categorical`.

    Parameters
    ----------
    group : column
        Each person's group.
    pre, post : columns
        Inputs from before or during treatment, and measures from after it.
    baseline : dict, optional
        For a post measure or target, the pre column that is its earlier reading.
    recipe : {"default", "paper"}
    **settings
        See `ctlmeta.options.ZeroShotOptions`.

    Examples
    --------
    >>> from ctlmeta import ZeroShotRegressor
    >>> from ctlmeta.data.simulation import simulate_trial
    >>> table = simulate_trial().table
    >>> model = ZeroShotRegressor(group="arm", pre=["age", "sex", "*_pre"], post=["*_post"])
    >>> model.fit(table, table["endurance"]).predict_interval(table).shape
    (240, 2)
    """

    method = "zeroshot"
    state_: ZeroShotState

    @one_blas_thread
    def fit(self, X: Any, y: Any) -> Self:
        """Fit on the rows of every group. `y` is empty where a target was not measured."""
        refuse_other_order(X, y=y)
        table, rng = self._start(X)
        outcomes = self._outcomes(table, y)
        self._screen(table, outcomes)
        roles, categorical = find_roles(self, table, list(outcomes)), self._categorical(table, list(outcomes))
        groups, persons = Groups.of(table[roles.group], roles.group in categorical), Persons.of(table, self)
        group = groups.codes(table[roles.group])
        if self.control is not None:
            groups.code(self.control)
        outcomes = from_baseline(outcomes, table, roles.baseline, self.outcome)
        reference = None if self.reference_group is None else group == groups.code(self.reference_group)
        targets, known = self._fit_targets(table, outcomes, persons.people, reference)
        if rare := rare_labels(table[roles.group], groups.labels, persons.people):
            self._disclosures += (f"In '{roles.group}', fewer than {LEAST_PEOPLE} people are in {listing(rare)}",)
        measures = Measures.fit(table, roles, groups, categorical, self.max_missing, persons.people, known)
        people = measures.people(table)
        self.state_ = fit_state(rng, self, measures, people, targets, known, find_subject(table, self), persons)
        return self

    def predict_under(self, X: Any, group: Any) -> np.ndarray:
        """What each person's targets would be in `group`, from the pre columns alone."""
        return self._points(self._forecast(self._table(X), group))

    def predict_table(self, X: Any, level: float = 0.9, under: Any = None) -> pd.DataFrame:
        """The id, then `TARGET_pred` with `TARGET_lower` and `_upper`, or with `TARGET_prob_LABEL`.

        `under` is a group to predict everyone in. With "all", each name ends in `_under_GROUP`.
        """
        table = self._table(X)
        if under != "all" or "all" in self.groups_:
            return self._tabulate(table, self._forecast(table, under), level)
        tables = {group: self.predict_table(X, level, group) for group in self.groups_}
        ids = self._id_columns(tables[self.groups_[0]])
        parts = [part.drop(columns=ids).add_suffix(f"_under_{group}") for group, part in tables.items()]
        return pd.concat([table[ids], *parts], axis=1)

    def group_means(self, X: Any, y: Any = None, level: float = 0.9, where: Any = None) -> pd.DataFrame:
        """Each group's mean, and its difference from the `control` group or else all other rows, with intervals.

        Values in `y` count as they are, and the rest as predicted. For a category the mean is a label's
        share. The intervals include the error of transferring to an unmeasured group. `where` marks the rows
        to count; in a diary the others still serve as neighbours.
        """
        check_level(level)
        refuse_other_order(X, y=y, where=where)
        table, state = self._table(X), self.state_
        counted = slice(None) if where is None else np.asarray(where, bool)
        people = take(state.measures.people(table), counted)
        own, steps = state.parts(people)
        forecast = state.forecast(own, steps)
        subjects = self._persons_in(table).subjects[counted]
        given = None if y is None else self._observed(table, y)[counted]
        rows, control = [], None if self.control is None else state.measures.code(self.control)
        for n, (target, head) in enumerate(zip(state.targets, heads_of(state.targets), strict=True)):
            predicted = self._means(forecast)[n]
            actual = np.nan * predicted if given is None else target.observed(given[target.name])
            for column, name in enumerate(target.event_names):
                covariance, mean = state.surrogates[n].level.covariance[column], predicted[:, column]
                slope = noise = mean * (1 - mean)
                if conformal := state.intervals[n]:
                    gaps = (own.variance[:, head.start] - np.diag(covariance)[people.group]).clip(0)
                    width = np.diff(conformal.bounds(forecast.mean[:, head.start], gaps, _ONE_SD))[:, 0]
                    slope, noise = np.full(len(mean), target.scale), (target.scale * width / 2) ** 2
                step = target.scale * steps[:, head.start + column]
                output = Output(actual[:, column], mean, slope, noise, step, covariance)
                for code, row in group_rows(target, output, people.group, subjects, level, control):
                    rows.append({"target": name, "group": self.groups_[code], **row})
        return pd.DataFrame(rows).assign(versus=None if control is None else self.groups_[control], level=level)

    def coefficients(self, X: Any, group: Any = None) -> pd.DataFrame:
        """With `learner="ctl"`: each person's linear model of the pre inputs, in the columns' own units.

        It gives the prediction from pre columns alone, under `group` or else the person's own.
        """
        table, state = self._table(X), self.state_
        if self.learner != "ctl":
            raise InputError("Per-person coefficients need a model fitted with learner='ctl'.")
        people = state.measures.people(table, group)
        scores, slopes = state.meta.scores(people.pre, people.group), state.meta.coefficients(people.pre, people.group)
        return coefficient_table(state.targets, state.measures.pre, state.measures.extended(table), scores, slopes)

    def inputs(self, X: Any, under: Any = None) -> People:
        """Rows as the standardised arrays that the function from `to_jax` takes; `under` is as in `predict_under`."""
        table = self._table(X)
        return self.state_.measures.people(table, under)

    def to_jax(self) -> tuple[Tree, Callable[[Tree, People], Array]]:
        """The parameters, and a pure `apply(params, inputs)` for predictions or probabilities (rows, outputs)."""
        self._require_fitted()
        state, (center, scale) = self.state_, output_units(self.targets_)

        def apply(params: Tree, inputs: People) -> Array:
            params, inputs = jax.tree.map(jax.numpy.asarray, (params, inputs))
            return center + scale * state.forecast(*state.with_params(params).parts(inputs)).mean

        return state.params, apply

    @property
    def groups_(self) -> tuple[Label, ...]:
        return self.state_.measures.groups

    @property
    def unmeasured_(self) -> dict[str, list[Label]]:
        """For each target, the groups in which it is absent or rare."""
        pairs = zip(self.targets_, self.state_.unmeasured, strict=True)
        return {target.name: [self.groups_[code] for code in np.flatnonzero(row)] for target, row in pairs}

    @property
    def tasks_(self) -> dict[str, dict[str, float]]:
        """For each target, the chosen tasks and their correlation with it."""
        return dict(zip((name for t in self.targets_ for name in t.output_names), self.state_.tasks, strict=True))

    @property
    def checks_(self) -> tuple[GroupCheck, ...]:
        """For each unmeasured group, the hidden-measure and overlap checks."""
        return self.state_.checks

    @property
    def tuning_(self) -> pd.DataFrame:
        """The settings that `tune` tried, best first."""
        return pd.DataFrame(self.state_.trials)

    @property
    def embeddings_(self) -> pd.DataFrame:
        """The base learner's group embeddings, for the first target from its first start."""
        table = self.state_.meta.params["params"]["embedding"][0, self.state_.meta.usable[0].argmax()]
        return pd.DataFrame(table.reshape(len(self.groups_), -1), index=pd.Index(self.groups_, name="group"))

    @property
    def input_columns_(self) -> list[str]:
        return self.state_.measures.columns

    def _forecast(self, table: pd.DataFrame, under: Any = None) -> Forecast:
        """A value past the limits may act as the limit does, or carry on along the line. The gap is a variance."""
        state, measures = self.state_, self.state_.measures
        people = measures.people(table, under)
        forecast = state.forecast(*state.parts(people))
        limited = measures.pre.scaling.at_limit(people.pre) | measures.post.scaling.at_limit(people.post)
        if measures.residuals or limited.any():
            with prefixed(None):
                gap = state.outlook(measures.opened().people(table, under)).mean - state.outlook(people).mean
            forecast = forecast._replace(variance=forecast.variance + gap**2)
        return forecast

    def _read_columns(self, table: pd.DataFrame, targets: list[str]) -> list[str]:
        roles = find_roles(self, table, targets)
        return [name for name in [*roles.pre, *roles.post] if name in table]

    def _suspects(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> Iterator[Suspect]:
        yield from filled_groups(outcomes, table[find_roles(self, table, list(outcomes)).group])
        yield from super()._suspects(table, outcomes)

    def _ranges(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> dict[str, Any]:
        """A change may have either sign, whatever the measured groups show."""
        unbounded = dict.fromkeys(outcomes if self.outcome == "change" else (), (-np.inf, np.inf))
        return unbounded | super()._ranges(table, outcomes)

    def _encodings(self) -> list[Encoding]:
        return [self.state_.measures.pre, self.state_.measures.post]

    def _signals(self, table: pd.DataFrame, output: str, name: str) -> Signals:
        if output not in ("auto", "predictions"):
            raise InputError(f"The upstream '{name}' is a zero-shot model: it has predictions, not {output}.")
        pairs = zip(self.targets_, self._means(self._forecast(table)), strict=True)
        return Signals(None, np.hstack([means if t.kind == "continuous" else as_logits(means) for t, means in pairs]))

    def _as_fitted(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
        return from_baseline(outcomes, table, self.state_.measures.baseline, self.outcome)

    def _facts(self) -> dict[str, Any]:
        measures = self.state_.measures
        return {
            "targets": self._target_facts(),
            "groups": list(self.groups_),
            "unmeasured": self.unmeasured_,
            "pre": list(measures.pre.columns),
            "post": list(measures.post.columns),
            "tasks": {name: list(tasks) for name, tasks in self.tasks_.items()},
            "tuned": self.state_.trials[0] if self.state_.trials else None,
            "checks": [asdict(check) for check in self.checks_],
            "notes": [line for check in self.checks_ for line in check.sentences()],
        }
