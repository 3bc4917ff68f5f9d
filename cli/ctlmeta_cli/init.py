"""`ctlmeta init`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ctlmeta.data.output.writing import check_outputs, write_bytes
from ctlmeta.data.study import Study
from ctlmeta.errors import InputError, warn
from ctlmeta.options import ZeroShotOptions
from ctlmeta_cli.flags import Data, Json, study_flags
from ctlmeta_cli.printing import print_json
from ctlmeta_cli.running import command

app = typer.Typer()

_MOST_WARNINGS = 30


@command(app, "init trial.xlsx -o study.toml")
@study_flags(ZeroShotOptions, only=("id", "subject", "group", "event", "horizon", "ordinal", "count", "exposure"))
def init(
    data: Data,
    study: Study,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.toml", help="Write here, not to the screen.")
    ] = None,
    method: Annotated[
        Literal["zeroshot", "ctl"] | None,
        typer.Option(metavar="zeroshot|ctl", help="The roles to draft; else guessed."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Draft a study file, and list what looks wrong."""
    check_outputs([output], [data, *study["files"]])
    if output and os.path.isfile(output):
        raise InputError(f"{output} already exists, and may hold your edits. Remove it, or choose another name.")
    from ctlmeta.data.drafting import draft_study

    draft = draft_study(data, study, method, output.parent if output else ".")
    for problem in draft.problems[:_MOST_WARNINGS]:
        warn(problem)
    if len(draft.problems) > _MOST_WARNINGS:
        warn(f"The draft lists {len(draft.problems) - _MOST_WARNINGS:,} more.")
    if output:
        write_bytes(output, draft.text.encode())
    if as_json:
        print_json({"method": draft.method, "study": draft.study, "problems": draft.problems})
    else:
        sys.stdout.write(f"Drafted {output} for `{draft.method}`. Check its roles.\n" if output else draft.text)
