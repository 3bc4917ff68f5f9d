"""Which post measures are worth collecting, as tables."""

import math
from collections.abc import Iterator

import pandas as pd

from ctlmeta.report.tables import Table, number

_MOST_PAIRS = 3  # of a target and a group, side by side


def collecting_tables(steps: pd.DataFrame) -> Iterator[Table]:
    """From a zero-shot model's `worth_collecting`."""
    if steps.empty:
        return
    pairs = list(steps.groupby(["target", "group"], sort=False))
    first, level = pairs[0][1], steps["level"].iloc[0]
    rows = list(zip(first["count"], first["measure"], first["clear"], strict=True))
    header, columns = ["Measures", "Added"], [[str(row[0]) for row in rows], [_added(*row) for row in rows]]
    for (target, group), own in pairs[:_MOST_PAIRS]:
        header += [f"{target} in {group}: error", f"Width of {100 * level:g}% interval"]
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
