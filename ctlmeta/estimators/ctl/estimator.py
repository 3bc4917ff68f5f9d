"""The CTL estimators."""

from collections.abc import Callable
from dataclasses import fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from ctlmeta.core import ctl
from ctlmeta.core.arrays import Array, Tree
from ctlmeta.core.ctl import Inputs, dictionary
from ctlmeta.core.ctl.arms import Arms
from ctlmeta.core.ctl.basis import is_wide
from ctlmeta.core.ctl.contrasts import Contrasts
from ctlmeta.core.ctl.features import Features, spread_sample
from ctlmeta.core.ctl.model import drift_inputs
from ctlmeta.core.ctl.planning import Ensemble
from ctlmeta.core.families import Forecast
from ctlmeta.core.families.heads import means
from ctlmeta.core.linear import splines
from ctlmeta.data.checks.copies import ROWS, refuse_copies
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.columns.references import contrasts_of, facing
from ctlmeta.data.columns.roles import spelt_in
from ctlmeta.data.targets.given import refuse_other_order, weighted_rows
from ctlmeta.data.targets.target import Target, heads_of
from ctlmeta.errors import InputError, listing, prefixed, warn
from ctlmeta.estimators import units
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.context.contextual import in_chunks
from ctlmeta.estimators.ctl.benefits import risk_bounds
from ctlmeta.estimators.ctl.equation import equation_table
from ctlmeta.estimators.ctl.fitted import CTLState, Predictor
from ctlmeta.estimators.ctl.roles import Roles
from ctlmeta.estimators.ctl.treated import Treated
from ctlmeta.estimators.sites.records import summary_of
from ctlmeta.estimators.sites.shared import Shared
from ctlmeta.estimators.supervised import drift_notes
from ctlmeta.estimators.threads import one_blas_thread
from ctlmeta.estimators.upstream.inherited import find_ends
from ctlmeta.estimators.upstream.lending import lent_by
from ctlmeta.estimators.upstream.outcomes import check_outcomes, describe_use, refuse_other_outcome_units
from ctlmeta.estimators.upstream.upstream import Signals
from ctlmeta.options import check_level

_THROUGH_ROWS = 200  # on which upstream models' mean slopes are taken


class CTLModel(Roles, Treated, Shared):
    """One linear model for each sample, chosen by its context, for targets of any kind.

    A target is a category if it is text, has exactly two values or is listed in `categorical`.

    Parameters
    ----------
    predictors : columns, optional
        Those that get a coefficient. By default, every column that is not context.
    context : dict of columns, optional
        One entry for each modality. With neither this nor `predictors`, every column is both.
    treatment, control : optional
        The column of arms, and the arm that others are compared with. By default it is then the only predictor,
        and every other column is context.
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
        table = self._start(X)
        table, outcomes, weights = weighted_rows(table, self._outcomes(table, y), sample_weight)
        predictors, context = self._roles(table, list(outcomes))
        self._screen(table, outcomes)
        targets, y = self._fit_targets(table, outcomes, Persons.of(table, self).people)
        treatment, used = self._find_treatment(table, list(outcomes), np.any(self._require_targets(targets, y), axis=1))
        if not used.all():
            table, outcomes, y, weights = table[used], outcomes[used], y[used], weights[used]
            self._require_targets(targets, y)

        categorical, persons = self.categorical_columns(table, list(outcomes)), self._persons(table)
        references = self._references(table, asked := [*predictors, *chain(*context.values())], treatment)
        encoding = facing(Encoding.fit(table, predictors, categorical, people=persons.people, y=y), references)
        contexts = Contexts.fit(table, context, self, categorical, persons.people, y, targets, encoding)
        self._check_inputs(table, contexts.columns, list(outcomes))
        self._check_rows(table)
        for name, upstream in contexts.upstreams.items():
            check_outcomes(upstream, name, targets, table)
            refuse_other_outcome_units(upstream, name, targets, outcomes, self.same_units)
        inputs = contexts.inputs(table, encoding)
        _refuse_copies(targets, outcomes, inputs, encoding.names + contexts.names)

        arms = treatment.coded(encoding, table) if treatment else None
        plan = self._plan(targets, inputs, y, persons, contexts, encoding, arms, contrasts_of(encoding, references))
        weights = weights / weights.mean()
        model = ctl.fit(
            self._key(), plan, inputs.x, inputs.context, y, weights, gaps=inputs.gaps, upstream=inputs.upstream
        )
        if model.info.diverged and not model.published:
            warn(f"{model.info.diverged} members diverged and were dropped.")
        predictor = Predictor(encoding, contexts, model, find_ends(encoding, contexts, table, persons.people))
        rows = spread_sample(len(table), dictionary.ROWS)
        predictor = predictor.with_whole_errors(table.iloc[spread_sample(len(table), _THROUGH_ROWS)])
        state = CTLState.of(targets, predictor, self.n_archetypes, table.iloc[rows], inputs.rows(rows))
        if isinstance(plan.recipe, Ensemble):
            summary = summary_of(predictor, table, asked, (inputs, y, weights), persons)
            state = replace(state, summary=summary).with_equations(table.iloc[rows], inputs.rows(rows), references)
            state = state.with_treatment(treatment, plan.recipe.assignment, inputs).discreet(self._key())
        self.state_ = state
        return self

    def predict_table(self, X: Any, level: float = 0.9, horizon: Any = None) -> pd.DataFrame:
        """The id, then `TARGET_pred` with `TARGET_lower` and `_upper`, `TARGET_prob_LABEL` or `TARGET_risk_TIME`.

        A label's probability lies between `TARGET_risk_LABEL_lower` and `_upper`. A treatment adds `TARGET_under_ARM`
        and `TARGET_benefit` with its bounds; a table without the treatment's column gets only those.
        """
        check_level(level)
        table, treatment = self.read(X), self.treatment_
        result, columns = table[self.id_columns(table)], dict[str, np.ndarray]()
        if not treatment or spelt_in(table, [treatment.column]):
            result, columns = self._tabulate(table, self.predicted(table), level, horizon), self._risks(table, level)
        columns |= self._benefit_columns(table, level, horizon) if treatment else {}
        return pd.concat([result, pd.DataFrame(columns, table.index)], axis=1) if columns else result

    @prefixed(None)
    def _risks(self, table: pd.DataFrame, level: float) -> dict[str, np.ndarray]:
        if self.model_.posterior is None or all(len(each.labels) < 2 for each in self.targets_):
            return {}
        return {
            f"{own.target.name}_risk_{label}_{end}": values
            for own in self.state_.predictor.scored(self.targets_, table)
            if len(own.target.labels) > 1
            for label, bounds in zip(own.target.labels, risk_bounds(own, level).transpose(1, 2, 0), strict=True)
            for end, values in zip(("lower", "upper"), bounds, strict=True)
        }

    def equation(self, level: float = 0.95) -> pd.DataFrame:
        """The model as a table from which a reader can compute a prediction.

        A row for each `target` and `term`: its `coefficient` and `ratio` with their intervals, and the value to use
        `if_missing`. Where it approximates the model, `fidelity` and `gap` say how closely. `note` says how
        to use it.
        """
        check_level(level)
        self._require_fitted()
        if not self.state_.equations:
            raise InputError(
                "An equation needs the default recipe, and a model from after ctlmeta 0.1. Train it again."
            )
        return equation_table(self.state_.equations, self.targets_, self.state_.aux, level)

    def design(self, X: Any) -> pd.DataFrame:
        """The predictors as `coefficients` multiplies them: indicators for labels, training means in gaps."""
        table, predictors = self.read(X), self.encoding_
        return pd.DataFrame(units.filled_values(predictors, table), index=table.index, columns=predictors.names)

    def coefficients(self, X: Any) -> pd.DataFrame:
        """Each sample's linear model, in the columns' own units.

        `intercept` plus the other columns times `design(X)` is the prediction, or the logit of a category.
        Several targets or classes add an outer level to the columns.
        """
        table, predictor = self.read(X), self.state_.predictor
        inputs = predictor.inputs(table)
        scores, slopes = self._bounded(predictor.scores(inputs)), predictor.slopes(table, inputs)
        return units.coefficient_table(self.targets_, predictor.predictors, table, scores, slopes)

    def coefficient_errors(self, X: Any) -> pd.DataFrame:
        """Standard errors of `coefficients`, without the intercept. Upstream models count as known.

        Unless `heterogeneous_`, they are for the mean effect, from which people may differ more than the rows can show.
        """
        table, predictor = self.read(X), self.state_.predictor
        if predictor.model.published:
            raise InputError("The paper recipe has no standard errors. Use the default recipe.")
        inputs = predictor.inputs(table)
        errors = in_chunks(predictor.model.errors, inputs, 1000 + 20 * inputs.x.shape[1])
        errors = units.own_slopes(self.targets_, predictor.predictors, errors)
        return units.model_frame(self.targets_, predictor.predictors.names, errors, table.index)

    def inputs(self, X: Any) -> Inputs:
        """Rows as the standardised arrays that the function from `to_jax` takes."""
        return self.state_.predictor.inputs(self.read(X))

    def to_jax(self) -> tuple[Tree, Callable[[Tree, Inputs], Array]]:
        """The parameters, and a pure `apply(params, inputs)` that gives predictions or logits (rows, outputs)."""
        self._require_fitted()
        model, (center, scale) = self.model_, units.output_units(self.targets_)
        return model.params, lambda params, inputs: center + scale * replace(model, params=params).scores(inputs)

    @property
    def archetypes_(self) -> pd.DataFrame:
        """The dictionary, in the columns' own units: `subtypes(X) @ archetypes_` is near `coefficients(X)`."""
        names = [units.INTERCEPT, *self.encoding_.names]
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
        """Whether slopes vary: they predicted held-out rows better, or a modifier passed its test. None for "paper"."""
        return None if self.model_.published else bool(self.model_.info.heterogeneous.any())

    @property
    def curved_(self) -> dict[str, list[str]]:
        """For each output, the predictors whose effect the data show to be curved."""
        names, bends = np.array(self.encoding_.names), self.model_.bends
        outputs = [name for target in self.targets_ for name in target.output_names]
        return {name: names[bends.shown[n]].tolist() if bends else [] for n, name in enumerate(outputs)}

    @property
    def has_equation_(self) -> bool:
        return bool(self.state_.equations)

    @property
    def references_(self) -> list[str]:
        """The predictors that indicate a reference label. Their coefficients are zero."""
        own = self.model_.contrasts
        return [self.encoding_.names[place] for place in np.unique(own.reference[own.ratio != 0])] if own else []

    @property
    def n_diverged_(self) -> int:
        return int(self.model_.info.diverged)

    @property
    def input_columns_(self) -> list[str]:
        return list(dict.fromkeys([*self.encoding_.columns, *self.contexts_.columns, *self._exposures]))

    @property
    def model_(self) -> ctl.Model:
        """The pure model. It takes `inputs`, and gives standard scores."""
        return self.state_.predictor.model

    @property
    def encoding_(self) -> Encoding:
        """Of the columns that get a coefficient."""
        return self.state_.predictor.predictors

    @property
    def roles_(self) -> dict[str, str]:
        predictors = dict.fromkeys(self.encoding_.columns, "predictor")
        predictors |= {self.treatment_.column: "treatment"} if self.treatment_ else {}
        context = super().roles_.items()
        return (
            dict.fromkeys(self._exposures, "exposure")
            | predictors
            | {name: f"predictor, {role}" if name in predictors else role for name, role in context}
        )

    def features(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        contexts, (x, gaps) = self.contexts_.local(), self.encoding_.transform(table)
        (context, context_gaps, _), new = contexts.transform(table), ~np.isin(contexts.names, self.encoding_.names)
        # That a value is missing often predicts, and the model may use it, so its rivals may too.
        local, marks = np.hstack([x, gaps[:, self.encoding_.gappy]]), context_gaps[:, new & context_gaps.any(axis=0)]
        return {"local": local, "all": np.hstack([local, context[:, new], marks]), "context": context}

    def curve_features(self, table: pd.DataFrame) -> np.ndarray | None:
        """The splines of the context and the predictors, in rows from `read`."""
        reader = self.model_.reader
        return (
            reader.curved(splines.expand, self.state_.predictor.inputs(table)) if isinstance(reader, Features) else None
        )

    def _plan(
        self,
        targets: tuple[Target, ...],
        inputs: Inputs,
        y: np.ndarray,
        persons: Persons,
        contexts: Contexts,
        predictors: Encoding,
        arms: Arms | None,
        contrasts: Contrasts | None,
    ) -> ctl.Plan:
        if arms and is_wide(*inputs.x.shape):
            raise InputError("Beside a treatment, so many columns cannot be predictors. Make them a context.")
        if self.recipe == "paper" and not inputs.context.size + inputs.upstream.size:
            raise InputError("The paper recipe needs context. Name some, or use the default recipe.")
        return ctl.plan(
            inputs.x,
            inputs.context,
            y,
            families=[target.family for target in targets],
            settings=ctl.Settings(**{each.name: getattr(self, each.name) for each in fields(ctl.Settings)}),
            subjects=persons.subjects,
            people=persons.people,
            gaps=inputs.gaps,
            upstream=inputs.upstream,
            sources=contexts.sources(predictors.names),
            lent=lent_by(contexts, predictors, targets),
            standardize=False,
            arms=arms,
            contrasts=contrasts,
        )

    def _encodings(self) -> list[Encoding]:
        return [self.encoding_, *super()._encodings()]

    def _bounded(self, scores: np.ndarray) -> np.ndarray:
        pairs = zip(self.targets_, heads_of(self.targets_), strict=True)
        return np.hstack([target.bounded_scores(scores[:, head.columns]) for target, head in pairs])

    def _forecast(self, table: pd.DataFrame) -> Forecast:
        inputs = self.state_.predictor.inputs(table)
        scores, doubt = self.state_.predictor.scores_and_doubt(table, inputs)
        return Forecast(means(self.model_.heads, self.model_.aux, scores), doubt, inputs=drift_inputs(inputs))

    def _models(self, table: pd.DataFrame) -> np.ndarray:
        predictor = self.state_.predictor
        return predictor.slopes(table, predictor.inputs(table), curved=False).reshape(len(table), -1)

    def _subtypes(self, table: pd.DataFrame) -> np.ndarray:
        predictor = self.state_.predictor
        if predictor.model.published:
            return predictor.model.subtypes(predictor.inputs(table))
        assert self.state_.dictionary
        return self.state_.dictionary.subtypes(self._models(table))

    def own_slopes(self, table: pd.DataFrame) -> np.ndarray:
        predictor = self.state_.predictor
        return units.own_slopes(self.targets_, predictor.predictors, predictor.slopes(table, predictor.inputs(table)))

    def signals(self, table: pd.DataFrame, output: str, name: str) -> Signals:
        if output == "networks":
            raise InputError(f"The upstream '{name}' is a CTL model, which has no networks.")
        if output == "coefficients":
            return Signals(self._models(table), None)
        predictor, (center, scale) = self.state_.predictor, units.output_units(self.targets_)
        scores = None if output == "subtypes" else center + scale * predictor.scores(predictor.inputs(table))
        return Signals(None if output == "predictions" else self._subtypes(table), scores)

    def _facts(self) -> dict[str, Any]:
        notes = {
            True: [
                f"Effects vary with context: {self.n_archetypes_} archetypes reproduce "
                f"{self.dictionary_fidelity_:.0%} of the variation between samples' coefficients."
            ],
            False: ["No heterogeneity was found: the model has the same coefficients for everyone."],
            None: [],
        }[self.heterogeneous_]
        notes += [
            f"For '{output}', the effect of {listing(names)} is curved, "
            "so each sample's coefficient is the slope at its own value."
            for output, names in self.curved_.items()
            if names
        ]
        notes = self._site_notes() + notes + self._treatment_notes()
        for name, upstream in self.contexts_.upstreams.items():
            notes.append(describe_use(upstream, name, self.targets_))
        names = Inputs.of(np.array([self.encoding_.names], object), np.array([self.contexts_.names], object))
        drifting = self._drift_facts(drift_inputs(names)[0].tolist())
        candidates = self.model_.info.shares or {}
        return {
            "targets": self._target_facts(),
            "predictors": list(self.encoding_.columns),
            **({"treatment": own.column, "arms": list(own.labels)} if (own := self.treatment_) else {}),
            **self._context_facts(),
            **self._site_facts(),
            "archetypes": self.n_archetypes_,
            "dictionary_fidelity": self.dictionary_fidelity_,
            "heterogeneous": self.heterogeneous_,
            "candidates": {name: float(shares.mean()) for name, shares in candidates.items()},
            "diverged": self.n_diverged_,
            "curved": self.curved_,
            "drifting": drifting,
            "notes": [*notes, *drift_notes(drifting)],
        }


def _refuse_copies(targets: tuple[Target, ...], outcomes: pd.DataFrame, inputs: Inputs, names: list[str]) -> None:
    rows = spread_sample(len(outcomes), ROWS)
    sample = inputs.rows(rows)
    values = np.where(sample.gaps, np.nan, np.hstack([sample.x, sample.context]))
    refuse_copies(targets, outcomes.iloc[rows], values, names)
