"""Results on standard output. Users' text is never read as markup."""

import json
import math
import re
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_MOST_NAMES = 40


def print_json(result: Any) -> None:
    from ctlmeta.data.output.plain import plain

    print(json.dumps(plain(result), indent=2, ensure_ascii=False))


def print_text(text: str) -> None:
    print(textwrap.fill(_printable(text), 100, break_on_hyphens=False))


def print_error(message: str) -> None:
    # A remedy may have indented lines of its own.
    lines = "\n  ".join(map(cell, message.split("\n  ")))
    print(f"Error: {lines}", file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    rows, table = list(rows), Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        numeric = any(isinstance(row[index], int | float) for row in rows)
        table.add_column(_printable(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    # In a pipe no line is folded.
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 10_000).print(table)


def print_facts(facts: Mapping[str, Any]) -> None:
    for name, value in facts.items():
        label = f"{name.replace('_', ' ').capitalize()}:"
        print(
            textwrap.fill(
                cell(value), 100, initial_indent=label.ljust(21), subsequent_indent=" " * 21, break_on_hyphens=False
            )
        )


def cell(value: Any) -> str:
    if isinstance(value, Mapping):
        return cell([f"{name} [{cell(item)}]" for name, item in value.items()])
    if isinstance(value, list | tuple):
        more = f" and {len(value) - _MOST_NAMES:,} more" if len(value) > _MOST_NAMES else ""
        return ", ".join(map(cell, value[:_MOST_NAMES])) + more or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "undefined" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return "none" if value is None else _printable(str(value))


def _printable(text: str) -> str:
    """Control characters in a column name could drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
