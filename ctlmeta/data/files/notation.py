"""Decimal marks, and marks between thousands."""

import re
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from ctlmeta.data.columns.values import parse, present
from ctlmeta.data.files.ticks import are_ticks
from ctlmeta.errors import InputError

_OTHER = {".": ",", ",": "."}
_SPACING = " \xa0\u202f'’"
_WRITTEN = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?\d)(\d*|[1-9]\d?\d?([{other}{_SPACING}]\d{{3}})+)([{mark}]\d+)?([eE][-+]?\d+)?"
    )
    for mark, other in _OTHER.items()
}


def find_decimal(columns: Iterable[Sequence[str]], separator: str | None) -> str | None:
    """The mark that the cells prove, as 12,5 does and 1,234 does not. None where they prove neither."""
    cells = (cell for column in columns if not ("," in "".join(column) and are_ticks(column)) for cell in column)
    proven, doubtful = set(), []
    for cell in sorted({cell.strip() for cell in cells if "." in cell or "," in cell}):
        if len(marks := [mark for mark, pattern in _WRITTEN.items() if pattern.fullmatch(cell)]) == 2:
            doubtful.append(cell)
        else:
            proven.update(marks)
    # Between commas, "1,3" is more often two ticked answers than a number.
    if proven == {"."} or (proven == {","} and separator != ","):
        return proven.pop()
    points = [cell for cell in doubtful if "." in cell]
    if points and separator != "," and (proven or separator == ";"):
        raise InputError(f"'{points[0]}' could be a fraction or thousands. Give --decimal . or --decimal ,")
    return None


def with_plain_numbers(table: pd.DataFrame, decimal: str | None, text: Collection[str], stated: bool) -> pd.DataFrame:
    """The table in which columns of numbers that were kept as text, such as 1.234,5, are numbers.

    `stated` says that the user gave the mark, which settles a column that could be numbers or ticked boxes.
    """
    for index, (name, dtype) in enumerate(table.dtypes.items()):
        if dtype.kind == "O" and name not in text:
            column = table.iloc[:, index]
            if decimal != "," or not are_ticks(column.dropna().tolist(), beyond_doubt=stated):
                table.isetitem(index, _plain_numbers(column, decimal))
    return table


def _plain_numbers(column: pd.Series, decimal: str | None) -> pd.Series:
    if decimal:
        words = {cell: cell.strip() for cell in column.unique() if isinstance(cell, str)}
        own = {cell: word for cell, word in words.items() if _WRITTEN[decimal].fullmatch(word)}
        # One 0.5 among decimal commas puts every 1.234 of its column in doubt, so none is touched.
        mixed = any(_WRITTEN[_OTHER[decimal]].fullmatch(word) for cell, word in words.items() if cell not in own)
        if own and not mixed:
            plain = str.maketrans(decimal, ".", _OTHER[decimal] + _SPACING)
            column = column.map(lambda cell: own[cell].translate(plain) if cell in own else cell)
    first = present(column.iloc[:100])
    if parse(first).count() < first.count():
        return column
    known = present(column)
    values = parse(known)
    return values.astype(float) if values.count() == known.count() > 0 else column
