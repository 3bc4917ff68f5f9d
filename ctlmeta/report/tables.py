"""Numbers and tables as text, the same in the terminal and on the page."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

_MOST_NAMES = 40


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    conclusions: Sequence[str] = ()


def number(value: float, like: float | None = None, signed: bool = False) -> str:
    """Three significant digits of `like`, or of the value itself."""
    if math.isnan(value):
        return "undefined"
    size = abs(value if like is None else like)
    if size and not 1e-5 <= size < 1e9:
        return f"{value:{'+' if signed else ''}.2e}"
    return f"{value:{'+' if signed else 'z'},.{max(2 - math.floor(math.log10(size or 1)), 0)}f}"


def interval(value: float, lower: float, upper: float, signed: bool = False, like: float | None = None) -> str:
    if math.isnan(value) or math.isnan(lower):
        return number(value, like, signed) + ("" if math.isnan(value) else " (no interval)")
    like = like or max(abs(value), (upper - lower) / 2)
    return "{} ({} to {})".format(*(number(each, like, signed) for each in (value, lower, upper)))


def ratio(value: float, lower: float, upper: float) -> str:
    """With the digits that its distance from one needs."""
    ends = [each for each in (value, lower, upper) if not math.isnan(each)]
    return interval(value, lower, upper, like=min(1.0, 10 * max(abs(each - 1) for each in ends), 10 * min(ends)))


def cell_value(value: float) -> str:
    return "missing" if math.isnan(value) else f"{value:.4g}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def group_tables(means: pd.DataFrame) -> Iterator[Table]:
    """From a zero-shot model's `group_means`. Several outcomes, labels or horizons share one table."""
    parts, control, level = list(means.groupby("target", sort=False)), means["versus"].iloc[0], means["level"].iloc[0]
    versus, several = "all others pooled" if control is None else control, len(parts) > 1
    header = ["Outcome"] * several + ["Group", "Measured", "Their mean", "Mean of all", f"Difference from {versus}"]
    rows = [[str(target)] * several + row for target, part in parts for row in _group_rows(part, control)]
    note = "In the mean of all, predictions stand in for whoever was not measured."
    if means["measured_mean"][means["measured"] > 0].isna().any():
        note += " Someone censored before the horizon counts with the risk that remained."
    note += " To compare with one group, name the control (--control)." * (control is None and len(parts[0][1]) > 2)
    title = "Group means" if several else f"{parts[0][0]}: group means"
    yield Table(f"{title}, with {100 * level:g}% intervals", header, rows, note)


def _group_rows(part: pd.DataFrame, control: object) -> Iterator[list[str]]:
    like = max(part["mean"].abs().max(), (part["upper"] - part["lower"]).max())
    for row in part.itertuples():
        seen = "censored" if math.isnan(row.measured_mean) else number(row.measured_mean, like)
        difference = interval(row.difference, row.difference_lower, row.difference_upper, signed=True, like=like)
        yield [
            str(row.group),
            f"{row.measured:,} of {row.rows:,}",
            seen if row.measured else "none",
            interval(row.mean, row.lower, row.upper, like=like),
            "the control" if row.group == control else difference,
        ]


def column_table(columns: pd.DataFrame, rows: int, most: int = 25) -> Table:
    """The targets and the inputs with most gaps, then the rest counted by role."""
    gappy = columns[(columns["missing"] > 0) | (columns["role"] == "target")]
    listed = gappy.sort_values(
        ["role", "missing"], key=lambda c: c == "target" if c.name == "role" else c, ascending=False
    )
    listed = listed.head(most)
    lines = [[c.column, c.role, f"{c.missing:,} ({c.missing / rows:.1%})"] for c in listed.itertuples()]
    for role, rest in columns.drop(listed.index).groupby("role", sort=False):
        more = f" and {len(rest) - _MOST_NAMES:,} more" if len(rest) > _MOST_NAMES else ""
        worst = rest["missing"].max()
        lines.append(
            [", ".join(rest["column"][:_MOST_NAMES]) + more, str(role), f"at most {worst:,} each" if worst else "0"]
        )
    return Table("Columns and missing values", ["Column", "Role", "Missing"], lines)
