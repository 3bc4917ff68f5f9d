"""Who was in a study: its people, events and missing values, in all and by group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.data.columns.arrays import holds_arrays
from ctlmeta.data.columns.roles import select, spelt_in
from ctlmeta.data.columns.values import find_labels, is_numeric, label_codes, numbers
from ctlmeta.data.targets.target import Sample
from ctlmeta.errors import prefixed
from ctlmeta.evaluation.facts import TOTAL, Fact, counted, each_label, mean_of
from ctlmeta.evaluation.kinds import BY_KIND
from ctlmeta.evaluation.kinds.outcome import Outcome

MISSING, OUTCOME = "missing", "outcome"
_MOST_GROUPS, _MOST_INPUTS, _MOST_LABELS = 8, 30, 8
_GROUPING = ("group", "treatment")


@dataclass(frozen=True)
class Participants:
    """The first table of a paper.

    Attributes
    ----------
    table
        A row for each `column`, `label`, `statistic` and `group`, which is empty for everyone: its `value`, and the
        `share`, `sd` or quartiles (`lower`, `upper`) that go with it.
    by, groups
        What divides the people, and the rows of each group.
    undescribed
        How many inputs the table leaves out, as there are too many.
    """

    table: pd.DataFrame
    by: str
    groups: dict[str, np.ndarray]
    outcomes: tuple[Outcome, ...]
    undescribed: int

    @classmethod
    @prefixed(None)  # the fit has given these columns' warnings
    def of(
        cls,
        model: Any,
        table: pd.DataFrame,
        outcomes: Sequence[Outcome],
        roles: Mapping[str, str],
        otherwise: pd.Series | None = None,
    ) -> Participants:
        """The groups are the arms, or else the values of `otherwise`."""
        arms = [name for name, role in roles.items() if role in _GROUPING and spelt_in(table, [name])]
        by = select(table, arms)[arms[0]] if arms else otherwise
        groups, subjects = {} if by is None else _groups(by), model.persons(table).subjects
        inputs = [name for name in roles if name not in arms[: bool(groups)]]
        inputs.sort(key=lambda name: roles[name] == "post")
        shown = [name for name in inputs[:_MOST_INPUTS] if spelt_in(table, [name])]
        columns = {name: own for name, own in select(table, shown).items() if not holds_arrays(own)}
        declared = model.categorical_columns(table, [each.name for each in outcomes])
        parts: list[tuple[str, str, Callable[[np.ndarray], list[Fact]]]] = [
            ("", "", lambda rows: _people(subjects, rows)),
            *((each.name, OUTCOME, _of_outcome(each)) for each in outcomes if each.target),
            *((str(name), roles[str(name)], _of_input(own, name in declared)) for name, own in columns.items()),
        ]
        found = [
            {"column": name, "role": role, "group": group, **fact._asdict()}
            for name, role, describe in parts
            for group, rows in {"": np.ones(len(table), bool), **groups}.items()
            for fact in describe(rows)
        ]
        name = str(by.name) if by is not None and groups else ""
        return cls(pd.DataFrame(found), name, groups, tuple(outcomes), len(inputs) - len(columns))

    @classmethod
    def of_fitted(
        cls, model: Any, table: pd.DataFrame, y: pd.DataFrame | None, roles: Mapping[str, str]
    ) -> Participants:
        """For rows from the model's `read`, with their outcomes if there are any."""
        sample, outcomes = Sample(table, model.persons(table).people, lambda: np.empty(0)), []
        if y is not None:
            with prefixed(None):
                given = model.read_outcomes(table, y)
                outcomes = [BY_KIND[target.kind].as_seen(target, given, sample) for target in model.targets_]
        return cls.of(model, table, outcomes, roles)


def _groups(column: pd.Series) -> dict[str, np.ndarray]:
    labels = find_labels(column)
    codes = label_codes(column, labels)[0]
    return {str(label): codes == code for code, label in enumerate(labels)} if 1 < len(labels) <= _MOST_GROUPS else {}


def _people(subjects: np.ndarray, rows: np.ndarray) -> list[Fact]:
    repeated = len(np.unique(subjects)) < len(subjects)
    return [Fact("People", TOTAL, len(np.unique(subjects[rows]))), *[Fact("Rows", TOTAL, rows.sum())] * repeated]


def _of_outcome(outcome: Outcome) -> Callable[[np.ndarray], list[Fact]]:
    return lambda rows: [*outcome.take(rows & outcome.known).facts(), *_gaps(outcome.known, rows)]


def _of_input(column: pd.Series, categorical: bool) -> Callable[[np.ndarray], list[Fact]]:
    if not categorical and is_numeric(column) and column.nunique() > 2:
        known = ~np.isnan(values := numbers(column))
        return lambda rows: [mean_of(values[rows & known]), *_gaps(known, rows)]
    codes = label_codes(column, labels := find_labels(column))[0]
    counts, known = np.bincount(codes[codes >= 0], minlength=len(labels)), codes >= 0
    # A rare label may be a name.
    common = sorted(code for code in np.argsort(-counts, kind="stable")[:_MOST_LABELS] if counts[code] >= LEAST_PEOPLE)
    names = [*(labels[code] for code in common), *["any other"] * (len(common) < len(labels))]
    places = np.where(np.isin(codes, common), np.searchsorted(common, codes), len(common))
    return lambda rows: [*each_label(names, places[rows & known]), *_gaps(known, rows)]


def _gaps(known: np.ndarray, rows: np.ndarray) -> Iterator[Fact]:
    if not known.all():
        yield counted(MISSING, ~known[rows])
