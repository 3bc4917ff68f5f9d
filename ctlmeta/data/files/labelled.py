"""Reading SPSS, Stata and SAS files, whose numbers may stand for labels."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
lazy import pyreadstat

from ctlmeta.data.files.value_labels import Codebook, ValueLabels
from ctlmeta.data.limits import check_size
from ctlmeta.errors import InputError

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_SPSS, _SAS = (".sav", ".zsav", ".por"), (".sas7bdat", ".xpt")
_DATE_FORMAT = re.compile(
    r"%-?(T?D|TC).*|([AEJS]|DT|WEEK)?DAT[EX](TIME|AMPM)?|(DDMMYY|MMDDYY|YYMMDD)\w?|(IS|E|B)8601\w\w"
    r"|MDYAMPM|YMDHMS|D?TIME(AMPM)?|HHMM|TOD"
)


def read_labelled(path: Path, encoding: str | None, keep_missing: bool = False) -> tuple[pd.DataFrame, Codebook]:
    """The numbers, blank where the file declares them missing unless `keep_missing`, and what it says about them."""
    kind = path.suffix.lower()
    # A portable file brings its own table of characters.
    given = {"encoding": encoding} if encoding and kind != ".por" else {}
    missing = {"user_missing": True} if keep_missing and READERS[kind] == "read_sav" else {}
    read = partial(getattr(pyreadstat, READERS[kind]), str(path), **given, **missing)
    try:
        about = read(metadataonly=True)[1]
        check_size(about.number_rows or 0, about.number_columns)
        try:
            table, about = read()
        except OverflowError:
            table, about = _with_impossible_dates(read, kind)
        labels = _catalogue_labels(path, about.original_variable_types, encoding) if kind in _SAS else {}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"it is damaged, or no {path.suffix} file ({error}).") from None
    nominal = [name for name, level in about.variable_measure.items() if level == "nominal"]
    return table, Codebook(labels or about.variable_value_labels, nominal)


def _with_impossible_dates(read: Callable[..., Any], kind: str) -> tuple[pd.DataFrame, Any]:
    """One date past the year 9999 stops pyreadstat. Here it stays a number among the dates, as in a workbook."""
    table, about = read(disable_datetime_conversion=True)
    for name, form in about.original_variable_types.items():
        if _DATE_FORMAT.fullmatch(_format_name(form or "")):
            table[name] = table[name].map(partial(_date, kind, form), na_action="ignore")
    return table, about


def _date(kind: str, form: str, count: float) -> Any:
    origin = datetime(1582, 10, 14) if kind in _SPSS else datetime(1960, 1, 1)
    if kind == ".dta":
        unit = "milliseconds" if form.lower().lstrip("%-").startswith("tc") else "days"
    else:
        unit = "seconds" if kind in _SPSS or re.search(r"TIME|AMPM|8601(DT|DN|TM)|HHMM|TOD", form) else "days"
    try:
        moment = origin + timedelta(**{unit: count})
    except OverflowError:
        return count
    return moment if moment.time() != origin.time() else moment.date()


def _catalogue_labels(path: Path, formats: Mapping[str, str | None], encoding: str | None) -> ValueLabels:
    """SAS keeps labels in a second file."""
    beside = {each.name.lower(): each for each in path.parent.glob("*.[sS][aA][sS]7[bB][cC][aA][tT]")}
    found = [beside[name] for stem in (path.stem.lower(), "formats") if (name := f"{stem}.sas7bcat") in beside]
    try:
        sets = pyreadstat.read_sas7bcat(str(found[0]), encoding=encoding)[1].value_labels if found else {}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"its labels in {found[0].name} are unreadable ({error}). Move that file away.") from None
    sets = {_format_name(form): labels for form, labels in sets.items()}
    return {name: sets[key] for name, form in formats.items() if (key := _format_name(form or "")) in sets}


def _format_name(form: str) -> str:
    """Equal for SEXF, sexf. and SEXF8.0. Versions of pyreadstat differ in which they give."""
    return form.strip().rstrip("0123456789.").upper()
