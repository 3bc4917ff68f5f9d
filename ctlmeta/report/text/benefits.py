"""Who benefits, and a model's equation, as text."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from ctlmeta.report.text.cells import Table, interval, number, percent, ratio, span

if TYPE_CHECKING:
    from ctlmeta.evaluation.explaining.benefits import TreatmentFindings
    from ctlmeta.evaluation.scores.benefits import BenefitChecks

DRIVING = 0.05  # of the variance of benefits
_MOST_TERMS, _MOST_SENTENCES = 60, 3


def varying(checks: BenefitChecks | None) -> pd.DataFrame:
    """The rows of `calibration` for the benefits that the model let differ between people. The others say nothing."""
    if checks is None or checks.calibration.empty:
        return pd.DataFrame(columns=["target", "group"])
    return checks.calibration.groupby(["target", "group"], sort=False).filter(lambda part: len(part) > 1)


def calibration_tables(checks: BenefitChecks | None) -> Iterator[Table]:
    for target, part in varying(checks).groupby("target", sort=False):
        rows = [
            [
                str(row.group),
                _part_name(row.part, (part["group"] == row.group).sum()),
                f"{row.rows:,}",
                number(row.predicted, _size(part), True),
                interval(row.observed, row.lower, row.upper, True, _size(part)),
            ]
            for row in part.itertuples()
        ]
        title = f"{target}: held-out effect against {part['versus'].iloc[0]}, in groups by predicted effect"
        yield Table(title, ["Arm", "Group", "Rows", "Predicted", "Observed (95% interval)"], rows)


def policy_tables(checks: BenefitChecks | None) -> Iterator[Table]:
    for target, part in varying(checks).groupby("target", sort=False):
        assert checks
        yield _policies(str(target), checks.policies[checks.policies["target"] == target], _size(part))


def _size(part: pd.DataFrame) -> float:
    return max(part["observed"].abs().max(), (part["upper"] - part["lower"]).max() / 2)


def _part_name(part: int, parts: int) -> str:
    return f"{part}" + {1: ", lowest", parts: ", highest"}.get(part, "")


def _policies(target: str, policies: pd.DataFrame, like: float) -> Table:
    def cells(row: Any) -> list[str]:
        if math.isnan(row.gain):
            return [row.aim, row.policy, number(row.value, like), "", ""]
        gain = interval(row.gain, row.lower, row.upper, True, like)
        return [row.aim, f"all get {row.policy}", number(row.value, like), f"{row.chosen:.0%}", gain]

    header = ["Aim", "Policy", "Mean", "Model chooses it", "Model's gain (95% interval)"]
    note = "A gain is in the direction of the aim." + " Read the aim that is yours." * (policies["aim"].nunique() > 1)
    return Table(f"{target}: treating by the model", header, list(map(cells, policies.itertuples())), note)


def benefit_sentences(found: TreatmentFindings | None) -> Iterator[str]:
    for own in _spreads(found)[:_MOST_SENTENCES]:
        drivers = ", ".join(map(str, _drivers(own).index))
        yield (
            f"The predicted effect of '{own['group']}' on {own['target']} runs from "
            f"{span(own['low'], own['high'], signed=True)} in the middle 90% of people"
            + f", and goes mostly with {drivers}" * bool(drivers)
            + "."
        )


def benefit_tables(found: TreatmentFindings | None) -> Iterator[Table]:
    rows = [
        [
            own["target"],
            str(own["group"]),
            span(own["low"], own["high"], signed=True),
            f"{own['below_zero']:.0%}",
            f"{own['above_zero']:.0%}",
            ", ".join(f"{name} ({share:.0%})" for name, share in _drivers(own).items()),
        ]
        for own in _spreads(found)
    ]
    if found and rows:
        note = (
            "'Surely' is the share of people whose 90% interval lies on that side of zero. A context's share is that "
            "of the variance of the effects which goes with it. An effect on a risk also follows a person's own risk."
        )
        header = ["Outcome", "Arm", "Middle 90% of people", "Surely lowers", "Surely raises", "Goes with"]
        yield Table(f"Each person's predicted effect against {found.control}", header, rows, note)


def _spreads(found: TreatmentFindings | None) -> list[dict[str, Any]]:
    """Of the benefits that differ between people."""
    return [each.to_dict() for each in (found.benefits if found else ()) if each.drivers.any()]


def _drivers(spread: dict[str, Any]) -> pd.Series:
    return spread["drivers"][spread["drivers"] >= DRIVING].head(3)


def equation_tables(equation: pd.DataFrame | None, most: int | None = _MOST_TERMS) -> Iterator[Table]:
    """From a CTL model's `equation`."""
    if equation is None:
        return
    for target, part in equation.groupby("target", sort=False):
        level, ratios = f"{percent(part['level'].iloc[0])} interval", part["ratio"].notna().any()
        header = ["Term", "Coefficient", level, *[f"Ratio ({level})"] * int(ratios), "If missing"]
        if most and len(part) > most:
            note = f"It has {len(part):,} terms. `ctlmeta equation` gives them all."
            yield Table(f"{target}: equation", header, [], note)
            continue
        rows = [_term(row, ratios) for row in part.itertuples()]
        shared = " Where a column is in several terms, no one of them is its average effect."
        note = part["note"].iloc[0] + shared * bool(part["term"].str.contains(r" \* |^max\(").any())
        yield Table(f"{target}: equation", header, rows, note)


def _term(row: Any, ratios: bool) -> list[str]:
    """A coefficient has the digits that a prediction needs."""
    bounds = "" if math.isnan(row.lower) else span(row.lower, row.upper, row.upper - row.lower)
    own = "" if math.isnan(row.ratio) else ratio(row.ratio, row.ratio_lower, row.ratio_upper)
    return [
        row.term,
        f"{row.coefficient:.5g}",
        bounds,
        *[own] * int(ratios),
        "" if math.isnan(row.if_missing) else f"{row.if_missing:.4g}",
    ]
