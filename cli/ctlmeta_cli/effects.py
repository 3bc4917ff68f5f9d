"""`ctlmeta effects`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ctlmeta.data.output.writing import check_outputs
from ctlmeta.data.study import Study
from ctlmeta.errors import InputError, warn
from ctlmeta_cli.flags import Arrays, Data, Json, Level, ModelFile, Report, horizons, listed, pairs, reading_flags
from ctlmeta_cli.printing import print_blocks, print_json
from ctlmeta_cli.running import command
from ctlmeta_cli.steps import print_next, print_written
lazy from ctlmeta import compare_arms
lazy from ctlmeta.data.output.csv_output import csv_text, write_csv
lazy from ctlmeta.estimators.studies import load_for, table_for
lazy from ctlmeta.evaluation.explaining.effect_checks import checks_behind
lazy from ctlmeta.report import write_report
lazy from ctlmeta.report.text.effects import effect_blocks

app = typer.Typer()


@command(app, "effects model.ctlm data.csv --control placebo --by sex")
@reading_flags
def effects(
    model_file: ModelFile,
    data: Data,
    study: Study,
    control: Annotated[
        str | None, typer.Option(metavar="GROUP", help="The group that the others are compared with.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLS", help="Add their subgroups, and test each interaction.")
    ] = None,
    new_study: Annotated[
        bool, typer.Option("--new-study", help="DATA is another trial. Any outcomes in it are not read.")
    ] = False,
    horizon: Annotated[
        list[str] | None, typer.Option(metavar="TIMES", help="Compare risks at these times, not the model's own.")
    ] = None,
    level: Level = 0.95,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.csv", help="Also write the table here.")
    ] = None,
    report: Report = None,
    arrays: Arrays = None,
    as_json: Json = False,
) -> None:
    """Estimate each arm's effect against the control."""
    piped, files = str(output) == "-", pairs(arrays, "--array", "NAME=FILE.npy")
    check_outputs([None if piped else output, report], [model_file, data, *files.values(), *study["files"]])
    model = load_for(model_file, study)
    if model.method == "network":
        raise InputError(
            f"effects needs a zero-shot model or a CTL model with a treatment, and {model_file} is a network."
        )
    table = table_for(model, data, files, study)
    control, times = study.get("control") if control is None else control, horizons(horizon) if horizon else None
    settings: dict[str, Any] = {
        "level": level,
        "by": listed(by or []),
        "new_study": new_study,
        "control": control,
        "horizon": times,
    }
    if report:
        write_report(whole := compare_arms(model, table, **settings), report, f"{model_file.name} on {data.name}")
        result = whole.effects
    else:
        result = model.effects(table, None if new_study else model.outcomes_in(table), **settings)
    for doubt in (line for check in checks_behind(model, result, new_study) for line in check.doubts()):
        warn(doubt)
    if output and not piped:
        write_csv(output, result)
    if as_json:
        print_json(result)
    elif piped:
        sys.stdout.write(csv_text(result))
    else:
        print_blocks(effect_blocks(result))
        print_written([output, report])
        print_next(*[("add --report FILE.html for the participants, a forest plot and methods.", [])] * (not report))
