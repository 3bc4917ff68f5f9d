"""Results on standard output, and messages on standard error. Users' text is never read as markup."""

import json
import shutil
import sys
from collections.abc import Iterable
from typing import Any

from ctlmeta.report.text.cells import Block
from ctlmeta.report.text.facts import printable
from ctlmeta.report.text.layout import length, table_lines, wrapped
lazy from ctlmeta.data.output.plain import plain

_NARROWEST, _WIDEST = 40, 100


def screen_width() -> int:
    return min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST) if sys.stdout.isatty() else _WIDEST


def print_json(result: Any) -> None:
    print(json.dumps(plain(result), indent=2, ensure_ascii=False))


def print_blocks(blocks: Iterable[Block]) -> None:
    """Paragraphs and tables, with an empty line between them."""
    print("\n\n".join(map(laid_out, filter(None, blocks))))


def laid_out(block: Block) -> str:
    width = screen_width()
    if isinstance(block, str):
        return "\n".join(wrapped(block, width))
    body = table_lines(block.header, block.rows, width) if block.rows else ()
    return "\n".join([*wrapped(block.title, width), *body, *wrapped(block.note, width)]).strip("\n")


def print_error(message: str) -> None:
    print_message("Error", message)


def print_message(kind: str, message: str) -> None:
    """A remedy may have indented lines of its own."""
    (first, *remedies), width = message.split("\n  "), screen_width()
    lines = wrapped(first, width, f"{kind}: ", "  ")
    for remedy in remedies:
        whole = f"  {printable(remedy)}"
        lines += [whole] if length(whole) <= width else wrapped(remedy, width, "  ", "    ")
    print("\n".join(lines), file=sys.stderr, flush=True)
