"""Per-sample coefficients, and what modifies them, as tables."""

import math
from collections.abc import Iterator
from typing import Any

from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.errors import listing
from ctlmeta.evaluation.explaining.effects import Effects
from ctlmeta.evaluation.explaining.shapes import REACH
from ctlmeta.evaluation.explanation import Explanation
from ctlmeta.report.text.cells import Table, as_ratios, cell_value, interval, number, p_value, ratio, ratio_span, span

_MOST_ROWS = 10


def coefficient_tables(explanation: Explanation) -> Iterator[Table]:
    """Where the treatment is the only predictor, its effects and benefits say it all."""
    for output, effects in {} if explanation.treatment_alone else explanation.effects.items():
        yield _coefficients(output, effects, "Edge" if explanation.networks else "Predictor")


def modifier_tables(explanation: Explanation) -> Iterator[Table]:
    """Of the tests that passed. The findings say so if none did."""
    if (tests := explanation.modifiers) is None or tests.empty or (found := tests[tests["adjusted_p"] < ALPHA]).empty:
        return
    rows = [
        [
            row.output,
            row.predictor,
            row.context,
            interval(row.change, row.lower, row.upper, True),
            p_value(row.adjusted_p),
        ]
        for row in found.head(3 * _MOST_ROWS).itertuples()
    ]
    header = ["Outcome", "Predictor", "Context", "Change in coefficient", "Corrected p"]
    note = (
        "The change is for one unit of the context"
        + ", in the logarithm of a ratio" * any(explanation.ratios.values())
        + ". Its 95% interval is not corrected, and the strongest of many estimates are too large."
    )
    yield Table(f"Modifiers: {len(found):,} of {len(tests):,} tests passed", header, rows, note)


def _coefficients(output: str, effects: Effects, what: str) -> Table:
    top = effects.importance.head(_MOST_ROWS)
    differing, bounded = (top["variation"] > 0) | top["curved"], top["error"].notna().any()
    columns = {
        what: [str(row.Index) + " (curved)" * row.curved for row in top.itertuples()],
        (effects.ratio or "coefficient").capitalize() + " (95% interval)" * bool(bounded): [
            _estimate(row, effects.ratio) for row in top.itertuples()
        ],
    }
    if differing.any():
        columns["Middle 90% of people"] = [
            _middle(row, effects.ratio) if differs else "the same for all"
            for row, differs in zip(top.itertuples(), differing, strict=True)
        ]
    columns["Size, per SD"] = [number(size, top["size"].max()) for size in top["size"]]
    note = "Edges are shrunk toward zero."
    if what != "Edge":
        note = "Each is for one unit of the predictor, adjusted for the others, and shrunk toward no effect."
    note += (" It is the mean over people" + ", with a typical person's interval" * bool(bounded) + ".") * bool(
        differing.any()
    )
    note += f" Size is the mean absolute coefficient, in {effects.unit}."
    if effects.references:
        note += f" Labels are compared with {listing(effects.references)}."
    if top["curved"].any():
        note += " A curved predictor's size is the SD of its effect, and its slope holds only locally."
    some = f"the {len(top)} largest of {len(effects.importance):,} " * (len(top) < len(effects.importance))
    title = f"{output}: {some}{'edges' if what == 'Edge' else 'coefficients'}"
    return Table(title, list(columns), list(zip(*columns.values(), strict=True)), note)


def _estimate(row: Any, measure: str) -> str:
    if math.isnan(row.error):
        return number(as_ratios(row.mean)[0], 1) if measure else number(row.mean, signed=True)
    ends = row.mean, row.mean - REACH * row.error, row.mean + REACH * row.error
    return ratio(*as_ratios(*ends)) if measure else interval(*ends, signed=True)


def _middle(row: Any, measure: str) -> str:
    return ratio_span(row.low, row.high) if measure else span(row.low, row.high, signed=True)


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
