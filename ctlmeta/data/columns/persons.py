"""Whose rows are whose: for keeping a person in one fold, and for counting the people behind a value."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE
from ctlmeta.data.columns.folds import subject_codes
from ctlmeta.data.columns.roles import find_column, loose, names_people
from ctlmeta.data.columns.values import Label, label_codes
from ctlmeta.options import Options

_PLACE = re.compile(
    r"site|cent(re|er)|clinic|hospital|practice|ward|school|class|village|countr|county|region|state|cluster|study"
)
_NAME = re.compile(r"((first|last|full|sur|family|given|patient|participant|subject)[ _.]?)?name|initials|e-?mail")
_MANY_LABELS, _FEW_ROWS = 20, 10


class Persons(NamedTuple):
    """A code for each row."""

    subjects: np.ndarray  # what folds keep together, which may be a whole clinic
    people: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, options: Options) -> "Persons":
        subject = find_subject(table, options)
        subjects = subject_codes(table, subject)
        if subject and _PLACE.search(loose(subject)):
            return cls(subjects, subject_codes(table, _repeated_id(table, options)))
        return cls(subjects, subjects)


def find_subject(table: pd.DataFrame, options: Options) -> str | None:
    """The declared subject, or else a column of people's ids that repeat."""
    return find_column(options.subject, table, "subject") or _repeated_id(table, options)


def rare_labels(column: pd.Series, labels: Sequence[Label], people: np.ndarray) -> list[Label]:
    """Those that too few people have for a model file to name them."""
    codes, count = label_codes(column, labels)[0], max(len(labels), 1)
    holders = np.bincount(pd.unique(people[codes >= 0] * count + codes[codes >= 0]) % count, minlength=len(labels))
    return [label for label, held in zip(labels, holders, strict=True) if held < LEAST_PEOPLE]


def held_by_few(marks: np.ndarray, people: np.ndarray) -> np.ndarray:
    """For each column of `marks` (rows, columns), whether its marked rows belong to too few people."""
    rows = marks.sum(axis=0)
    few = rows < LEAST_PEOPLE
    for column in np.flatnonzero(~few & (rows <= (LEAST_PEOPLE - 1) * np.bincount(people).max())):
        few[column] = len(np.unique(people[marks[:, column]])) < LEAST_PEOPLE
    return few


def in_small_cells(values: np.ndarray, groups: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Marks the values (rows, columns) that only one or two people of a larger group have. Their mean is theirs."""
    marks = np.zeros(values.shape, bool)
    for rows in groups == np.unique(groups)[:, None]:
        if len(np.unique(people[rows])) >= LEAST_PEOPLE:
            known = ~np.isnan(values[rows])
            marks[rows] = known & held_by_few(known, people[rows])
    return marks


def may_be_names(column: pd.Series, people: np.ndarray) -> bool:
    """Where nothing says whose rows repeat, text with many labels of a few rows each may be what says it."""
    name, counts = loose(column.name), column.value_counts()
    if people.max() + 1 < len(people) or _PLACE.search(name):
        return False
    if _NAME.fullmatch(name):
        return len(counts) >= 5
    return (counts >= LEAST_PEOPLE).sum() >= _MANY_LABELS and counts[counts > 0].quantile(0.9) <= _FEW_ROWS


def _repeated_id(table: pd.DataFrame, options: Options) -> str | None:
    declared = find_column(options.id, table, "id")
    names = [declared] * bool(declared) + [name for name in table.columns if names_people(table, name)]
    return next((name for name in names if subject_codes(table, name).max() + 1 < len(table)), None)
