"""The CTL estimators."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from ctlmeta.core.arrays import Array, Tree
from ctlmeta.core.losses import responses
from ctlmeta.data.checks.copies import refuse_copies
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.columns.roles import find_columns
from ctlmeta.data.targets.target import heads_of, refuse_other_order, without_gaps
from ctlmeta.errors import InputError
from ctlmeta.estimators import units
from ctlmeta.estimators.base import require_rows
from ctlmeta.estimators.context.contexts import Contexts, context_columns
from ctlmeta.estimators.context.contextual import Contextual, in_chunks
from ctlmeta.estimators.ctl import dictionary
from ctlmeta.estimators.ctl.ensemble import Ensemble
from ctlmeta.estimators.ctl.features import Inputs, Training
from ctlmeta.estimators.ctl.fitted import CTLState
from ctlmeta.estimators.ctl.fitting import describe, fit_predictor
from ctlmeta.estimators.ctl.paper import Published
from ctlmeta.estimators.supervised import Forecast, Supervised
from ctlmeta.estimators.threads import one_blas_thread
from ctlmeta.estimators.upstream.inherited import find_ends
from ctlmeta.estimators.upstream.outcomes import check_outcomes, describe_use, refuse_other_outcome_units
from ctlmeta.estimators.upstream.upstream import Signals
from ctlmeta.options import CTLOptions


class CTLModel(CTLOptions, Contextual, Supervised):
    """One linear model for each sample, chosen by its context, for targets of any kind.

    A target is a category if it is text, has exactly two values or is listed in `categorical`.

    Parameters
    ----------
    predictors : columns, optional
        Those that get a coefficient. By default, every column that is not context.
    context : dict of columns, optional
        One entry for each modality. With neither this nor `predictors`, every column is both.
    upstream : dict of models, optional
        Frozen upstream models; see `Upstream`.
    recipe : {"default", "paper"}
    **settings
        See `ctlmeta.options.CTLOptions`.

    Examples
    --------
    >>> from ctlmeta import CTLRegressor
    >>> from ctlmeta.data.simulation import simulate_cohort
    >>> table = simulate_cohort().table
    >>> model = CTLRegressor(predictors=["x*"], context={"clinical": ["c*"]}).fit(table, table["y"])
    >>> model.coefficients(table).shape
    (400, 7)
    """

    method = "ctl"
    state_: CTLState

    @one_blas_thread
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Rows without any target, or with a weight of zero, are left out."""
        refuse_other_order(X, y=y, sample_weight=sample_weight)
        table, rng = self._start(X)
        outcomes, weights = self._outcomes(table, y), _row_weights(sample_weight, len(table))
        predictors, context = self._roles(table, list(outcomes))
        if not (weights > 0).all():
            table, outcomes, weights = table[weights > 0], outcomes[weights > 0], weights[weights > 0]
        self._screen(table, outcomes)
        targets, evidence = self._fit_targets(table, outcomes, Persons.of(table, self).people)
        scores, known = without_gaps(targets, evidence)
        for target, count in zip(targets, known.sum(axis=0), strict=True):
            require_rows(count, f"with a value of '{target.name}'")
        if not (used := known.any(axis=1)).all():
            table, outcomes, evidence = table[used], outcomes[used], evidence[used]
            scores, known, weights = scores[used], known[used], weights[used]

        categorical, (subjects, people) = self._categorical(table, list(outcomes)), self._persons(table)
        encoding = Encoding.fit(table, predictors, categorical, people=people, y=evidence)
        contexts = Contexts.fit(table, context, self, categorical, people, evidence)
        self._check_inputs(table, contexts.columns, list(outcomes))
        self._check_rows(table)
        for name, upstream in contexts.upstreams.items():
            check_outcomes(upstream, name, targets, table)
            refuse_other_outcome_units(upstream, name, targets, outcomes, self.same_units)
        order = rng.permutation(len(table))
        inputs = Inputs.of(*encoding.transform(table), contexts.transform(table)).rows(order)
        weights = known * weights[:, None] / weights.mean()
        training = Training(inputs, *(each[order] for each in (scores, weights, subjects, people)))
        sample = training.inputs.rows(slice(2000))
        values = np.where(sample.gaps, np.nan, np.hstack([sample.x, sample.context]))
        refuse_copies(targets, training.y[:2000], training.weights[:2000] > 0, values, encoding.names + contexts.names)

        predictor, intervals = fit_predictor(rng, self, targets, encoding, contexts, training)
        predictor = replace(predictor, ends=find_ends(encoding, contexts, table, people))
        first = slice(dictionary.ROWS)
        self.state_ = describe(self, targets, intervals, predictor, table.iloc[order[first]], inputs.rows(first))
        return self

    def design(self, X: Any) -> pd.DataFrame:
        """The predictors as `coefficients` multiplies them: indicators for labels, training means in gaps."""
        table, predictors = self._table(X), self.state_.predictor.predictors
        return pd.DataFrame(units.filled_values(predictors, table), index=table.index, columns=predictors.names)

    def coefficients(self, X: Any) -> pd.DataFrame:
        """Each sample's linear model, in the columns' own units.

        `intercept` plus the other columns times `design(X)` is the prediction, or the logit of a category.
        Several targets or classes add an outer level to the columns.
        """
        table, predictor = self._table(X), self.state_.predictor
        inputs = predictor.inputs(table)
        scores, slopes = self._bounded(predictor.scores(inputs)), predictor.slopes(table, inputs)
        return units.coefficient_table(self.targets_, predictor.predictors, table, scores, slopes)

    def coefficient_errors(self, X: Any) -> pd.DataFrame:
        """Standard errors of `coefficients`, without the intercept. Upstream models count as known."""
        table, predictor = self._table(X), self.state_.predictor
        if not isinstance(predictor.model, Ensemble):
            raise InputError("The paper recipe has no standard errors. Use the default recipe.")
        inputs = predictor.inputs(table)
        errors = in_chunks(predictor.model.errors, inputs, 1000 + 20 * inputs.x.shape[1])
        errors = units.own_slopes(self.targets_, predictor.predictors, errors)
        return units.model_frame(self.targets_, predictor.predictors.names, errors, table.index)

    def inputs(self, X: Any) -> Inputs:
        """Rows as the standardised arrays that the function from `to_jax` takes."""
        return self.state_.predictor.inputs(self._table(X))

    def to_jax(self) -> tuple[Tree, Callable[[Tree, Inputs], Array]]:
        """The parameters, and a pure `apply(params, inputs)` that gives predictions or logits (rows, outputs)."""
        self._require_fitted()
        model, (center, scale) = self.state_.predictor.model, units.output_units(self.targets_)
        return model.params, lambda params, inputs: center + scale * model.scores(inputs, params)

    @property
    def archetypes_(self) -> pd.DataFrame:
        """The dictionary, in the columns' own units: `subtypes(X) @ archetypes_` is near `coefficients(X)`."""
        names = [units.INTERCEPT, *self.state_.predictor.predictors.names]
        index = pd.Index(dictionary.archetype_index(self.n_archetypes_))
        return units.model_frame(self.targets_, names, self.state_.archetypes, index)

    @property
    def n_archetypes_(self) -> int:
        return len(self.state_.archetypes)

    @property
    def dictionary_fidelity_(self) -> float:
        """The share of the variance between samples' slopes that the dictionary reproduces."""
        return self.state_.dictionary.fidelity if self.state_.dictionary else 1.0

    @property
    def heterogeneous_(self) -> bool | None:
        """Whether varying models predicted held-out rows better than constant ones; None for "paper"."""
        model = self.state_.predictor.model
        return bool(model.heterogeneous.any()) if isinstance(model, Ensemble) else None

    @property
    def n_diverged_(self) -> int:
        return self.state_.predictor.model.diverged

    @property
    def input_columns_(self) -> list[str]:
        return list(dict.fromkeys([*self.state_.predictor.predictors.columns, *self.state_.contexts.columns]))

    def _roles(self, table: pd.DataFrame, targets: list[str]) -> tuple[list[str], dict[str, list[str]]]:
        reserved = self._reserved(table, targets)
        context = context_columns(self, table, reserved)
        taken = reserved.union(*context.values())
        predictors = [name for name in table.columns if name not in taken]
        if self.predictors is not None:
            predictors = find_columns(self.predictors, table, "predictors", reserved)
        elif self.context is None:
            context = {"context": predictors}
        if not predictors:
            raise InputError("There are no predictors. Name the columns that should get a coefficient.")
        self._check_inputs(table, [*predictors, *(name for names in context.values() for name in names)], targets)
        return predictors, context

    def _read_columns(self, table: pd.DataFrame, targets: list[str]) -> list[str]:
        predictors, context = self._roles(table, targets)
        return list(dict.fromkeys(chain(predictors, *context.values(), self._upstream_columns(table))))

    def _encodings(self) -> list[Encoding]:
        return [self.state_.predictor.predictors, *super()._encodings()]

    def _bounded(self, scores: np.ndarray) -> np.ndarray:
        for target, head in zip(self.targets_, heads_of(self.targets_), strict=True):
            if target.scale and not target.labels:
                scores[:, head.start] = (
                    target.bounded(target.decode(scores[:, head.start])) - target.center
                ) / target.scale
        return scores

    def _forecast(self, table: pd.DataFrame) -> Forecast:
        scores, doubt = self.state_.predictor.scores_and_doubt(table)
        return Forecast(responses(scores, heads_of(self.targets_)), doubt)

    def _models(self, table: pd.DataFrame) -> np.ndarray:
        predictor = self.state_.predictor
        return predictor.slopes(table, predictor.inputs(table)).reshape(len(table), -1)

    def _subtypes(self, table: pd.DataFrame) -> np.ndarray:
        predictor = self.state_.predictor
        if isinstance(predictor.model, Published):
            return predictor.model.subtypes(predictor.inputs(table))
        assert self.state_.dictionary
        return self.state_.dictionary.subtypes(self._models(table))

    def _own_slopes(self, table: pd.DataFrame) -> np.ndarray:
        predictor = self.state_.predictor
        return units.own_slopes(self.targets_, predictor.predictors, predictor.slopes(table, predictor.inputs(table)))

    def _signals(self, table: pd.DataFrame, output: str, name: str) -> Signals:
        if output == "networks":
            raise InputError(f"The upstream '{name}' is a CTL model, which has no networks.")
        if output == "coefficients":
            return Signals(self._models(table), None)
        predictor, (center, scale) = self.state_.predictor, units.output_units(self.targets_)
        scores = None if output == "subtypes" else center + scale * predictor.scores(predictor.inputs(table))
        return Signals(None if output == "predictions" else self._subtypes(table), scores)

    def _facts(self) -> dict[str, Any]:
        model = self.state_.predictor.model
        notes = {
            True: [
                f"Effects vary with context: {self.n_archetypes_} archetypes reproduce "
                f"{self.dictionary_fidelity_:.0%} of the variation between samples' coefficients."
            ],
            False: ["No heterogeneity was found: varying coefficients did not predict held-out rows clearly better."],
            None: [],
        }[self.heterogeneous_]
        for name, upstream in self.state_.contexts.upstreams.items():
            notes.append(describe_use(upstream, name, self.targets_))
        candidates = model.candidates if isinstance(model, Ensemble) else {}
        return {
            "targets": self._target_facts(),
            "predictors": list(self.state_.predictor.predictors.columns),
            **self._context_facts(),
            "archetypes": self.n_archetypes_,
            "dictionary_fidelity": self.dictionary_fidelity_,
            "heterogeneous": self.heterogeneous_,
            "candidates": {name: float(shares.mean()) for name, shares in candidates.items()},
            "diverged": self.n_diverged_,
            "notes": notes,
        }


def _row_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (rows,) or not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError(f"sample_weight must be {rows:,} finite numbers, none of them negative.")
    if not weights.any():
        raise InputError("Every sample weight is zero.")
    return weights
