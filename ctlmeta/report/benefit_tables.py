"""Who benefits, and a model's equation, as text."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from ctlmeta.report.tables import Table, interval, number, ratio

if TYPE_CHECKING:
    from ctlmeta.evaluation.explaining.benefits import TreatmentFindings
    from ctlmeta.evaluation.scores.benefits import BenefitChecks

DRIVING = 0.05  # of the variance of benefits
_MOST_TERMS = 60


def check_tables(checks: "BenefitChecks | None") -> Iterator[Table]:
    if checks is None or checks.calibration.empty:
        return
    for target, part in checks.calibration.groupby("target", sort=False):
        like = max(part["observed"].abs().max(), (part["upper"] - part["lower"]).max() / 2)
        rows = [
            [
                str(row.group),
                _part_name(row.part, (part["group"] == row.group).sum()),
                f"{row.rows:,}",
                number(row.predicted, like, True),
                interval(row.observed, row.lower, row.upper, True, like),
            ]
            for row in part.itertuples()
        ]
        title = f"{target}: held-out effect against {part['versus'].iloc[0]}, by predicted benefit"
        yield Table(title, ["Arm", "Predicted benefit", "Rows", "Predicted", "Observed (95% interval)"], rows)
        yield _policies(str(target), checks.policies[checks.policies["target"] == target], like)


def _part_name(part: int, parts: int) -> str:
    return "the same for all" if parts == 1 else f"{part}" + {1: " (lowest)", parts: " (highest)"}.get(part, "")


def _policies(target: str, policies: pd.DataFrame, like: float) -> Table:
    def cells(row: Any) -> list[str]:
        if math.isnan(row.gain):
            return [row.aim, row.policy, number(row.value, like), "", ""]
        gain = interval(row.gain, row.lower, row.upper, True, like)
        return [row.aim, f"all get {row.policy}", number(row.value, like), f"{row.chosen:.0%}", gain]

    header = ["Aim", "Policy", "Mean", "Model chooses it", "Model's gain (95% interval)"]
    note = "A gain is in the direction of the aim." + " Read the aim that is yours." * (policies["aim"].nunique() > 1)
    return Table(f"{target}: treating by the model", header, list(map(cells, policies.itertuples())), note)


def benefit_tables(found: "TreatmentFindings") -> Iterator[Table]:
    rows = []
    for own in (each.to_dict() for each in found.benefits):
        like, drivers = max(abs(own["low"]), abs(own["high"])), own["drivers"][own["drivers"] >= DRIVING].head(3)
        spread = " to ".join(number(own[end], like, True) for end in ("low", "high"))
        rows.append(
            [
                own["target"],
                str(own["group"]),
                spread if own["drivers"].any() else f"{number(own['median'], like, True)} for all",
                f"{own['above_zero']:.0%}; {own['below_zero']:.0%}",
                ", ".join(f"{name} ({share:.0%})" for name, share in drivers.items()),
            ]
        )
    if rows:
        note = (
            "'Sure' is the share of people whose 90% interval lies above, or below, zero. A context's share is that of "
            "the variance of benefits which goes with it. A benefit in risk also follows a person's own risk."
        )
        header = ["Outcome", "Arm", "Middle 90% of people", "Sure: up; down", "Goes with"]
        yield Table(f"Predicted benefit against {found.control}", header, rows, note)


def equation_tables(equation: pd.DataFrame | None, most: int | None = _MOST_TERMS) -> Iterator[Table]:
    """From a CTL model's `equation`."""
    if equation is None:
        return
    for target, part in equation.groupby("target", sort=False):
        level, ratios = f"{100 * part['level'].iloc[0]:g}% interval", part["ratio"].notna().any()
        header = ["Term", "Coefficient", level, *[f"Ratio ({level})"] * int(ratios), "If missing"]
        if most and len(part) > most:
            note = f"It has {len(part):,} terms. `ctlmeta equation` gives them all."
            yield Table(f"{target}: equation", header, [], note)
            continue
        rows = [_term(row, ratios) for row in part.itertuples()]
        yield Table(f"{target}: equation", header, rows, part["note"].iloc[0])


def _term(row: Any, ratios: bool) -> list[str]:
    """A coefficient has the digits that a prediction needs."""
    bounds = (
        ""
        if math.isnan(row.lower)
        else " to ".join(number(end, row.upper - row.lower) for end in (row.lower, row.upper))
    )
    own = "" if math.isnan(row.ratio) else ratio(row.ratio, row.ratio_lower, row.ratio_upper)
    return [
        row.term,
        f"{row.coefficient:.5g}",
        bounds,
        *[own] * int(ratios),
        "" if math.isnan(row.if_missing) else f"{row.if_missing:.4g}",
    ]
