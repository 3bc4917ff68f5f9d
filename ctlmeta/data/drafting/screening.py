"""What each column of a raw table is, and what looks wrong with it."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.data.checks.codes import labelled_suspects, suspects
from ctlmeta.data.columns.encoding import categories
from ctlmeta.data.columns.missing import is_coded
from ctlmeta.data.columns.roles import is_unnamed, looks_like_id, refuse_shared_names
from ctlmeta.data.columns.values import Label, is_numeric, label_codes, numbers, numeric_block, present
from ctlmeta.errors import InputError, listing


class Profile(NamedTuple):
    name: str
    kind: str  # "id", "number", "category" or "unusable"
    known: np.ndarray  # for each row
    distinct: int
    description: str
    problems: list[str]
    codes: list[Label]  # values that look like missing codes


def screen(table: pd.DataFrame) -> list[Profile]:
    """Put each column through the checks that a fit would, and keep what they say."""
    profiles = []
    codes: dict[str, dict[Label, None]] = {}
    for each in [
        *suspects(*numeric_block(table, list(table)), np.arange(len(table))),
        *labelled_suspects(table, list(table)),
    ]:
        codes.setdefault(each.column, {})[each.value] = None
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        for name, column in table.items():
            try:
                profile = _profile(table, str(name), column, list(codes.get(name, ())))
            except InputError as error:
                profile = Profile(str(name), "unusable", column.notna().to_numpy(), 0, "unusable", [str(error)], [])
            profile.problems.extend(str(each.message) for each in raised)
            raised.clear()
            profiles.append(profile)
    return profiles


def _profile(table: pd.DataFrame, name: str, column: pd.Series, codes: list[Label]) -> Profile:
    refuse_shared_names([name])
    if is_unnamed(name) or looks_like_id(table, name):
        distinct = column.nunique()
        return Profile(name, "id", column.notna().to_numpy(), distinct, f"id, {distinct:,} distinct", [], [])
    if not is_numeric(column):
        labels = categories(column, declared=False)
        known = label_codes(present(column), labels)[0] >= 0
        return _checked(Profile(name, "category", known, len(labels), listing(labels, 6), _doubts(name, codes), codes))
    values = numbers(column)
    known = ~np.isnan(values) & ~is_coded(values, codes) if codes else ~np.isnan(values)
    real = np.unique(values[known])
    description = f"numbers from {real[0]:g} to {real[-1]:g}" if len(real) else ""
    if 3 <= len(real) <= 8 and not (real % 1).any() and known.sum() >= 30:
        description += "; if they are codes, list it under categorical"
    return _checked(Profile(name, "number", known, len(real), description, _doubts(name, codes), codes))


def _doubts(name: str, codes: list[Label]) -> list[str]:
    return [f"'{name}' has {listing(codes)}, unlike its other values: a missing code?"] if codes else []


def _checked(profile: Profile) -> Profile:
    if profile.distinct < 2:
        raise InputError(f"'{profile.name}' is {'constant' if profile.distinct else 'empty'}.")
    if profile.known.mean() < 0.1:
        profile.problems.append(f"'{profile.name}' is more than 90% missing.")
    return profile
