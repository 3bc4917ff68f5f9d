"""Tables of an explanation."""

import math
from collections.abc import Iterator

import numpy as np

from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.errors import listing
from ctlmeta.evaluation.explaining.effects import Effects
from ctlmeta.evaluation.explaining.shapes import REACH
from ctlmeta.evaluation.explanation import Explanation
from ctlmeta.report.benefit_tables import benefit_tables
from ctlmeta.report.collecting_tables import collecting_tables
from ctlmeta.report.effect_tables import effect_tables
from ctlmeta.report.site_tables import disagreement_tables, site_effect_tables
from ctlmeta.report.tables import Table, cell_value, group_tables, interval, number, p_value, ratio

_MOST_ROWS = 10


def explanation_tables(explanation: Explanation, drawn: bool = False) -> Iterator[Table]:
    """With `drawn`, the tables that a page shows as figures, or at its top, are left out."""
    if (groups := explanation.groups) and not drawn:
        yield from group_tables(groups.means)
        yield from effect_tables(groups.effects)
        if rows := [[str(name), p_value(p)] for name, p in groups.anova.dropna().items()]:
            yield Table("ANOVA between the measured groups", ["Target", "p"], rows)
        for output, tasks in groups.tasks.groupby("output", sort=False):
            top = tasks.sort_values("correlation", key=abs, ascending=False).head(5)
            rows = [[row.task, f"{row.correlation:+.2f}"] for row in top.itertuples()]
            yield Table(f"{output}: the strongest of {len(tasks)} chosen tasks", ["Task", "Correlation"], rows)
    if (treatment := explanation.treatment) and not drawn:
        yield from effect_tables(treatment.effects)
    if treatment:
        yield from benefit_tables(treatment)
    if groups:
        yield from collecting_tables(groups.collecting)
    for output, effects in explanation.effects.items():
        yield _coefficients(output, effects, "Edge" if explanation.networks else "Predictor")
    yield from site_effect_tables(explanation.site_effects)
    yield from disagreement_tables(explanation.disagreements)
    if len(weights := explanation.modality_weights) > 1 and not drawn:
        yield Table("Modality weights", ["Modality", "Weight"], [[str(n), f"{w:.2f}"] for n, w in weights.items()])
    if (tests := explanation.modifiers) is not None and len(tests):
        shown = tests.head(min(max((tests["adjusted_p"] < ALPHA).sum(), 5), 3 * _MOST_ROWS))
        rows = [
            [
                row.output,
                row.predictor,
                row.context,
                interval(row.change, row.lower, row.upper, True),
                p_value(row.adjusted_p),
            ]
            for row in shown.itertuples()
        ]
        header = ["Outcome", "Predictor", "Context", "Change in coefficient", "Corrected p"]
        note = (
            "The change is for one unit of the context. Its 95% interval is not corrected, and the strongest of many "
            f"estimates are too large: believe a row only if its corrected p is below {ALPHA}."
        )
        yield Table(f"Modifiers: the strongest {len(shown)} of {len(tests):,} tests", header, rows, note)


def _coefficients(output: str, effects: Effects, what: str) -> Table:
    top = effects.importance.head(_MOST_ROWS)
    rows = [
        [
            str(row.Index) + " (curved)" * row.curved,
            number(row.size),
            number(row.mean, signed=True),
            f"{number(row.low)} to {number(row.high)}" if row.variation or row.curved else "the same for all",
            "none given" if math.isnan(row.error) else number(row.error),
            *([_ratio(row.mean, row.error)] if effects.ratio else []),
        ]
        for row in top.itertuples()
    ]
    header = [what, "Mean absolute, per SD", "Mean, per unit", "Middle 90% of samples", "Standard error"]
    note = "Coefficients are shrunk toward zero" + ("." if what == "Edge" else ", and adjusted for each other.")
    if effects.ratio:
        header.append(f"{effects.ratio.capitalize()} (95% interval)")
        note += " A ratio is for one unit of the predictor, at its mean coefficient."
    if effects.references:
        note += f" Labels are compared with {listing(effects.references)}."
    if top["curved"].any():
        note += " For a curved predictor, the first column is the SD of its effect; its mean slope holds only locally."
    return Table(f"{output}: the largest coefficients ({effects.unit})", header, rows, note)


def _ratio(logged: float, error: float) -> str:
    return ratio(*np.exp(np.clip([logged, logged - REACH * error, logged + REACH * error], -20, 20)))


def breakdown_tables(explanation: Explanation) -> Iterator[Table]:
    for effects in explanation.effects.values():
        if (parts := effects.breakdown) is None:
            continue
        rows = [
            [str(name), cell_value(value), number(coefficient, signed=True), number(step, signed=True)]
            for name, value, coefficient, step in parts.head(_MOST_ROWS).itertuples()
        ]
        total = effects.start + parts["contribution"].sum()
        note = (
            "A contribution is the coefficient times the value's distance from the mean"
            f"{', or the rise of its curve' * int(effects.importance['curved'].any())}. All of them lead from "
            f"{number(effects.start)}, at average predictors, to {number(total)}."
        )
        if effects.prediction is not None:
            note += f" {effects.prediction.name} is {number(effects.prediction.iloc[0])}."
        header = ["Predictor", "Value", "Coefficient", "Contribution"]
        yield Table(f"{explanation.patient}: {effects.unit}", header, rows, note)
