"""`ctlmeta demo`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from ctlmeta_cli.flags import Json
from ctlmeta_cli.printing import print_json, print_text
from ctlmeta_cli.results import print_tables, print_verdict
from ctlmeta_cli.running import command

app = typer.Typer()


@command(app, "demo --out reports", fits=True)
def demo(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The folder for the reports.")] = Path(
        "ctlmeta-demo"
    ),
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seed of every random choice.")] = 0,
    as_json: Json = False,
) -> None:
    """Try both methods, and write their reports.

    One example is a simulated trial, and the other a real diabetes study.
    """
    from ctlmeta.report.demo import run_demo
    from ctlmeta.report.model_tables import explanation_tables
    from ctlmeta.report.score_tables import evaluation_tables

    examples = run_demo(out, seed)
    if as_json:
        return print_json(
            {
                each.name: {"title": each.title, "report": str(each.report), **each.evaluation.to_dict()}
                for each in examples
            }
        )
    for example in examples:
        print(f"{example.title}\n{'=' * len(example.title)}")
        print_verdict(example.evaluation)
        print_tables(islice(evaluation_tables(example.evaluation, full=False), 1))
        if explanation := example.evaluation.explanation:
            print_tables(islice(explanation_tables(explanation), 1))
            print()
            print_text(" ".join(explanation.findings))
        print(f"\nReport: {example.report}\n")
    return None
