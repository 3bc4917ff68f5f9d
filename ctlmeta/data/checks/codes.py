"""Refusing codes for "missing" that nobody declared."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.data.checks.code_patterns import CHANCE, new_codes, training_codes
from ctlmeta.data.columns.missing import by_column, is_coded
from ctlmeta.data.columns.roles import VALUE_LABELS, loose, matching
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import Label, find_labels, label_codes, label_key, present
from ctlmeta.errors import InputError
from ctlmeta.options import Missing

_NO_ANSWER = re.compile(
    r"(^|\W)((do|did|does) ?n.?t (know|answer)|^refused( to answer)?$|prefer not to|no answer$|declined to (answer|say)"
    r"|not (asked|answered|applicable|ascertained|stated|recorded|measured|assessed|done|known)"
    r"|inapplicable|^dk\b|^unknown$|^missing\b|^skipped$)"
)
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
        for code, label in labelled[name].items():
            if _NO_ANSWER.search(loose(label)) and (label_codes(present(table[name]), [code, label])[0] >= 0).any():
                value = _as_typed(code) if table[name].dtype.kind in "iuf" else label
                yield Suspect(name, value, f"the file labels '{label}'" if value != label else "is no answer")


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
        for code, label in enumerate(labels if len(values) > 2 else ()):
            own, others = codes[(group == code) & (codes >= 0)], codes[(group != code) & (codes >= 0)]
            if len(own) < 3 or (own != own[0]).any() or len(others) < 10:
                continue
            share = ((others == own[0]).sum() + 1) / (len(others) + 1)
            # A real effect may well press a small group against the end of a scale.
            if share < 0.25 and share ** len(own) * len(values) < CHANCE ** (1 + (others == own[0]).any()):
                yield Suspect(str(name), _as_typed(values[own[0]]), f"fills all of the group '{label}'")


def refuse_suspects(found: Sequence[Suspect], real: Missing) -> None:
    """Unless `real` vouches for them, by value or with "*"."""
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
    flag = ",".join(f"{name}={','.join(map(label_key, each))}" for name, each in codes.items())
    given = json.dumps(codes, ensure_ascii=False)
    raise InputError(
        f"{' '.join(sentences[:_MOST_LISTED] + more)} Say which it is:\n"
        f'  missing: --missing "{flag}", or in Python missing={given}\n'
        f'  real:    --real "{flag}", or in Python real={given}'
    )


def _suspects(names: Sequence[str], found: Mapping[int, list[float]], reason: str) -> Iterator[Suspect]:
    return (Suspect(names[index], _as_typed(code), reason) for index, codes in found.items() for code in codes)


def _as_typed(value: Any) -> Label:
    if isinstance(value, str):
        return value
    return (
        int(value)
        if value == int(value)
        else float(str(np.float32(value)) if float(np.float32(value)) == value else value)
    )
