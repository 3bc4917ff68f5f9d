"""What the cells of a column are: numbers, labels or missing."""

import datetime
import re
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.roles import loose
from ctlmeta.errors import InputError, listing, warn

Label = str | int | float | bool

# "None" is absent on purpose: it is as often a real answer, or a zero.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", "missing", ".", "-", "--", "–", "—", "?", "\\n"}
)
_DATE = re.compile(
    r"\d{4}[-/]\d\d?[-/]\d\d?([ T].*)?|\d\d?([-/.])\d\d?\2(\d\d){1,2}( .*)?|\d\d?[- ]?[a-z]{3}[- ]?\d{4}", re.I
)


def is_numeric(column: pd.Series) -> bool:
    """Whether a column holds numbers. One that mostly does is numeric, so that its strays are refused."""
    if column.dtype.kind in "iuf":
        return True
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    counts = _present(column).value_counts()
    if column.dtype.kind in "Mm" or (len(counts) and all(map(_is_date, counts.index[:20]))):
        raise InputError(
            f"'{column.name}' holds dates. Give it as a number, such as days since enrolment, or as `time`."
        )
    numeric = _parse(counts.index.to_series()).notna().to_numpy()
    return bool(2 * counts[numeric].sum() >= counts.sum() or numeric.sum() > 10)


def numbers(column: pd.Series) -> np.ndarray:
    """The column in float64, with NaN for missing. Anything else that is no finite number is refused."""
    if column.dtype.kind == "c":
        raise InputError(f"Complex data not supported: '{column.name}' holds complex numbers.")
    if column.dtype.kind in "iufb":
        values = column.to_numpy(np.float64, na_value=np.nan)
        strays = np.isinf(values)
    else:
        present = _present(column.astype(object))
        values = _parse(present).to_numpy(np.float64, na_value=np.nan)
        strays = present.notna().to_numpy() & ~np.isfinite(values)
    if strays.any():
        row = int(strays.argmax())
        others = f" (and {strays.sum() - 1:,} more)" if strays.sum() > 1 else ""
        raise InputError(
            f"'{column.name}' holds numbers, but data row {row + 1} has '{column.iloc[row]}'{others}. Correct it, "
            "declare it as a missing code (--missing), or declare the column as categories (--categorical)."
        )
    return values


def find_labels(column: pd.Series, *, exact: bool = False, blank_only: bool = False) -> tuple[Label, ...]:
    """The distinct labels, in order, each in its commonest spelling.

    Spellings that differ in letter case are one label unless `exact`. With `blank_only`, words such as
    "NA" are labels too.
    """
    counts = (column if blank_only else _present(column)).value_counts()
    exact = exact or isinstance(column.dtype, pd.CategoricalDtype)
    spellings: dict[str, list[Label]] = {}
    for value in counts.index[counts > 0]:
        if key := _key(value):
            # Genotypes such as AA, Aa and aa differ only in case.
            genotype = len(key) == 2 and key[0].lower() == key[1].lower()
            spellings.setdefault(key if exact or genotype else key.casefold(), []).append(_plain(value))
    for same in spellings.values():
        if len(set(map(_key, same))) > 1:
            warn(f"In '{column.name}', {listing(same)} are taken as one label. --categorical keeps them apart.")
    labels = [same[0] for same in spellings.values()]
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def label_codes(column: pd.Series, labels: Sequence[Label]) -> tuple[np.ndarray, list[Label]]:
    """Each row's position in `labels`, or −1, and the values that are neither a label nor missing."""
    positions = {_key(label).casefold(): index for index, label in enumerate(labels)}
    positions |= {_key(label): index for index, label in enumerate(labels)}
    codes, values = pd.factorize(column)
    found = [positions.get(_key(value), positions.get(_key(value).casefold(), -1)) for value in values]
    unknown = [_plain(v) for v, code in zip(values, found, strict=True) if code < 0 and loose(v) not in MISSING_WORDS]
    return np.array([*found, -1])[codes], unknown


def _present(column: pd.Series) -> pd.Series:
    """The column with the spellings of "missing" blanked."""
    if column.dtype.kind in "iufb":
        return column
    try:
        words = [value for value in column.unique() if isinstance(value, str) and loose(value) in MISSING_WORDS]
    except TypeError:
        raise TypeError(f"In '{column.name}', each argument must be a string or a number.") from None
    return column.mask(column.isin(words)) if words else column


def _parse(column: pd.Series) -> pd.Series:
    return pd.to_numeric(column.astype(str).str.strip().str.replace("−", "-"), errors="coerce")


def _is_date(value: Any) -> bool:
    return isinstance(value, datetime.date | datetime.time) or bool(_DATE.fullmatch(str(value).strip()))


def _plain(value: Any) -> Label:
    """A label as JSON can hold it. Gaps turn whole numbers into floats, which is undone here."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Real):
        return int(value) if isinstance(value, float) and value.is_integer() else value  # type: ignore[return-value]
    return " ".join(str(value).split())


def _key(value: Any) -> str:
    """Equal for 1, 1.0, "1" and " 1.0"."""
    text = str(_plain(value))
    return text.split(".")[0] if re.fullmatch(r"-?\d+\.0+", text) else text
