"""Evaluations and explanations in the terminal."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctlmeta_cli.printing import print_table, print_text

if TYPE_CHECKING:
    from ctlmeta.evaluation import Evaluation
    from ctlmeta.report.tables import Table

Report = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Write a report with all tables and figures.")
]


def print_tables(tables: Iterable["Table"]) -> None:
    for table in tables:
        print()
        print_text(table.title)
        print_table(table.header, table.rows)
        if table.note:
            print_text(table.note)


def print_verdict(evaluation: "Evaluation") -> None:
    first, *rest = evaluation.verdict.sentences
    print_text(f"Verdict: {first}")
    print_text(" ".join([*rest, evaluation.protocol.description]))
