"""The table of treatment effects, whatever method gave the arms' means: its control, subgroups and measures."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import special

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.effects import Effect, Means, Spread, event_effect, overall_effect
from ctlmeta.core.links import IDENTITY
from ctlmeta.data.columns.roles import as_list, find_column, loose
from ctlmeta.data.columns.values import Label, find_labels, is_numeric, label_codes, numbers, present
from ctlmeta.data.targets.target import Target
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.estimators.intervals import reach

DIFFERENCE = "difference"
OUTCOMES, MODEL = "outcomes", "model"  # on which a CTL model's effect rests
_MOST_SUBGROUPS = 8
_LAST = ("level", "basis", "headline", "conclusion")  # of the columns


class Subgroups(NamedTuple):
    column: str | None
    labels: Sequence[Label | None]
    codes: np.ndarray  # one past the labels for a row that is in none

    @classmethod
    def whole(cls, rows: int) -> Subgroups:
        return cls(None, [None], np.zeros(rows, int))

    @classmethod
    def of(cls, table: pd.DataFrame, by: Any, later: Collection[str]) -> Subgroups:
        """A number with many values is split at its median. `later` are the columns that treatment may change."""
        name = str(find_column(by, table, "by"))
        if loose(name) in map(loose, later):
            raise InputError(f"'{name}' is not from before treatment, so its subgroups would not be comparable.")
        column = table[name]
        count = present(column).nunique()
        if not has_subgroups(column):
            raise InputError(f"by needs a number, or 2 to {_MOST_SUBGROUPS} labels; '{name}' has {count:,}.")
        if count > _MOST_SUBGROUPS:
            values = numbers(column)
            below_the_top = values[values < np.nanmax(values)].max()
            middle = min(below_the_top, np.nanquantile(values, 0.5, method="lower"))
            labels: Sequence[Label] = f"up to {middle:g}", f"over {middle:g}"
            codes = np.where(np.isnan(values), -1, values > middle)
        else:
            codes = label_codes(column, labels := find_labels(column))[0]
        if blank := (codes < 0).sum():
            warn(f"{blank:,} rows have no '{name}', and are in no subgroup.")
        return cls(name, labels, np.where(codes < 0, len(labels), codes))


def has_subgroups(column: pd.Series) -> bool:
    return (count := present(column).nunique()) >= 2 and (count <= _MOST_SUBGROUPS or is_numeric(column))


def all_subgroups(table: pd.DataFrame, by: Any, later: Collection[str]) -> list[Subgroups]:
    """Everyone, and then the subgroups of each column of `by`."""
    if isinstance(by, pd.Series | np.ndarray):
        raise InputError("by takes the name of a column, not its values. Add them to X as a column, and name that.")
    return [Subgroups.whole(len(table)), *(Subgroups.of(table, each, later) for each in as_list(by))]


class Pair(NamedTuple):
    """An arm and the control, in the subgroups where both have enough people."""

    arm: int
    subgroups: np.ndarray
    cells: np.ndarray  # (subgroups, 2)
    people: np.ndarray  # (subgroups, 2)


class Cells(NamedTuple):
    """Each arm within each subgroup."""

    arms: Sequence[Label]
    subgroups: Subgroups
    codes: np.ndarray  # of the rows

    @classmethod
    def of(cls, arms: Sequence[Label], arm: np.ndarray, subgroups: Subgroups) -> Cells:
        return cls(arms, subgroups, subgroups.codes * len(arms) + arm)

    @property
    def subgroup(self) -> np.ndarray:
        """Of each cell."""
        return np.repeat(np.arange(len(self.subgroups.labels) + 1), len(self.arms))

    def pairs(self, control: int, subjects: np.ndarray) -> Iterator[Pair]:
        held = np.unique(np.column_stack([self.codes, subjects]), axis=0)[:, 0]
        people = np.bincount(held, minlength=len(self.subgroup)).reshape(-1, len(self.arms))[:-1]
        for arm in np.setdiff1d(np.flatnonzero(people.any(axis=0)), control).tolist():
            enough = people[:, [arm, control]].min(axis=1) >= LEAST_PEOPLE
            if not enough.all():
                few = listing(label for label, kept in zip(self.subgroups.labels, enough, strict=True) if not kept)
                where = f" where '{self.subgroups.column}' is {few}" if self.subgroups.column else ""
                warn(
                    f"'{self.arms[arm]}' is not compared with '{self.arms[control]}'{where}: "
                    f"one of them has fewer than {LEAST_PEOPLE} people."
                )
            if len(kept := np.flatnonzero(enough)):
                cells = kept[:, None] * len(self.arms) + [arm, control]
                yield Pair(arm, kept, cells, people.ravel()[cells])

    def rows(
        self, target: Target, names: Sequence[str], pair: Pair, means: Means, level: float, scores: Means | None = None
    ) -> Iterator[dict[str, Any]]:
        """For the events `names` of `means`. A method whose errors have one part drops the `_if_valid` columns.

        With the arms' `scores`, the ratio of a time or a scale is theirs: among people with the same inputs.
        """
        arm, control = (self.arms[code] for code in pair.cells[0] % len(self.arms))
        for name, measure, effect in _measures(target, names, means, level, scores):
            found = np.vstack([effect.estimates, *effect.bounds])
            found = found if measure == DIFFERENCE else np.exp(found.clip(-200, 200))
            steps = max(len(pair.subgroups) - 1, 1)
            p = float(special.fdtrc(steps, (pair.people - 1).sum(), effect.interaction / steps))
            for subgroup, own in zip(pair.subgroups, found.T.tolist(), strict=True):
                row = {"target": name, "group": arm, "versus": control, "measure": measure}
                row |= dict(zip(("estimate", "lower", "upper", "lower_if_valid", "upper_if_valid"), own, strict=True))
                row["headline"] = measure == (target.family.ratio_name if target.comparison.overall else DIFFERENCE)
                if by := self.subgroups.column:
                    row |= {"by": by, "subgroup": self.subgroups.labels[subgroup], "interaction_p": p}
                yield row


def _measures(
    target: Target, names: Sequence[str], means: Means, level: float, scores: Means | None
) -> Iterator[tuple[str, str, Effect]]:
    def at_level(spread: Spread, freedom: float, valid: bool) -> float:
        return reach(spread, level, freedom, valid)

    link, ratios, overall, cumulative = target.comparison
    for event, name in enumerate(names):
        for measure, scale in ((DIFFERENCE, IDENTITY), *ratios):
            yield name, measure, event_effect(means, event, link, scale, at_level)
    if scores:
        yield target.name, target.family.ratio_name, event_effect(scores, 0, IDENTITY, IDENTITY, at_level)
    elif overall and cumulative is not None:
        yield target.name, target.family.ratio_name, overall_effect(means.summed(cumulative), overall, at_level)


def effect_table(rows: Sequence[dict[str, Any]], level: float) -> pd.DataFrame:
    """By target, arm and measure. A row for everyone, with an empty `subgroup`, comes before its subgroups."""
    if not rows:
        raise InputError(f"An effect needs two groups of at least {LEAST_PEOPLE} people, one of them the control.")
    table = pd.DataFrame(rows)
    if "subgroup" in table:
        table["subgroup"] = pd.Series([row.get("subgroup") for row in rows], dtype=object)
    order = np.lexsort([pd.factorize(table[name])[0] for name in ("measure", "group", "target")])
    table = table.iloc[order].reset_index(drop=True).assign(level=level)
    return table[sorted(table, key=lambda name: _LAST.index(name) if name in _LAST else -1)]


def claim(row: dict[str, Any], target: Target, shown: bool, column: str = "") -> str:
    """A sentence without its end. A higher hazard is a shorter time, so a ratio's says what it is a ratio of."""
    if row["measure"] == DIFFERENCE:
        changed = "the chance of " * (target.comparison.link.high == 1) + row["target"]
    else:
        event = row["target"] if row["target"] != target.name else target.score_names[0]
        changed = f"the {row['measure'].removesuffix(' ratio')} of {event}"
    among = f"Where {row['by']} is {row['subgroup']}, " if "by" in row else ""
    change = (
        "is not shown to change" if not shown else "raises" if row["estimate"] > no_effect(row["measure"]) else "lowers"
    )
    # An arm that is called yes or 1 says nothing without its column.
    of = f"{column} " * bool(column and re.fullmatch(r"yes|no|y|n|true|false|[\d.]+", loose(str(row["group"]))))
    return f"{among}{of}'{row['group']}' {change} {changed} against '{row['versus']}'"


def no_effect(measure: str) -> float:
    return 0.0 if measure == DIFFERENCE else 1.0
