"""Evaluations and explanations in the terminal."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctlmeta_cli.printing import cell, print_table, print_text

if TYPE_CHECKING:
    from ctlmeta.evaluation import Evaluation
    from ctlmeta.report.tables import Table

Report = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Write a report with all tables and figures.")
]

_DETAILS: dict[str, Callable[[Any], str]] = {
    "event": "event: {}".format,
    "horizons": lambda times: "risks at " + ", ".join(f"{time:g}" for time in times),
    "exposure": "exposure: {}".format,
    "ordinal": lambda labels: " < ".join(map(cell, labels)),
}


def print_tables(tables: Iterable["Table"]) -> None:
    for table in tables:
        print()
        print_text(table.title)
        print_table(table.header, table.rows)
        if table.note:
            print_text(table.note)
        for sentence in table.conclusions:
            print()
            print_text(sentence)


def with_outcomes(summary: dict[str, Any]) -> dict[str, Any]:
    """A model's summary in which each target shows its event column, horizons, exposure or order."""
    facts = dict(summary)
    for name, own in facts.pop("outcomes", {}).items():
        if details := [words(own[key]) for key, words in _DETAILS.items() if key in own]:
            facts["targets"] = facts["targets"] | {name: "; ".join([own["kind"], *details])}
    return facts


def print_verdict(evaluation: "Evaluation") -> None:
    first, *rest = evaluation.verdict.sentences
    print_text(f"Verdict: {first}")
    print_text(" ".join([*rest, evaluation.protocol.description]))
