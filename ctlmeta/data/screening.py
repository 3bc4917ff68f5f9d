"""What each column of a raw table is, and what looks wrong with it."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.data.encoding import categories
from ctlmeta.data.missing import suspected_codes
from ctlmeta.data.roles import is_unnamed, looks_like_id, refuse_shared_names
from ctlmeta.data.values import is_numeric, label_codes, numbers, present
from ctlmeta.errors import InputError, listing


class Profile(NamedTuple):
    name: str
    kind: str  # "id", "number", "category" or "unusable"
    known: np.ndarray  # for each row
    distinct: int
    description: str
    problems: list[str]
    codes: list[int]  # values that look like missing codes


def screen(table: pd.DataFrame) -> list[Profile]:
    """Put each column through the checks that a fit would, and keep what they say."""
    profiles = []
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        for name, column in table.items():
            try:
                profile = _profile(table, str(name), column)
            except InputError as error:
                profile = Profile(str(name), "unusable", column.notna().to_numpy(), 0, "unusable", [str(error)], [])
            profile.problems.extend(str(each.message) for each in raised)
            raised.clear()
            profiles.append(profile)
    return profiles


def _profile(table: pd.DataFrame, name: str, column: pd.Series) -> Profile:
    refuse_shared_names([name])
    if is_unnamed(name) or looks_like_id(table, name):
        distinct = column.nunique()
        return Profile(name, "id", column.notna().to_numpy(), distinct, f"id, {distinct:,} distinct", [], [])
    if not is_numeric(column):
        labels = categories(column, declared=False)
        known = label_codes(present(column), labels)[0] >= 0
        return _checked(Profile(name, "category", known, len(labels), listing(labels, 6), [], []))
    values = numbers(column)
    known = ~np.isnan(values)
    distinct, codes = np.unique(values[known]), suspected_codes(values[:, None]).get(0, [])
    real = distinct[~np.isin(distinct, codes)]
    description = f"numbers from {real[0]:g} to {real[-1]:g}" if len(real) else ""
    problems = [f"'{name}' has {listing(codes)}, far from its other values: a missing code?"] if codes else []
    if 3 <= len(real) <= 8 and not (real % 1).any() and known.sum() >= 30:
        description += "; if they are codes, list it under categorical"
    return _checked(Profile(name, "number", known & ~np.isin(values, codes), len(real), description, problems, codes))


def _checked(profile: Profile) -> Profile:
    if profile.distinct < 2:
        raise InputError(f"'{profile.name}' is {'constant' if profile.distinct else 'empty'}.")
    if profile.known.mean() < 0.1:
        profile.problems.append(f"'{profile.name}' is more than 90% missing.")
    return profile
