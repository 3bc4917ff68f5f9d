"""`ctlmeta simulate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ctlmeta_cli.flags import Json
from ctlmeta_cli.printing import print_json
from ctlmeta_cli.running import command
lazy from ctlmeta.data.simulation import write_simulation

app = typer.Typer()


@command(app, "simulate zeroshot -o trial")
def simulate(
    design: Annotated[
        Literal["zeroshot", "ctl", "treatment", "transfer"],
        typer.Argument(metavar="DESIGN", help="zeroshot, ctl, treatment or transfer."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    kind: Annotated[
        Literal["binary", "time", "count", "ordinal"] | None,
        typer.Option("--kind", metavar="KIND", help="Of the outcome: binary, time, count or ordinal; else a number."),
    ] = None,
    rows: Annotated[int | None, typer.Option(metavar="N", min=20, max=5_000_000, help="Number of people.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seed of every random choice.")] = 0,
    as_json: Json = False,
) -> None:
    """Write a simulated study, with its truth."""
    files = [str(path) for path in write_simulation(design, output, rows=rows, seed=seed, target_kind=kind)]
    if as_json:
        print_json({"simulated": True, "files": files})
    else:
        print("\n".join(files))
