"""Refusing codes for "missing" that nobody declared."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.data.checks.code_patterns import CHANCE, new_codes, training_codes
from ctlmeta.data.columns.missing import by_column, is_coded, merged
from ctlmeta.data.columns.roles import VALUE_LABELS, loose, matching
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import MISSING_WORDS, Label, find_labels, label_codes, label_key, present
from ctlmeta.errors import InputError
from ctlmeta.options import Missing

_NO_ANSWER = re.compile(
    r"\b((do|did|does) ?n.?t (know|answer)|prefer not to|no (answer|data)|inapplicable|lost to follow"
    r"|not (asked|answered|applicable|ascertained|available|stated|collected|recorded|reported|measured|assessed"
    r"|known))|^[\d\W]*(refus(ed|al)|declined|dk|unknown|missing|skipped|not done)($| ?[/(,] ?| to (answer|say)| or )"
)
# These may be real answers too, so they count only as the highest code of a scale.
_UNSURE = re.compile(r"\b(not sure|unsure|no (response|opinion)|can.?(no)?t (say|remember|recall))")
_MOST_LISTED = 8


class Suspect(NamedTuple):
    column: str
    value: Label
    reason: str


def suspects(names: Sequence[str], values: np.ndarray, people: np.ndarray) -> Iterator[Suspect]:
    """Among training rows (rows, names)."""
    return _suspects(names, training_codes(values, people), "looks like a code for a missing value")


def new_suspects(names: Sequence[str], values: np.ndarray, trained: Scaling, people: np.ndarray) -> Iterator[Suspect]:
    reason = "is unlike any training value and looks like a missing code"
    return _suspects(names, new_codes(values, trained, people), reason)


def labelled_suspects(table: pd.DataFrame, columns: Sequence[str]) -> Iterator[Suspect]:
    labelled: Mapping[str, Mapping[Any, str]] = table.attrs.get(VALUE_LABELS, {})
    for name in (name for name in columns if name in labelled):
        numeric, known = table[name].dtype.kind in "iuf", present(table[name])
        for code, label in labelled[name].items():
            unsure = numeric and _UNSURE.search(loose(label)) and code == known.max()
            doubtful = unsure or _NO_ANSWER.search(loose(label)) or loose(label) in MISSING_WORDS
            if doubtful and (label_codes(known, [code, label])[0] >= 0).any():
                yield Suspect(
                    name, *((_as_typed(code), f"is labelled '{label}'") if numeric else (label, "is no answer"))
                )


def means_censored(words: object) -> bool:
    """In an event column, being lost to follow-up is an answer. To blank it would drop those people's time at risk."""
    return "lost to follow" in loose(str(words))


def but_censoring(found: Iterable[Suspect], events: Collection[str]) -> Iterator[Suspect]:
    return (each for each in found if each.column not in events or not any(map(means_censored, each[1:])))


def outcome_suspects(outcomes: pd.DataFrame) -> Iterator[Suspect]:
    """An input may well have "don't know" among its categories, but it is no outcome."""
    for name, column in outcomes.items():
        labels = [] if column.dtype.kind in "iufb" else present(column).dropna().unique()
        for label in (each for each in labels if isinstance(each, str) and _NO_ANSWER.search(loose(each))):
            yield Suspect(str(name), label, "is no answer")


def filled_groups(outcomes: pd.DataFrame, groups: pd.Series) -> Iterator[Suspect]:
    """A value that everyone in a group has, and few others, is how a spreadsheet says "not measured"."""
    labels = find_labels(groups, exact=True, blank_only=True)
    group = label_codes(groups, labels)[0]
    for name, column in outcomes.items():
        codes, values = pd.factorize(present(column))
        if len(values) <= 2:
            continue
        cells = (group * len(values) + codes)[(group >= 0) & (codes >= 0)]
        tallies = np.bincount(cells, minlength=len(labels) * len(values)).reshape(len(labels), -1)
        filled = (tallies.sum(axis=1) >= 3) & (tallies.max(axis=1) >= 0.9 * tallies.sum(axis=1))
        others = tallies[~filled].sum(axis=0)
        for code in np.flatnonzero(filled) if others.sum() >= 10 else ():
            own = tallies[code]
            rows, elsewhere = own.max(), others[own.argmax()]
            share = (elsewhere + 1) / (others.sum() + 1)
            # A real effect may well press a group against the end of a scale.
            unusual = share < 0.25 and (rows == own.sum() or not elsewhere)
            if unusual and share**rows * len(values) < CHANCE ** (1 + bool(elsewhere)):
                yield Suspect(str(name), _as_typed(values[own.argmax()]), f"fills the group '{labels[code]}'")


def refuse_suspects(found: Sequence[Suspect], real: Missing, missing: Missing = None) -> None:
    """Unless `real` vouches for them, by value or with "*". `missing` has the codes that are declared already."""
    codes: dict[str, list[Label]] = {}
    sentences = []
    for column, value, reason in found:
        vouched = [code for names, each in by_column(real).items() if matching([names], [column]) for code in each]
        if "*" in vouched or is_coded(pd.Series([value]), vouched)[0] or value in codes.get(column, ()):
            continue
        codes.setdefault(column, []).append(value)
        sentences.append(f"'{column}' has {value!r}, which {reason}.")
    if not codes:
        return
    more = [f"{len(sentences) - _MOST_LISTED:,} more look alike."] * (len(sentences) > _MOST_LISTED)
    if len(codes) > _MOST_LISTED:
        codes = {"*": list(dict.fromkeys(code for each in codes.values() for code in each))}
    raise InputError(
        f"{' '.join(sentences[:_MOST_LISTED] + more)} Say which it is:\n"
        f"  missing: {_remedy('missing', codes, missing)}\n  real:    {_remedy('real', codes, real)}"
    )


def _remedy(key: str, codes: Mapping[Any, list], declared: Missing) -> str:
    """A flag adds to what is declared, and a parameter or a study's line replaces it."""
    text = partial(json.dumps, ensure_ascii=False, default=str)
    whole = merged(declared, codes)
    typed = {name: list(map(label_key, each)) for name, each in codes.items()}
    if re.search('[,="$`]', "".join(chain(typed, *typed.values()))):
        first = f"in the study file {key} = {{ {', '.join(f'{text(n)} = {text(each)}' for n, each in whole.items())} }}"
    else:
        first = f'--{key} "{",".join(name + "=" + ",".join(each) for name, each in typed.items())}"'
    return f"{first}, or in Python {key}={text(whole)}"


def _suspects(names: Sequence[str], found: Mapping[int, list[float]], reason: str) -> Iterator[Suspect]:
    return (Suspect(names[index], _as_typed(code), reason) for index, codes in found.items() for code in codes)


def _as_typed(value: Any) -> Label:
    if isinstance(value, str):
        return value
    shortest = float(str(np.float32(value))) if float(np.float32(value)) == value else float(value)
    return int(value) if value == int(value) else shortest
