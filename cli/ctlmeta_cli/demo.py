"""`ctlmeta demo`."""

from pathlib import Path
from typing import Annotated

import typer

from ctlmeta_cli.flags import Json
from ctlmeta_cli.printing import laid_out, print_json
from ctlmeta_cli.running import command
from ctlmeta_cli.steps import print_next, print_written
lazy from ctlmeta.report.demo import run_demo

app = typer.Typer()


@command(app, "demo --out reports", fits=True)
def demo(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The folder for the reports.")] = Path(
        "ctlmeta-demo"
    ),
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seed of every random choice.")] = 0,
    as_json: Json = False,
) -> None:
    """See three worked examples, and write their reports.

    They are an unmeasured arm's effect, who benefits, and a small site beside a large one.
    """
    examples = run_demo(out, seed)
    if as_json:
        return print_json(
            {
                each.name: {"title": each.title, "report": str(each.report), **each.evaluation.to_dict()}
                for each in examples
            }
        )
    reports = []
    for number, example in enumerate(examples, 1):
        print("\n".join(map(laid_out, [f"{number}. {example.title}", *example.story])), end="\n\n", flush=True)
        reports.append(example.report)
    print_written(reports, first=True)
    return print_next(("open those reports in a browser, or draft a study of your own.", ["init", "YOUR_DATA"]))
