"""The table of treatment effects, whatever method gave the arms' means: its control, subgroups and measures."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.core.effects import Effect, Means, Spread, event_effect, overall_effect
from ctlmeta.core.links import IDENTITY
from ctlmeta.data.columns.roles import find_column, loose
from ctlmeta.data.columns.values import Label, find_labels, is_numeric, label_codes, numbers, present
from ctlmeta.data.targets.target import Target
from ctlmeta.errors import InputError, listing, warn
from ctlmeta.estimators.intervals import reach

DIFFERENCE = "difference"
_CONTROL_WORDS = ("control", "placebo", "ctrl", "sham", "usual", "standard", "waitlist", "untreated", "vehicle", "none")
_MOST_SUBGROUPS = 8
_LAST = ("level", "headline", "conclusion")  # of the columns


def named_control(labels: Sequence[Label], candidates: Sequence[int]) -> int | None:
    """The first of the candidates that is named like a control."""
    return next((code for word in _CONTROL_WORDS for code in candidates if loose(labels[code]).startswith(word)), None)


class Subgroups(NamedTuple):
    column: str | None
    labels: Sequence[Label | None]
    codes: np.ndarray  # one past the labels for a row that is in none

    @classmethod
    def whole(cls, rows: int) -> "Subgroups":
        return cls(None, [None], np.zeros(rows, int))

    @classmethod
    def of(cls, table: pd.DataFrame, by: Any, later: Collection[str]) -> "Subgroups":
        """A number with many values is split at its median. `later` are the columns that treatment may change."""
        name = str(find_column(by, table, "by"))
        if loose(name) in map(loose, later):
            raise InputError(f"'{name}' is not from before treatment, so its subgroups would not be comparable.")
        column = table[name]
        if (count := present(column).nunique()) > _MOST_SUBGROUPS and is_numeric(column):
            values = numbers(column)
            below_the_top = values[values < np.nanmax(values)].max()
            middle = min(below_the_top, np.nanquantile(values, 0.5, method="lower"))
            labels: Sequence[Label] = f"up to {middle:g}", f"over {middle:g}"
            codes = np.where(np.isnan(values), -1, values > middle)
        elif 2 <= count <= _MOST_SUBGROUPS:
            codes = label_codes(column, labels := find_labels(column))[0]
        else:
            raise InputError(f"by needs a number, or 2 to {_MOST_SUBGROUPS} labels; '{name}' has {count:,}.")
        if blank := (codes < 0).sum():
            warn(f"{blank:,} rows have no '{name}', and are in no subgroup.")
        return cls(name, labels, np.where(codes < 0, len(labels), codes))


def all_subgroups(table: pd.DataFrame, by: Any, later: Collection[str]) -> list[Subgroups]:
    """Everyone, and then the subgroups of `by`."""
    if isinstance(by, pd.Series | np.ndarray):
        raise InputError("by takes the name of a column, not its values. Add them to X as a column, and name that.")
    return [Subgroups.whole(len(table)), *([] if by is None else [Subgroups.of(table, by, later)])]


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
    def of(cls, arms: Sequence[Label], arm: np.ndarray, subgroups: Subgroups) -> "Cells":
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
        self, target: Target, names: Sequence[str], pair: Pair, means: Means, level: float
    ) -> Iterator[dict[str, Any]]:
        """For the events `names` of `means`. A method whose errors have one part drops the `_if_valid` columns."""
        arm, control = (self.arms[code] for code in pair.cells[0] % len(self.arms))
        for name, measure, effect in _measures(target, names, means, level):
            found = np.vstack([effect.estimates, *effect.bounds])
            found = found if measure == DIFFERENCE else np.exp(found.clip(-200, 200))
            steps = max(len(pair.subgroups) - 1, 1)
            p = float(fdtrc(steps, (pair.people - 1).sum(), effect.interaction / steps))
            for subgroup, own in zip(pair.subgroups, found.T.tolist(), strict=True):
                row = {"target": name, "group": arm, "versus": control, "measure": measure}
                row |= dict(zip(("estimate", "lower", "upper", "lower_if_valid", "upper_if_valid"), own, strict=True))
                row["headline"] = measure == (target.family.ratio_name if target.comparison.overall else DIFFERENCE)
                if by := self.subgroups.column:
                    row |= {"by": by, "subgroup": self.subgroups.labels[subgroup], "interaction_p": p}
                yield row


def _measures(target: Target, names: Sequence[str], means: Means, level: float) -> Iterator[tuple[str, str, Effect]]:
    def at_level(spread: Spread, freedom: float, valid: bool) -> float:
        return reach(spread, level, freedom, valid)

    link, ratios, overall, cumulative = target.comparison
    for event, name in enumerate(names):
        for measure, scale in ((DIFFERENCE, IDENTITY), *ratios):
            yield name, measure, event_effect(means, event, link, scale, at_level)
    if overall and cumulative is not None:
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


def no_effect(measure: str) -> float:
    return 0.0 if measure == DIFFERENCE else 1.0
