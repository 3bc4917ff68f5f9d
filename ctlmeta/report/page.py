"""A result as one self-contained HTML page, and that page's tables and figures by themselves."""

import base64
import math
import re
from collections.abc import Sequence
from itertools import count
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ctlmeta.data.output.csv_output import csv_bytes
from ctlmeta.data.output.writing import PathLike, write_bytes
from ctlmeta.progress import track
from ctlmeta.report import style
from ctlmeta.report.contents import Contents, Item, idle_plots
from ctlmeta.report.markup import template
from ctlmeta.report.parts import Parts, Result
from ctlmeta.report.style import Plot
from ctlmeta.report.text.cells import Bounded, Table


@style.styled()
def figures(result: Result) -> dict[str, Figure]:
    """The report's figures by name, to save or restyle; then those that it leaves out as saying little."""
    idle = idle_plots(Parts.of(result))
    return {item.name: item.figure for item in (*Contents.of(result).items, *idle) if isinstance(item, Plot)}


def tables(result: Result) -> dict[str, pd.DataFrame]:
    """The report's tables by title. The ends of an interval are numbers, in columns of their own."""
    return {item.title: _frame(item) for item in Contents.of(result).items if isinstance(item, Table)}


def render(result: Result, title: str = "", cautions: Sequence[str] = ()) -> str:
    """The page as text, with any further `cautions` at its top. It loads nothing and runs no script."""
    contents, counters = Contents.of(result), {Table: count(1), Plot: count(1)}
    made = {id(item): _shown(item, counters) for item in track(contents.items, "Drawing")}
    return template("page.html").render(
        heading=contents.subject + f": {title}" * bool(title),
        finding=contents.finding,
        cautions=list(dict.fromkeys([*cautions, *contents.cautions])),
        lead=made.get(id(contents.lead)),
        sections={name: [made[id(item)] for item in items] for name, items in contents.sections.items()},
    )


def write_report(result: Result, path: PathLike, title: str = "", cautions: Sequence[str] = ()) -> None:
    """Write the page. For every figure, evaluate with `explained=True`."""
    write_bytes(path, render(result, title, cautions).encode(errors="replace"))


def _shown(item: Item, counters: dict[Any, Any]) -> dict[str, Any]:
    if not isinstance(item, Table | Plot):
        return {"text": item} if isinstance(item, str) else {"bullets": item}
    number = next(counters[type(item)])
    if isinstance(item, Table):
        file, content = _file("table", number, item.title, "csv"), csv_bytes(_frame(item))
    else:
        file, content = _file("figure", number, item.name, "svg"), style.svg(item.figure)
    kind = "table" if isinstance(item, Table) else "plot"
    return {kind: item, "number": number, "file": file, "data": base64.b64encode(content).decode()}


def _file(kind: str, number: int, name: str, suffix: str) -> str:
    return "-".join([kind, str(number), *re.findall(r"[a-z0-9]+", name.lower())[:4]]) + f".{suffix}"


def _frame(table: Table) -> pd.DataFrame:
    columns = []
    for place, name in enumerate(table.header):
        cells = [row[place] for row in table.rows]
        if not any(isinstance(cell, Bounded) for cell in cells):
            columns.append(pd.Series(cells, name=name, dtype=object))
            continue
        parts = zip(
            *(cell.values if isinstance(cell, Bounded) else (cell or math.nan, math.nan, math.nan) for cell in cells),
            strict=True,
        )
        named = (pd.Series(own, name=name + end) for own, end in zip(parts, ("", ": lower", ": upper"), strict=True))
        columns += [column for column in named if column.notna().any()]
    return pd.concat(columns, axis=1)
