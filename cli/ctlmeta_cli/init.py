"""`ctlmeta init`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ctlmeta.data.output.writing import check_outputs, write_bytes
from ctlmeta.data.study import Study
from ctlmeta.errors import InputError, warn
from ctlmeta.options import CTLOptions, ZeroShotOptions
from ctlmeta.report.text.cells import Table
from ctlmeta.report.text.facts import in_words
from ctlmeta.report.text.gathering import gathered
from ctlmeta_cli.flags import Data, Json, study_flags
from ctlmeta_cli.printing import print_blocks, print_json
from ctlmeta_cli.running import command
from ctlmeta_cli.steps import print_next
lazy from ctlmeta.data.drafting import draft_study

app = typer.Typer()

_MOST_WARNINGS = 30
_GIVEN = ("id", "subject", "group", "treatment", "control", "event", "horizon", "ordinal", "count", "exposure")
_ROLES = ("id", "targets", "event", "group", "treatment", "control", "pre", "post", "predictors", "context", "missing")


@command(app, "init trial.xlsx -o study.toml")
@study_flags(ZeroShotOptions, CTLOptions, only=_GIVEN)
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
    draft = draft_study(data, study, method, output.parent if output else ".")
    problems = gathered(draft.problems)
    for problem in problems[:_MOST_WARNINGS]:
        warn(problem)
    if len(problems) > _MOST_WARNINGS:
        warn(f"The draft lists {len(problems) - _MOST_WARNINGS:,} more.")
    if output:
        write_bytes(output, draft.text.encode())
    if as_json:
        print_json({"method": draft.method, "study": draft.study, "problems": draft.problems})
    elif output:
        roles = [[key, in_words(draft.study[key])] for key in _ROLES if draft.study.get(key)]
        print_blocks([f"Drafted {output} for `{draft.method}`, by guessing.", Table("", ["Role", "Columns"], roles)])
        fit: list[object] = ["train", draft.method, data, "--study", output, "-o", output.with_suffix(".ctlm")]
        hint = " If a column is a treatment, remove the draft and give --treatment COLUMN."
        hint *= draft.method == "ctl" and "treatment" not in draft.study
        print_next((f"correct the roles in {output}, and fit the model.{hint}", fit))
    else:
        sys.stdout.write(draft.text)
