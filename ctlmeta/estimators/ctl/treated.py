"""What a CTL model with a treatment can say."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ctlmeta.core.adjusting import Study
from ctlmeta.core.ctl import arms
from ctlmeta.data.columns.roles import spelt_in
from ctlmeta.data.targets.given import refuse_other_order
from ctlmeta.data.targets.target import Target, outcome_columns
from ctlmeta.errors import InputError, listing, prefixed, warn
from ctlmeta.estimators.ctl.benefits import Scored, benefits
from ctlmeta.estimators.ctl.fitted import CTLState
from ctlmeta.estimators.ctl.treatment import Treatment
from ctlmeta.estimators.supervised import Supervised
from ctlmeta.estimators.threads import one_blas_thread
from ctlmeta.options import check_level
lazy from ctlmeta.estimators.ctl.effects import Evidence, effect_rows
lazy from ctlmeta.estimators.effects import Cells, all_subgroups, effect_table

if TYPE_CHECKING:
    from ctlmeta.estimators.ctl.effects import Evidence

ENDS = ("estimate", "lower", "upper")


class Treated(Supervised):
    state_: CTLState

    @property
    def treatment_(self) -> Treatment | None:
        """Its `column`, and its `labels` with the control first."""
        return self.state_.treatment

    def benefit(self, X: Any, level: float = 0.9, group: Any = None, horizon: Any = None) -> pd.DataFrame:
        """Each person's expected outcome under an arm less that under the control: `estimate`, `lower`, `upper`.

        It is in the outcome's own units, a probability, a rate, steps on a scale, or the risk by a horizon.
        Several targets, classes or horizons add an outer level to the columns. `X` needs no treatment column.

        Parameters
        ----------
        group
            The arm, if there are more than two.
        horizon
            Of a time. By default, the middle one of the model's.
        """
        check_level(level)
        table, treatment = self.read(X), self._treatment()
        if group is None and len(treatment.labels) > 2:
            raise InputError(
                f"'{treatment.column}' has several arms. Pass group, one of {listing(treatment.labels[1:])}."
            )
        if not (arm := 1 if group is None else treatment.code(group)):
            raise InputError(f"'{group}' is the control. Pass group, one of {listing(treatment.labels[1:])}.")
        targets = self._at(horizon) if horizon is not None else [target.at_one() for target in self.targets_]
        under = self.under_arms(table, targets)
        self._comparable(under[0][0], [arm])
        values = np.hstack([benefits(own[arm], own[0], level) for own in under])
        names = [name for target in targets for name in target.gauge.names]
        columns = pd.MultiIndex.from_product([names, ENDS]) if len(names) > 1 else pd.Index(ENDS, name=names[0])
        return pd.DataFrame(values.reshape(len(table), -1), table.index, columns)

    @one_blas_thread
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
        """Each arm's average effect against the control among these people, adjusted for all the model's inputs.

        A row for each target, arm and measure: `target, group, versus, measure, estimate, lower, upper`.

        Parameters
        ----------
        X, y
            Rows, and their outcomes if `X` does not hold them. Without outcomes, or with `new_study`, the effect is
            the one that the model expects in these people, and the column `basis` says so.
        by
            A column whose subgroups get rows too, with a test of interaction.
        """
        check_level(level)
        refuse_other_order(X, y=y)
        table, treatment = self.read(X), self._treatment()
        if new_study and y is not None:
            raise InputError("With new_study no outcomes are read. Leave out y, or new_study.")
        study, evidence = self.evidence(table, None if new_study else self.outcomes_in(table, y), horizon)
        versus = 0 if control is None else treatment.code(control)
        others = [arm for arm in range(len(treatment.labels)) if arm != versus]
        if any(each.responses for each in evidence):
            shares = study.chances.mean(axis=0)
            others = treatment.comparable(others, versus, study.chances, shares, arms.overlap(study.chances)[versus])
        else:
            others = self._comparable(evidence[0].under[0], others, versus)
            if by is not None:
                warn("Without outcomes, the subgroups' effects are the model's, which shrinks them toward each other.")
        rows = [
            row
            for subgroups in all_subgroups(table, by, [treatment.column, *outcome_columns(self.targets_)])
            for each in evidence
            for row in effect_rows(
                each,
                study,
                Cells.of(treatment.labels, study.arm.clip(0), subgroups),
                others,
                versus,
                self.origin_.rows,
                level,
                treatment.column,
            )
        ]
        return effect_table(rows, level)

    def evidence(
        self, table: pd.DataFrame, y: pd.DataFrame | None, horizon: Any = None
    ) -> tuple[Study, list[Evidence]]:
        """Who of these rows from `read` got which arm, and for each target what they show of its effect."""
        treatment, under = self._treatment(), self.under_arms(table, self._at(horizon))
        arm, seen = treatment.codes(table), self.state_.confounders(under[0][0].inputs)
        outcomes = None if y is None else self.read_outcomes(table, y)
        if outcomes is not None and (arm < 0).all():
            raise InputError(
                f"The table has outcomes, but no row has an arm of '{treatment.column}': {listing(treatment.labels)}."
            )
        if outcomes is not None and (lost := (arm < 0).sum()):
            warn(f"{lost:,} rows have no known arm of '{treatment.column}', so their outcomes are not used.")
        weights = treatment.propensity
        if outcomes is not None:
            # Other rows may have been given their arms in another way.
            weights = arms.fit_propensity(
                seen._replace(values=seen.values[arm >= 0]), arm[arm >= 0], len(treatment.labels)
            )
        lines = seen.values[:, ~seen.curved]
        study = Study(arm, arms.propensities(weights, seen), lines, self.persons(table).subjects)
        optimism = self.state_.predictor.model.info.optimism
        return study, [Evidence.of(own, arm, outcomes, optimism[own[0].columns].mean()) for own in under]

    def under_arms(self, table: pd.DataFrame, targets: list[Target]) -> list[list[Scored]]:
        """For each target, its scores under each arm."""
        treatment, predictor = self._treatment(), self.state_.predictor
        found = [predictor.scored(targets, treatment.under(table, 0))]
        with prefixed(None):
            found += [predictor.scored(targets, treatment.under(table, arm)) for arm in range(1, len(treatment.labels))]
        return [list(each) for each in zip(*found, strict=True)]

    def _benefit_columns(self, table: pd.DataFrame, level: float, horizon: Any) -> dict[str, np.ndarray]:
        """For `predict_table`. Arms that barely overlap the control get none."""
        labels, under = self._treatment().labels, self.under_arms(table, self._at(horizon))
        try:
            compared = self._comparable(under[0][0], list(range(1, len(labels))))
        except InputError as error:
            if not spelt_in(table, [self._treatment().column]):
                raise
            warn(str(error))
            return {}
        columns = dict[str, np.ndarray]()
        for own in under:
            name, (_, suffixes, weights) = own[0].target.name, own[0].target.gauge
            for arm in [0, *compared]:
                values = (own[arm].expected() @ weights).T
                columns |= {
                    f"{name}_under_{labels[arm]}{suffix}": each for suffix, each in zip(suffixes, values, strict=True)
                }
            for arm in compared:
                head, values = (
                    f"{name}_benefit" + f"_{labels[arm]}" * (len(labels) > 2),
                    benefits(own[arm], own[0], level),
                )
                names = [f"{head}{suffix}{end}" for suffix in suffixes for end in ("", "_lower", "_upper")]
                columns |= dict(zip(names, values.reshape(len(table), -1).T, strict=True))
        return columns

    def _treatment(self) -> Treatment:
        if (treatment := self.state_.treatment) is None:
            raise InputError("The model has no treatment. Fit it with `treatment`, the column of arms (--treatment).")
        return treatment

    def _at(self, horizon: Any) -> list[Target]:
        self._refuse_idle(self.targets_, horizon)
        return [target.at(horizon) for target in self.targets_]

    def _comparable(self, scored: Scored, others: list[int], control: int = 0) -> list[int]:
        """By how the training rows were given their arms."""
        treatment = self._treatment()
        chances = arms.propensities(treatment.propensity, self.state_.confounders(scored.inputs))
        return treatment.comparable(others, control, chances, treatment.shares, treatment.overlap[control])

    def _treatment_notes(self) -> list[str]:
        if (own := self.state_.treatment) is None or own.overlap is None:
            return []
        return [reason for arm in range(1, len(own.labels)) if (reason := own.barely(arm, 0, own.overlap[0, arm]))]
