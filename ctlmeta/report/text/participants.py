"""Who was in the study, as tables."""

import math
from typing import Any

import pandas as pd

from ctlmeta.evaluation.facts import MEAN, MEDIAN, SHARE
from ctlmeta.evaluation.participants import MISSING, OUTCOME, Participants
from ctlmeta.report.text.cells import Table, interval, number

_MOST_NAMES, _MOST_GAPPY = 40, 25
_ROLES = {OUTCOME: " (outcome)", "post": " (after treatment)"}


def participant_table(people: Participants) -> Table:
    rows = []
    for (column, role), own in people.table.groupby(["column", "role"], sort=False):
        name = column + _ROLES.get(role, "")
        for (label, statistic), line in own.groupby(["label", "statistic"], sort=False):
            first = line.iloc[0]
            like = max(abs(first["value"]), first["sd"] if statistic == MEAN else 0)
            like = 100 if statistic == MEDIAN and not (line[["value", "lower", "upper"]] % 1).any(axis=None) else like
            what = f"{label}, {statistic}" if label and column else statistic
            rows.append([name if column else label, what, *(_cell(row, like) for row in line.itertuples())])
            name = ""
    gaps = (people.table["label"] == MISSING).any()
    note = "Other figures are of those who have a value. No other value is missing." if gaps else "No value is missing."
    if people.undescribed:
        note = f"{people.undescribed:,} further inputs are not described here. The appendix has their missing values."
    header = ["Characteristic", "Statistic", "All", *people.groups]
    return Table("Participants" + f", by {people.by}" * bool(people.by), header, rows, note)


def _cell(row: Any, like: float) -> str:
    if math.isnan(row.value) or (row.statistic == SHARE and math.isnan(row.share)):
        return "not measured"
    if row.statistic == MEDIAN:
        return interval(row.value, row.lower, row.upper, like=like)
    if row.statistic == MEAN:
        return number(row.value, like) + f" ({number(row.sd, like)})" * (not math.isnan(row.sd))
    return f"{row.value:,.0f}" + f" ({row.share:.0%})" * (row.statistic == SHARE)


def column_table(columns: pd.DataFrame, rows: int) -> Table:
    """The targets and the inputs with most gaps, then the rest counted by role."""
    gappy = columns[(columns["missing"] > 0) | (columns["role"] == "target")]
    listed = gappy.sort_values(
        ["role", "missing"], key=lambda c: c == "target" if c.name == "role" else c, ascending=False
    ).head(_MOST_GAPPY)
    lines = [[c.column, c.role, f"{c.missing:,} ({c.missing / rows:.1%})"] for c in listed.itertuples()]
    for role, rest in columns.drop(listed.index).groupby("role", sort=False):
        more = f" and {len(rest) - _MOST_NAMES:,} more" if len(rest) > _MOST_NAMES else ""
        worst = rest["missing"].max()
        lines.append(
            [", ".join(rest["column"][:_MOST_NAMES]) + more, str(role), f"at most {worst:,} each" if worst else "0"]
        )
    return Table("Columns, roles and missing values", ["Column", "Role", "Missing"], lines)
