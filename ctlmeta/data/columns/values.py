"""What the cells of a column are: numbers, labels or missing."""

import datetime
import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.columns.roles import loose
from ctlmeta.data.limits import LIMITS
from ctlmeta.errors import InputError, listing, warn

Label = str | int | float | bool

# "None" is absent on purpose: it is as often a real answer, or a zero.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", "missing", ".", "-", "--", "–", "—", "?", "\\n"}
)
LARGEST = 1e100  # sums of squares must stay finite

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}|\d\d?[- ]?{_MONTH}[- ]?(\d\d){{1,2}}"
    rf"|{_MONTH} \d\d?,? \d{{4}}|\d\d?:\d\d(:\d\d)?)([ T:].*)?",
    re.I,
)
_MARKED = re.compile(r"[-+]?\d[\d., ']*[, ']\d+(\.\d+)?")  # a decimal comma, or marks between thousands
_CENSORED = re.compile(r"[<>≤≥]=? ?-?[\d.,]+")
_ADORNED = re.compile(r"\W{0,3}\d[\d., ']*(\D{1,8}\d?)?")  # $12, 12 kg, (12), 12%
_TYPOGRAPHY = str.maketrans("‘’“”‐–—−", "''\"\"----") | {ord("≤"): "<=", ord("≥"): ">="}
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\u200b\ufeff]")


def is_numeric(column: pd.Series) -> bool:
    """Whether a column holds numbers. One that mostly does is numeric, so that its strays are refused."""
    if column.dtype.kind in "iuf":
        return True
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    counts = present(column).value_counts()
    if column.dtype.kind in "Mm" or 2 * sum(map(_is_date, counts.index[:20])) > len(counts[:20]):
        raise InputError(
            f"'{column.name}' holds dates or times. Give it as a number, such as days since enrolment, or as `time`."
        )
    numeric = parse(counts.index.to_series()).notna().to_numpy()
    words = [loose(word) for word in counts.index[~numeric][:1000]]
    garbled = np.array([bool(_MARKED.fullmatch(w) or (numeric.any() and _CENSORED.fullmatch(w))) for w in words], bool)
    rows = counts[numeric].sum() + counts[~numeric][:1000][garbled].sum()
    # A few doses such as "10 mg" are categories. Many are measurements typed with their unit.
    adorned = sum(bool(_ADORNED.fullmatch(word)) for word in words)
    return bool(2 * rows >= counts.sum() or numeric.sum() + adorned > 10 or numeric.sum() > max(len(words), 2))


def numbers(column: pd.Series) -> np.ndarray:
    """The column in float64, with NaN for missing. Anything else that is no finite number is refused."""
    if column.dtype.kind == "c":
        raise InputError(f"Complex data not supported: '{column.name}' holds complex numbers.")
    if column.dtype.kind in "iufb":
        values = column.to_numpy(np.float64, na_value=np.nan)
        strays = abs(values) > LARGEST
    else:
        known = present(column.astype(object))
        values = parse(known).to_numpy(np.float64, na_value=np.nan)
        strays = known.notna().to_numpy() & ~(abs(values) <= LARGEST)
    if strays.any():
        row = int(strays.argmax())
        others = f" (and {strays.sum() - 1:,} more)" if strays.sum() > 1 else ""
        remedy = "Correct it, declare it as a missing code (--missing)"
        if not np.isnan(values[row]):
            remedy = "That is infinite or too large. " + remedy
        elif isinstance(column.dtype, pd.CategoricalDtype):
            remedy = "If that is a value label, read the numbers behind it (--codes)"
        elif _MARKED.fullmatch(loose(column.iloc[row])):
            remedy = "Say which mark is the decimal one (--decimal , or --decimal .)"
        raise InputError(
            f"'{column.name}' holds numbers, but {row_name(column, row)} has '{column.iloc[row]}'{others}. "
            f"{remedy}, or declare the column as categories (--categorical)."
        )
    return values


def numeric_block(table: pd.DataFrame, columns: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Those of the columns that hold numbers, also as text, and their values. What is no number is NaN."""
    part = table[list(columns)]
    text = [name for name, dtype in zip(columns, part.dtypes, strict=True) if dtype.kind not in "iuf"]
    parsed = {name: _parse_distinct(part[name]) for name in text if _starts_with_numbers(part[name])}
    part = part.drop(columns=text).assign(**parsed) if text else part
    values = part.to_numpy(np.float64, na_value=np.nan)
    return list(part.columns), values if np.isfinite(np.nansum(values)) else np.where(np.isinf(values), np.nan, values)


def _starts_with_numbers(column: pd.Series) -> bool:
    first = column.iloc[:200].dropna()
    if column.dtype != object and not isinstance(column.dtype, pd.StringDtype):
        return False
    return first.map(np.ndim).eq(0).all() and 2 * parse(first).count() > len(first)


def _parse_distinct(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    return np.append(parse(pd.Series(distinct, dtype=object)).to_numpy(float), np.nan)[codes]


def row_name(column: pd.Series, position: int | np.integer) -> str:
    """Counts from the index where it is the default one, which stays true after rows are left out."""
    label = column.index[position]
    return f"data row {label + 1}" if column.index.dtype.kind == "i" and not column.index.name else f"row '{label}'"


def find_labels(column: pd.Series, *, exact: bool = False, blank_only: bool = False) -> tuple[Label, ...]:
    """The distinct labels, in order, each in its commonest spelling.

    Spellings that differ in letter case are one label unless `exact`. With `blank_only`, words such as
    "NA" are labels too.
    """
    counts = (column if blank_only else present(column)).value_counts()
    if counts.index.dtype.kind == "f" and np.isinf(counts.index).any():
        raise InputError(f"'{column.name}' has infinite values. Correct them, or declare them missing (--missing).")
    exact = exact or isinstance(column.dtype, pd.CategoricalDtype)
    spellings: dict[str, list[Label]] = {}
    for value in counts.index[counts > 0]:
        if key := label_key(value):
            spellings.setdefault(key if exact else _folded(key), []).append(_plain(value))
    for same in spellings.values():
        if len(set(map(label_key, same))) > 1:
            warn(f"In '{column.name}', {listing(same)} are taken as one label. --categorical keeps them apart.")
    labels = [same[0] for same in spellings.values()]
    if not exact and 2 < len(labels) <= LIMITS["categories in a column"]:
        _warn_of_typos(column, labels)
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def label_codes(column: pd.Series, labels: Sequence[Label]) -> tuple[np.ndarray, list[Label]]:
    """Each row's position in `labels`, or −1, and the values that are neither a label nor missing."""
    exact = {label_key(label): index for index, label in enumerate(labels)}
    shared = Counter(map(_folded, exact))
    alike = {_folded(key): index for key, index in exact.items() if shared[_folded(key)] == 1}
    codes, values = pd.factorize(column)
    found = [exact.get(key, alike.get(_folded(key), -1)) for key in map(label_key, values)]
    unknown = [_plain(v) for v, code in zip(values, found, strict=True) if code < 0 and loose(v) not in MISSING_WORDS]
    return np.array([*found, -1])[codes], unknown


def label_key(value: Any) -> str:
    """Equal for 1, 1.0, "1" and " 1.0"."""
    text = str(_plain(value))
    return text.split(".")[0] if re.fullmatch(r"-?\d+\.0+", text) else text


def present(column: pd.Series) -> pd.Series:
    """The column with the spellings of "missing" blanked."""
    if column.dtype.kind in "iufb":
        return column
    try:
        spelt = {value: loose(value) for value in column.unique() if isinstance(value, str)}
    except TypeError:
        raise TypeError(f"In '{column.name}', each argument must be a string or a number.") from None
    # Beside a plus, a dash is a negative test result.
    absent = MISSING_WORDS - {"-", "--", "–", "—"} if {"+", "++", "1+"} & set(spelt.values()) else MISSING_WORDS
    words = [value for value, word in spelt.items() if word in absent]
    return column.mask(column.isin(words)) if words else column


def parse(column: pd.Series) -> pd.Series:
    """NaN for what is no number."""
    return pd.to_numeric(column.astype(str).str.strip().str.replace("−", "-"), errors="coerce")


def tidy(text: str) -> str:
    """Text without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def _warn_of_typos(column: pd.Series, labels: list[Label]) -> None:
    words = [label for label in labels if isinstance(label, str) and len(label) > 3]
    counts = np.bincount(label_codes(column, words)[0] + 1, minlength=len(words) + 1)[1:]
    common = [word for word, count in zip(words, counts, strict=True) if count >= 5]
    for rare in (word for word, count in zip(words, counts, strict=True) if count == 1):
        # "site 1" is no slip for "site 2".
        alike = [word for word in common if re.sub(r"\D", "", word) == re.sub(r"\D", "", rare)]
        for meant in difflib.get_close_matches(rare, alike, n=1, cutoff=0.7):
            warn(f"In '{column.name}', '{rare}' is in one row only. Did you mean '{meant}'?")


def _is_date(value: Any) -> bool:
    return isinstance(value, datetime.date | datetime.time | datetime.timedelta) or bool(_DATE.fullmatch(loose(value)))


def _plain(value: Any) -> Label:
    """A label as JSON can hold it. Gaps turn whole numbers into floats, which is undone here."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Real):
        return int(value) if isinstance(value, float) and value.is_integer() else value  # type: ignore[return-value]
    return tidy(str(value))


def _folded(key: str) -> str:
    """Equal for the ways in which people type one label."""
    # Genotypes such as AA, Aa and aa differ only in case.
    if len(key) == 2 and key[0].lower() == key[1].lower():
        return key
    return loose(key).translate(_TYPOGRAPHY).rstrip(".") or key
