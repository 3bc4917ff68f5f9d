"""Whose rows are whose: for keeping a person in one fold, and for counting the people behind a value."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.anonymity import LEAST_PEOPLE, held_by_few
from ctlmeta.data.columns.roles import find_column, loose, names_people, select
from ctlmeta.data.columns.values import Label, label_codes
from ctlmeta.options import Options

_PLACE = re.compile(
    r"((study|trial|clinical)[ _.]?)?(site|cent(re|er)|clinic|practice|ward|school|class|village|cluster|country|county"
    r"|region|state)([ _.]?(id|code|name|no|number))?|(hospital|study)([ _.]?(name|code))?|hospital[ _.]?id"
)
_WHO = "first|last|full|sur|fore|family|given|patient|participant|subject|child|mother|father|respondent|client|person"
_NAME = re.compile(rf"^name$|(?=.*({_WHO}|pupil|student|baby|infant)).*name|initials|e-?mail")
# These name people in most tables, and studies or hospitals in some.
_PERSON_OR_NOT = re.compile(
    r"(study|case|hospital|respondent|child|client|chart|trial)[ _.]?(id|no\.?|nr\.?|num|number)"
)
_MOST_ROWS = 50  # for each value of such a column, on average
_MANY_LABELS, _FEW_ROWS = 20, 10


class Persons(NamedTuple):
    """A code for each row."""

    subjects: np.ndarray  # what folds keep together, which may be a whole clinic
    people: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, options: Options) -> Persons:
        subject = find_subject(table, options)
        subjects = subject_codes(table, subject) if subject else _indexed_people(table)
        if subject and _PLACE.fullmatch(loose(subject)):
            return cls(subjects, subject_codes(table, _repeated_id(table, options)))
        return cls(subjects, subjects)


def find_subject(table: pd.DataFrame, options: Options) -> str | None:
    """The declared subject, or else a column of people's ids that repeat."""
    return find_column(options.subject, table, "subject") or _repeated_id(table, options)


def subject_codes(table: pd.DataFrame, subject: str | None) -> np.ndarray:
    """A number for each row's subject. A row without one is a subject of its own."""
    if subject is None:
        return np.arange(len(table))
    column = select(table, [subject])[subject]
    codes, distinct = pd.factorize(column)
    if column.dtype.kind not in "iuf":
        spelt = np.array(list(map(str.casefold, map(str.strip, map(str, distinct.tolist())))), object)
        codes = np.append(pd.factorize(spelt)[0], -1)[codes]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def rare_labels(column: pd.Series, labels: Sequence[Label], people: np.ndarray) -> list[Label]:
    """Those that too few people have for a model file to name them."""
    codes, count = label_codes(column, labels)[0], max(len(labels), 1)
    holders = np.bincount(pd.unique(people[codes >= 0] * count + codes[codes >= 0]) % count, minlength=len(labels))
    return [label for label, held in zip(labels, holders, strict=True) if held < LEAST_PEOPLE]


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
    if people.max() + 1 < len(people) or _PLACE.fullmatch(name):
        return False
    if _NAME.search(name):
        return len(counts) >= 5
    return (counts >= LEAST_PEOPLE).sum() >= _MANY_LABELS and counts[counts > 0].quantile(0.9) <= _FEW_ROWS


def _repeated_id(table: pd.DataFrame, options: Options) -> str | None:
    declared = find_column(options.id, table, "id")
    named = [name for name in table.columns.to_numpy() if _names_people(table, name)]
    names = dict.fromkeys([declared] * bool(declared) + named)
    return next((name for name in names if subject_codes(table, name).max() + 1 < len(table)), None)


def _names_people(table: pd.DataFrame, name: str) -> bool:
    if _PERSON_OR_NOT.fullmatch(name.casefold()):
        return table[name].nunique() >= max(10, len(table) / _MOST_ROWS)
    return names_people(table, name)


def _indexed_people(table: pd.DataFrame) -> np.ndarray:
    """Row labels such as `patient_id` tell people apart as a column would."""
    levels = [name for name in table.index.names if isinstance(name, str)]
    labels = table.index.to_frame(index=False)[levels] if levels else table[[]]
    return subject_codes(labels, _repeated_id(labels, Options()))
