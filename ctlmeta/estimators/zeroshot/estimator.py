"""The zero-shot estimators."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
lazy import jax

from ctlmeta.core import zeroshot
from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.arrays import Array, Tree, take
from ctlmeta.core.backend import tree_map
from ctlmeta.core.families import Forecast
from ctlmeta.core.zeroshot import People
from ctlmeta.core.zeroshot.groups import Output
from ctlmeta.core.zeroshot.surrogate import completed
from ctlmeta.data.checks.codes import Suspect, filled_groups
from ctlmeta.data.checks.copies import refuse_copies
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.persons import Persons, rare_labels
from ctlmeta.data.columns.roles import as_list, find_column
from ctlmeta.data.columns.values import Label, present
from ctlmeta.data.targets.events import declared_events
from ctlmeta.data.targets.given import refuse_other_order, weighted_rows
from ctlmeta.data.targets.target import Predicted, Target, heads_of, outcome_columns
from ctlmeta.data.trials.measures import Groups, Measures
from ctlmeta.data.trials.roles import Roles, find_roles, from_baseline
from ctlmeta.errors import InputError, listing, prefixed
from ctlmeta.estimators.effects import Cells, all_subgroups, effect_table
from ctlmeta.estimators.supervised import Supervised, drift_notes
from ctlmeta.estimators.threads import one_blas_thread
from ctlmeta.estimators.units import coefficient_table, output_units
from ctlmeta.estimators.upstream.overlap import fitted_to
from ctlmeta.estimators.upstream.upstream import Signals
from ctlmeta.estimators.zeroshot import collecting, effects, imputation
from ctlmeta.estimators.zeroshot.checks import GroupCheck
from ctlmeta.estimators.zeroshot.fitted import ZeroShotState, fit_state, prepare_inputs, without_small_cells
from ctlmeta.estimators.zeroshot.groups import group_rows, outputs_of
from ctlmeta.estimators.zeroshot.tuning import tune, with_settings
from ctlmeta.options import ZeroShotOptions, check_level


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
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the rows of every group, but for those of weight zero. `y` is empty where it was not measured."""
        refuse_other_order(X, y=y, sample_weight=sample_weight)
        table = self._start(X)
        table, outcomes, weights = weighted_rows(table, self._outcomes(table, y), sample_weight)
        self._screen(table, outcomes)
        roles, categorical = self._roles(table, list(outcomes)), self.categorical_columns(table, list(outcomes))
        groups, persons = Groups.of(table[roles.group], roles.group in categorical), Persons.of(table, self)
        group = groups.codes(table[roles.group])
        if self.control is not None:
            groups.code(self.control)
        outcomes = from_baseline(outcomes, table, roles.baseline, self.outcome)
        reference = None if self.reference_group is None else group == groups.code(self.reference_group)
        targets, known = self._fit_targets(table, outcomes, persons.people, reference)
        if rare := rare_labels(table[roles.group], groups.labels, persons.people):
            self._disclosures += (f"In '{roles.group}', fewer than {LEAST_PEOPLE} people are in {listing(rare)}",)
        prepare = partial(prepare_inputs, table, roles, groups, categorical, persons, known)
        measures, people = prepare(self.max_missing)
        names = [target.name for target in targets for _ in range(target.family.columns)]
        known = without_small_cells(known, names, group, persons.people)
        weights = weights / weights[self._require_targets(targets, known).any(axis=1)].mean()
        inputs = np.hstack([np.where(people.pre == 0, np.nan, people.pre), people.post])
        refuse_copies(targets, outcomes, inputs, measures.pre.names + measures.post.names)
        key = self._key()
        trials = tune(key, self, prepare, targets, known, weights, persons) if self.tune else []
        if (best := with_settings(self, trials[0] if trials else {})).max_missing != self.max_missing:
            measures, people = prepare(best.max_missing)
        self.state_ = fit_state(key, best, measures, people, targets, known, weights, persons, trials)
        return self

    def predict_under(self, X: Any, group: Any) -> np.ndarray:
        """What each person's targets would be in `group`, from the pre columns alone."""
        return self._points(self.predicted(self.read(X), group))

    def predict_survival(self, X: Any, times: Any = None, under: Any = None) -> np.ndarray | list[np.ndarray]:
        """The chance of no event by each time, (rows, times). `under` is as in `predict_under`."""
        return self._survival(self.predicted(self.read(X), under), times)

    def predicted(self, table: pd.DataFrame, under: Any = None) -> list[tuple[Target, Predicted]]:
        return self._by_target(table, self._forecast(table, under))

    def predict_table(self, X: Any, level: float = 0.9, under: Any = None, horizon: Any = None) -> pd.DataFrame:  # type: ignore[override]
        """The id, then `TARGET_pred` with `TARGET_lower` and `_upper`, `TARGET_prob_LABEL` or `TARGET_risk_TIME`.

        `under` is a group to predict everyone in. With "all", each name ends in `_under_GROUP`.
        """
        table = self.read(X)
        if under != "all" or "all" in self.groups_:
            return self._tabulate(table, self.predicted(table, under), level, horizon)
        tables = {group: self.predict_table(X, level, group, horizon) for group in self.groups_}
        ids = self.id_columns(tables[self.groups_[0]])
        parts = [part.drop(columns=ids).add_suffix(f"_under_{group}") for group, part in tables.items()]
        return pd.concat([table[ids], *parts], axis=1)

    def group_means(
        self, X: Any, y: Any = None, level: float = 0.9, where: Any = None, horizon: Any = None
    ) -> pd.DataFrame:
        """Each group's mean, and its difference from the `control` group or else all other rows, with intervals.

        Values in `y` count as they are, and the rest as predicted. For a category the mean is a label's
        share, and for a time the risk by a horizon.
        The intervals include the error of transferring to an unmeasured group. `where` marks the rows
        to count; in a diary the others still serve as neighbours.
        """
        check_level(level)
        refuse_other_order(X, y=y, where=where)
        self._refuse_idle(self.targets_, horizon)
        table, state = self.read(X), self.state_
        counted = slice(None) if where is None else np.asarray(where, bool)
        people = take(state.measures.people(table), counted)
        subjects = self.persons(table).subjects[counted]
        given = None if y is None else self.read_outcomes(table, y)[counted]
        rows, control = [], None if self.control is None else state.measures.code(self.control)
        for target, name, output in self._outputs(table[counted], people, given, horizon):
            for code, row in group_rows(target, output, people.group, subjects, level, control):
                rows.append({"target": name, "group": self.groups_[code], **row})
        return pd.DataFrame(rows).assign(versus=None if control is None else self.groups_[control], level=level)

    def effects(
        self,
        X: Any,
        y: Any = None,
        level: float = 0.95,
        by: Any = None,
        new_study: bool = False,
        control: Any = None,
        horizon: Any = None,
    ) -> pd.DataFrame:
        """Each arm against the control, adjusted for the pre inputs: a row for each target, arm and measure.

        Values in `y` count as they are, and the rest as predicted. `lower` and `upper` allow for a direct effect;
        `lower_if_valid` and `upper_if_valid` assume none, and one of `tipping_point` would bring them to no effect.
        `by` names a column whose subgroups get rows too, with `interaction_p`. With `new_study`, the arms of `X` are
        another trial's, none of them measured.
        """
        check_level(level)
        refuse_other_order(X, y=y)
        table = self.read(X)
        self._refuse_idle(self.targets_, horizon)
        effects.require_evidence(self.state_)
        given = None if y is None else self.read_outcomes(table, y)
        if new_study:
            return self.for_new_study(table, given).effects(X, None, level, by, False, control, horizon)
        if y is None and not self.model_.info.unmeasured.all():
            effects.warn_of_unread(table, outcome_columns(self.targets_))
        measures, subjects = self.measures_, self.persons(table).subjects
        people, measured = measures.people(table), ~self.model_.info.unmeasured.any(axis=0)
        code = effects.find_control(measures, people.group, measured, control, self.control)
        outputs = partial(self._outputs, table, people, given, horizon)
        later = [measures.group, *measures.post.columns, *outcome_columns(self.targets_)]
        rows: list[dict[str, Any]] = []
        for subgroups in all_subgroups(table, self.column_name(by), later):
            cells = Cells.of(measures.groups, people.group, subgroups)
            rows += effects.effect_rows(outputs, people, subjects, cells, code, level)
        return effect_table(rows, level)

    def for_new_study(self, table: pd.DataFrame, outcomes: pd.DataFrame | None = None) -> Self:
        """A copy whose groups are the arms of another trial, none of them measured. The rows are from `read`."""
        effects.require_evidence(self.state_)
        model, exact = copy(self), self.measures_.group in map(self.column_name, as_list(self.categorical))
        model.state_ = effects.for_new_study(self.state_, table, outcomes, exact)
        return model

    def impute(self, X: Any, y: Any = None, m: int = 20, control: Any = None, new_study: bool = False) -> pd.DataFrame:
        """The table with its gaps (`.imp` 0), then `m` completed copies, as R's `mice::as.mids` reads them.

        The draws share the error of each group's level. Rubin's rules then give about the 95% interval of
        `group_means` for an unmeasured group's difference from the `control`. Without `y`, `X` holds the outcomes.
        `control` and `new_study` are as in `effects`.
        """
        return imputation.impute(self, X, y, m, control, new_study)

    def worth_collecting(self, X: Any, level: float = 0.9, most: int = 12) -> pd.DataFrame:
        """What to expect in each unmeasured group, as the `most` useful post measures are added, best first.

        `error` is the standard deviation of people about their predictions, and `width` that of the interval for
        the group's mean. A row has the `count` of measures so far, the `measure` that it adds, if just one, and
        whether its gain is `clear` of chance.
        """
        return collecting.worth_collecting(self, X, level, most)

    def coefficients(self, X: Any, group: Any = None) -> pd.DataFrame:
        """With `learner="ctl"`: each person's linear model of the pre inputs, in the columns' own units.

        It gives the prediction from pre columns alone, under `group` or else the person's own.
        """
        table, state = self.read(X), self.state_
        if self.learner != "ctl":
            raise InputError("Per-person coefficients need a model fitted with learner='ctl'.")
        people, meta = state.measures.people(table, group), self.model_.meta
        scores, slopes = meta.scores(people.pre, people.group), meta.coefficients(people.pre, people.group)
        return coefficient_table(self._of_means, state.measures.pre, state.measures.extended(table), scores, slopes)

    def inputs(self, X: Any, under: Any = None) -> People:
        """Rows as the standardised arrays that the function from `to_jax` takes; `under` is as in `predict_under`."""
        table = self.read(X)
        return self.measures_.people(table, under)

    def to_jax(self) -> tuple[Tree, Callable[[Tree, People], Array]]:
        """The parameters, and a pure `apply(params, inputs)` for means or latent scores (rows, outputs)."""
        self._require_fitted()
        state, (center, scale) = self.state_, output_units(self._of_means)

        def apply(params: Tree, inputs: People) -> Array:
            params, inputs = tree_map(jax.numpy.asarray, (params, inputs))
            model = state.with_params(params)
            return center + scale * model.forecast(inputs).mean

        return state.params, apply

    @property
    def groups_(self) -> tuple[Label, ...]:
        return self.measures_.groups

    @property
    def unmeasured_(self) -> dict[str, list[Label]]:
        """For each target, the groups in which it is absent or rare."""
        pairs = zip(self.targets_, self.model_.info.unmeasured, strict=True)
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
        table = self.model_.meta.params["params"]["embedding"][0, self.model_.meta.usable[0].argmax()]
        return pd.DataFrame(table.reshape(len(self.groups_), -1), index=pd.Index(self.groups_, name="group"))

    @property
    def input_columns_(self) -> list[str]:
        return list(dict.fromkeys([*self.measures_.columns, *self._exposures]))

    @property
    def model_(self) -> zeroshot.Model:
        """The pure model. It takes `inputs`, and gives standard scores."""
        return self.state_.model

    @property
    def measures_(self) -> Measures:
        return self.state_.measures

    @property
    def encoding_(self) -> Encoding:
        """Of the columns that get a coefficient."""
        return self.measures_.pre

    @property
    def roles_(self) -> dict[str, str]:
        roles = {self.measures_.group: "group"} | dict.fromkeys(self.measures_.post.columns, "post")
        return dict.fromkeys(self._exposures, "exposure") | {
            name: roles.get(name, "pre") for name in self.measures_.columns
        }

    @property
    def _of_means(self) -> tuple[Target, ...]:
        """The base learner and the forecast give means, not scores."""
        return tuple(target.of_means() for target in self.targets_)

    def features(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        people = self.measures_.people(table)
        return {"local": people.pre, "all": np.hstack([people.pre, np.nan_to_num(people.post)])}

    def _outputs(
        self, table: pd.DataFrame, people: People, given: pd.DataFrame | None, horizon: Any, cell: Any = None
    ) -> Iterator[tuple[Target, str, Output]]:
        """Each of the targets' events, as the means of groups need it, or those of other cells."""
        steps, predicted = self.model_.parts(people)[1], self._by_target(table, self.model_.forecast(people))
        design, cell = completed(people, self.model_.post), people.group if cell is None else cell
        trained = given is not None and self._fitted_to(table, people.group, given)
        for (target, own), head, fit in zip(predicted, heads_of(self.targets_), self.model_.surrogates, strict=True):
            target = target.at(horizon)
            outputs = outputs_of(target, own, given, cell, fit, design, steps[:, head.columns], trained)
            yield from ((target, *pair) for pair in zip(target.event_names, outputs, strict=True))

    def _fitted_to(self, table: pd.DataFrame, group: np.ndarray, given: pd.DataFrame) -> bool:
        """Outcomes that an unmeasured group has gained since the fit had no part in it."""
        for target, unmeasured in zip(self.targets_, self.model_.info.unmeasured, strict=True):
            known = present(given[target.columns[0]]).notna().to_numpy()
            counts, sizes = (np.bincount(group, own, len(unmeasured)) for own in (known, None))
            if (unmeasured & (2 * counts > sizes)).any():
                return False
        return fitted_to(self.measures_.post, self.measures_.extended(table))

    def _forecast(self, table: pd.DataFrame, under: Any = None) -> Forecast:
        """A value past the limits may act as the limit does, or carry on along the line. The gap is a variance."""
        model, measures = self.model_, self.measures_
        people = measures.people(table, under)
        forecast = model.forecast(people)
        limited = measures.pre.scaling.at_limit(people.pre) | measures.post.scaling.at_limit(people.post)
        if measures.residuals or limited.any():
            with prefixed(None):
                opened = model.outlook(measures.opened().people(table, under)).mean
            gap = model.as_scores(model.outlook(people).mean, opened)
            forecast = forecast._replace(variance=forecast.variance + gap**2)
        return forecast

    def _roles(self, table: pd.DataFrame, targets: list[str]) -> Roles:
        return find_roles(self, table, self._never_inputs(table, targets))

    def _read_columns(self, table: pd.DataFrame, targets: list[str]) -> list[str]:
        roles = self._roles(table, targets)
        return [name for name in [*roles.pre, *roles.post] if name in table]

    def _suspects(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> Iterator[Suspect]:
        if (group := find_column(self.group, table, "group")) is not None:
            # An arm with short follow-up is rightly censored at one time.
            times = declared_events(self._declaring(outcomes).event, [*table.columns, *outcomes])
            yield from filled_groups(outcomes.drop(columns=list(times), errors="ignore"), table[group])
        yield from super()._suspects(table, outcomes)

    def _ranges(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> dict[str, Any]:
        """A change may have either sign, whatever the measured groups show."""
        unbounded = dict.fromkeys(outcomes if self.outcome == "change" else (), (-np.inf, np.inf))
        return unbounded | super()._ranges(table, outcomes)

    def _encodings(self) -> list[Encoding]:
        return [self.measures_.pre, self.measures_.post]

    def signals(self, table: pd.DataFrame, output: str, name: str) -> Signals:
        if output not in ("auto", "predictions"):
            raise InputError(f"The upstream '{name}' is a zero-shot model: it has predictions, not {output}.")
        scores = [
            each.bounded_scores(each.family.link(own.aux, own.forecast.mean)) for each, own in self.predicted(table)
        ]
        center, scale = output_units(self.targets_)
        return Signals(None, center + scale * np.hstack(scores))

    def _as_fitted(self, table: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
        return from_baseline(outcomes, table, self.measures_.baseline, self.outcome)

    def _facts(self) -> dict[str, Any]:
        measures = self.measures_
        drifting = self._drift_facts(measures.pre.names + measures.post.names)
        hazards = [f"{note} The arms themselves were not tested." for note in drift_notes(drifting)]
        return {
            "targets": self._target_facts(),
            "groups": list(self.groups_),
            "unmeasured": self.unmeasured_,
            "pre": list(measures.pre.columns),
            "post": list(measures.post.columns),
            "tasks": {name: list(tasks) for name, tasks in self.tasks_.items()},
            "tuned": self.state_.trials[0] if self.state_.trials else None,
            "checks": [asdict(check) for check in self.checks_],
            "drifting": drifting,
            "notes": [*(line for check in self.checks_ for line in check.sentences()), *hazards],
        }
