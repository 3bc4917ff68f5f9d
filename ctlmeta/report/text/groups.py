"""A zero-shot model's groups, and the post measures that are worth collecting, as tables."""

import math
from collections.abc import Iterator

import pandas as pd

from ctlmeta.report.text.cells import Table, interval, number, percent

_MOST_PAIRS = 3  # of a target and a group, side by side


def group_tables(means: pd.DataFrame, differences: bool) -> Iterator[Table]:
    """From a zero-shot model's `group_means`. Several outcomes, labels or horizons share one table.

    Its `differences` are not adjusted, so they are left out where adjusted effects stand beside them.
    """
    if means.empty:
        return
    parts, control, level = list(means.groupby("target", sort=False)), means["versus"].iloc[0], means["level"].iloc[0]
    versus, several = "all others pooled" if control is None else control, len(parts) > 1
    header = ["Outcome"] * several + ["Group", "Measured", "Their mean", "Mean of all", f"Difference from {versus}"]
    rows = [[str(target)] * several + row for target, part in parts for row in _group_rows(part, control)]
    note = "In the mean of all, predictions stand in for whoever was not measured."
    if means["measured_mean"][means["measured"] > 0].isna().any():
        note += " Someone censored before the horizon counts with the risk that remained."
    if not differences:
        header, rows = header[:-1], [row[:-1] for row in rows]
    elif control is None and len(parts[0][1]) > 2:
        note += " To compare with one group, name the control (--control)."
    title = "Group means" if several else f"{parts[0][0]}: group means"
    yield Table(f"{title}, with {percent(level)} intervals", header, rows, note)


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


def collecting_tables(steps: pd.DataFrame) -> Iterator[Table]:
    """From a zero-shot model's `worth_collecting`."""
    if steps.empty:
        return
    pairs = list(steps.groupby(["target", "group"], sort=False))
    first, level = pairs[0][1], steps["level"].iloc[0]
    rows = list(zip(first["count"], first["measure"], first["clear"], strict=True))
    header, columns = ["Measures", "Added"], [[str(row[0]) for row in rows], [_added(*row) for row in rows]]
    for (target, group), own in pairs[:_MOST_PAIRS]:
        header += [f"{target} in {group}: error", f"Width of {percent(level)} interval"]
        for values in (own["error"], own["width"]):
            columns.append(["none given" if math.isnan(each) else number(each, values.max()) for each in values])
    note = (
        "What to expect where the target is not measured, with only the measures down to that row. The error is the "
        "standard deviation of people about their predictions, and the interval is for the group's mean. A measure "
        "that adds little here could still be the only one to show another treatment's effect."
    )
    if len(pairs) > _MOST_PAIRS:
        note += f" The explanation's JSON has {len(pairs) - _MOST_PAIRS:,} more pairs of a target and a group."
    yield Table("Post measures worth collecting, best first", header, list(zip(*columns, strict=True)), note)


def _added(count: int, measure: object, clear: bool) -> str:
    if not count:
        return "none: pre inputs alone"
    return (measure if isinstance(measure, str) else "all the others") + " (no clear gain)" * (not clear)
