"""`explain`: what a fitted model does, and what the data say about it."""

from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.data.columns.roles import spelt_in
from ctlmeta.data.output.plain import plain
from ctlmeta.data.targets.given import refuse_other_order
from ctlmeta.display import Displayed
from ctlmeta.errors import InputError
from ctlmeta.estimators.base import Estimator
from ctlmeta.evaluation import model_wording, provenance, wording
from ctlmeta.evaluation.explaining.benefits import TreatmentFindings
from ctlmeta.evaluation.explaining.effects import Effects, edge_effects, linear_effects
from ctlmeta.evaluation.explaining.findings import findings_of, modifier_tests, of_disagreements
from ctlmeta.evaluation.explaining.groups import GroupFindings
from ctlmeta.evaluation.explaining.maps import context_values, umap_class
from ctlmeta.evaluation.explaining.site_effects import SiteFindings
from ctlmeta.evaluation.participants import Participants
from ctlmeta.evaluation.splits.problem import NETWORK
from ctlmeta.options import Columns

_SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 10_000_000
_MOST_TESTS_LISTED = 100


@dataclass(frozen=True, repr=False)
class Explanation(Displayed):
    """What a fitted model does on some rows. `ctlmeta.report` makes tables, figures and a page of it.

    Attributes
    ----------
    findings
        The main points, in sentences.
    effects
        For each target or class, its per-sample coefficients, on up to 2,000 of the rows.
    contexts
        The context of those same rows.
    patient
        Names the row that is broken down.
    modifiers
        A test for each pair of a predictor and a context, strongest first; None without outcomes.
    networks
        A network model's mean network and its archetypes, standardised.
    groups
        For a zero-shot model.
    treatment
        For a CTL model that has one: its average effects, and each sample's benefit.
    equation
        A CTL model's, if it has one.
    sites
        For a combined model: each effect at each site.
    disagreements
        As a CTL model gives them, beside an upstream of the same outcome.
    cautions
        Those of the findings that cast doubt on an unmeasured group's predictions.
    participants
        People, events and missing values, by group.
    """

    method: str
    findings: list[str]
    effects: dict[str, Effects]
    contexts: pd.DataFrame
    patient: str
    modality_weights: pd.Series
    modifiers: pd.DataFrame | None
    networks: dict[str, pd.DataFrame]
    groups: GroupFindings | None
    counts: dict[str, int]
    columns: pd.DataFrame
    participants: Participants
    assumptions: list[str]
    workings: str
    priors: str
    methods: str
    settings: dict[str, Any]
    versions: dict[str, str]
    treatment: TreatmentFindings | None = None
    equation: pd.DataFrame | None = None
    sites: SiteFindings | None = None
    disagreements: pd.DataFrame | None = None
    cautions: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Explanation of a {self.method} model on {self.counts['rows']:,} rows>"

    @property
    def arm_effects(self) -> pd.DataFrame:
        """Each arm against the control, by either method; empty where there are none."""
        return own.effects if (own := self.groups or self.treatment) else pd.DataFrame()

    @property
    def ratios(self) -> dict[str, str]:
        """For each output, what the exponential of a coefficient is, if anything."""
        return {name: each.ratio for name, each in self.effects.items()}

    @property
    def varies(self) -> bool:
        """Whether context changes any coefficient."""
        return any(each.importance["variation"].any() for each in self.effects.values())

    @property
    def treatment_alone(self) -> bool:
        """Whether a treatment is the only predictor."""
        predictors = self.columns["role"].str.startswith("predictor")
        return self.treatment is not None and not predictors.any()

    def to_dict(self) -> dict[str, Any]:
        """Plain data. Of single rows it holds the one breakdown only; of the tests, the strongest."""
        names = "method findings patient modality_weights counts columns assumptions workings priors methods settings"
        result = {name: getattr(self, name) for name in names.split()}
        result |= {"versions": self.versions, "participants": self.participants.table}
        result["effects"] = {
            name: {
                "unit": each.unit,
                "importance": each.importance.reset_index(),
                "influence": each.map.influence,
                "archetypes": each.archetypes,
                "curves": each.curves,
                "ratio": each.ratio,
                "shapes": each.shapes,
                "survival": each.survival,
                "start": each.start,
                "breakdown": None if each.breakdown is None else each.breakdown.reset_index(names="predictor"),
            }
            for name, each in self.effects.items()
        }
        result["networks"] = {name: network.to_dict("index") for name, network in self.networks.items()}
        if (tests := self.modifiers) is not None:
            listed = max(_MOST_TESTS_LISTED, (tests["adjusted_p"] < ALPHA).sum())
            result |= {"modifiers": tests.head(listed), "tests": len(tests)}
        if groups := self.groups:
            result["groups"] = {
                name: getattr(groups, name)
                for name in ("anova", "means", "effects", "survival", "tasks", "collecting", "checks")
            }
            result["groups"]["embeddings"] = groups.embeddings.reset_index()
        if own := self.treatment:
            result["treatment"] = {"effects": own.effects, "benefits": [each.to_dict() for each in own.benefits]}
        tables = {"equation": self.equation, "disagreements": self.disagreements}
        tables["site_effects"] = self.sites.effects if self.sites else None
        return plain(result | {name: own for name, own in tables.items() if own is not None and len(own)})


def explain(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    row: int | None = None,
    embedding: str = "pca",
    show_ids: bool = False,
    level: float = 0.9,
    by: Columns = None,
) -> Explanation:
    """Describe a fitted model on these rows.

    Parameters
    ----------
    model
        A fitted ctlmeta model.
    X, y
        Rows, and their outcomes if `X` does not hold them. Without outcomes there are no tests.
    row
        The position of the row whose prediction is broken down; by default one drawn at random.
    embedding : {"pca", "umap"}
        Of the map of per-sample models.
    show_ids
        Name that row by its id, and not by its number.
    level
        Of the intervals of a zero-shot model's group means. Effects have 95% intervals.
    by
        Columns in whose subgroups a treatment's effect is given too.

    Examples
    --------
    >>> from ctlmeta import CTLRegressor
    >>> from ctlmeta.data.simulation import simulate_cohort
    >>> table = simulate_cohort().table
    >>> model = CTLRegressor(predictors=["x*"], context=["c*"]).fit(table, table["y"])
    >>> len(explain(model, table).modifiers)
    48
    """
    _check(model, embedding)
    refuse_other_order(X, y=y)
    table = model.read(X)
    if row is not None and not (isinstance(row, Integral) and 0 <= row < len(table)):
        raise InputError(f"There is no such row to break down: the table has {len(table):,}.")
    y, seed = None if model.method == NETWORK else model.outcomes_in(table, y), model.seed_ or 0
    subjects = model.persons(table).subjects
    if y is not None:
        model.read_outcomes(table, y)  # for its checks
    width = len(model.variables_) ** 2 if model.method == NETWORK else len(model.input_columns_)
    order = np.random.default_rng(seed).permutation(len(table))
    order = order if row is None else np.append(row, order[order != row])
    sample = table.iloc[order[: np.clip(_SAMPLE_CELLS // width, 50, _SAMPLE_ROWS)]].reset_index(drop=True)
    ids = model.id_columns(table) if show_ids else []

    zero_shot, contexts = model.method == "zeroshot", context_values(model, sample)
    effects, networks = _described(model, sample, contexts, embedding, seed)
    tests = None if zero_shot else modifier_tests(model, table, y, subjects)
    treatment = getattr(model, "treatment_", None) and TreatmentFindings.of(model, (table, y), sample, contexts, by)
    against = model.disagreements(table, y) if model.method == "ctl" and y is not None else None
    return Explanation(
        method=model.method,
        findings=findings_of(model, tests, treatment) + of_disagreements(against),
        effects=effects,
        contexts=contexts,
        patient=f"{ids[0]} {sample[ids[0]].iloc[0]}" if ids else f"data row {order[0] + 1}",
        modality_weights=pd.Series(dtype=float) if zero_shot else model.modality_weights_,
        modifiers=tests,
        networks=networks,
        groups=GroupFindings.of(model, table, y, subjects, level, by) if zero_shot else None,
        counts={"rows": len(table), "subjects": int(subjects.max()) + 1, "fitted_to": model.origin_.rows},
        columns=provenance.missing_values(table, table[[]] if y is None else y, _read(model, table)),
        participants=Participants.of_fitted(model, table, y, _read(model, table)),
        assumptions=model_wording.assumptions(model, targets := () if model.method == NETWORK else model.targets_),
        workings=model_wording.workings(model, targets),
        priors=model_wording.priors(model, targets),
        methods=wording.explanation_methods(model, len(sample) if effects else 0, tests is not None, y is None),
        settings=provenance.settings_of(model),
        versions=provenance.versions(),
        treatment=treatment,
        equation=model.equation() if getattr(model, "has_equation_", False) else None,
        sites=SiteFindings.of(model) if getattr(model, "sites_", ()) else None,
        disagreements=against,
        cautions=tuple(line for check in getattr(model, "checks_", ()) for line in check.doubts()),
    )


def _described(
    model: Any, sample: pd.DataFrame, contexts: pd.DataFrame, embedding: str, seed: int
) -> tuple[dict[str, Effects], dict[str, pd.DataFrame]]:
    """The effects and any networks. The rows have been checked, so those that are made from them need not be."""
    model = copy(model).set_params(real="*", same_units="*")
    if model.method == NETWORK:
        return {NETWORK: edge_effects(model, sample, contexts, embedding, seed)}, _networks(model, sample)
    linear = model.method != "zeroshot" or model.learner == "ctl"
    return linear_effects(model, sample, contexts, embedding, seed) if linear else {}, {}


def _check(model: Any, embedding: str) -> None:
    if not issubclass(type(model), Estimator) or not model.__sklearn_is_fitted__():
        raise InputError("explain takes a fitted ctlmeta model. Call fit first, or load a model file.")
    if embedding not in ("pca", "umap"):
        raise InputError(f"embedding must be 'pca' or 'umap', not {embedding!r}.")
    if embedding == "umap":
        umap_class()


def coefficient_columns(model: Any, X: Any) -> pd.DataFrame:
    """The id, then every row's coefficients or edges, with one level of column names."""
    if model.method == NETWORK:
        return model.predict_table(X)
    table, coefficients = model.read(X), model.coefficients(X)
    if coefficients.columns.nlevels > 1:
        coefficients.columns = coefficients.columns.map(": ".join)
    return pd.concat([table[model.id_columns(table)], coefficients], axis=1)


def _read(model: Any, table: pd.DataFrame) -> dict[str, str]:
    """A network's variables may be absent, as only its context is needed to describe it."""
    roles = model.roles_
    return {name: role for name, role in roles.items() if role != "variable" or spelt_in(table, [name])}


def _networks(model: Any, sample: pd.DataFrame) -> dict[str, pd.DataFrame]:
    found = {"Mean network": model.networks(sample, standardized=True).mean(axis=0)}
    if model.n_archetypes_ > 1:
        found |= {f"Archetype {n}": each / model.edge_units_ for n, each in enumerate(model.archetypes_, 1)}
    return {name: pd.DataFrame(each, model.variables_, model.variables_) for name, each in found.items()}
