"""`ctlmeta predict`, `ctlmeta impute` and `ctlmeta inspect`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ctlmeta.data.output.writing import check_outputs
from ctlmeta.data.study import Study
from ctlmeta.errors import InputError
from ctlmeta.report.text.cells import Table
from ctlmeta.report.text.facts import in_words, summary_blocks
from ctlmeta_cli.flags import Arrays, Data, Json, Level, ModelFile, horizons, listed, pairs, reading_flags
from ctlmeta_cli.printing import print_blocks, print_json
from ctlmeta_cli.running import command
from ctlmeta_cli.steps import print_written
lazy from ctlmeta.data.output.csv_output import csv_text, write_csv
lazy from ctlmeta.estimators.storage.contents import contents, inventory
lazy from ctlmeta.estimators.storage.loading import load
lazy from ctlmeta.estimators.studies import load_for, predict_file, table_for
lazy from ctlmeta.report.text.benefits import equation_tables

app = typer.Typer()

Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE.csv", help="Write here, not to the screen.")
]


@command(app, "predict model.ctlm data.csv -o predictions.csv")
@reading_flags
def predict(
    model_file: ModelFile,
    data: Data,
    study: Study,
    output: Output = None,
    under: Annotated[
        str | None,
        typer.Option(metavar="GROUP|all", help="Zero-shot: predict everyone in this group, from pre columns."),
    ] = None,
    horizon: Annotated[
        list[str] | None, typer.Option(metavar="TIMES", help="Report risks at these times, not the model's own.")
    ] = None,
    level: Level = 0.9,
    keep: Annotated[list[str] | None, typer.Option(metavar="COLS", help="Also copy these columns of DATA.")] = None,
    arrays: Arrays = None,
    as_json: Json = False,
) -> None:
    """Predict each row, with intervals or probabilities."""
    files, output = pairs(arrays, "--array", "NAME=FILE.npy"), None if str(output) == "-" else output
    check_outputs([output], [model_file, data, *files.values(), *study["files"]])
    model = load_for(model_file, study)
    if under is not None and model.method != "zeroshot":
        raise InputError(f"--under needs a zero-shot model, and {model_file} is a {model.method} model.")
    if horizon and model.method == "network":
        raise InputError(f"--horizon needs a model of a censored time, and {model_file} is a network.")
    # A study file may serve several models, so its horizon counts only for one that has a time.
    times = horizons(horizon) if horizon else study.get("horizon") if getattr(model, "event", None) else None
    given = {"level": level, "under": under, "horizon": times}
    settings = {name: value for name, value in given.items() if value is not None}
    result = predict_file(model, data, files, study, listed(keep or []), **settings)
    if output:
        write_csv(output, result)
    if as_json:
        print_json(result.astype(object).where(result.notna(), None))
    elif output:
        print_written([output], first=True)
    else:
        sys.stdout.write(csv_text(result))


@command(app, "impute model.ctlm data.csv -m 20 -o imputed.csv")
@reading_flags
def impute(
    model_file: ModelFile,
    data: Data,
    study: Study,
    output: Output = None,
    tables: Annotated[int, typer.Option("--tables", "-m", metavar="N", help="How many completed tables.")] = 20,
    control: Annotated[
        str | None, typer.Option(metavar="GROUP", help="The group that you will compare the others with.")
    ] = None,
    new_study: Annotated[bool, typer.Option("--new-study", help="DATA is another trial, without outcomes.")] = False,
) -> None:
    """Draw completed tables for multiple imputation."""
    output = None if str(output) == "-" else output
    check_outputs([output], [model_file, data, *study["files"]])
    model = load_for(model_file, study)
    if model.method != "zeroshot":
        raise InputError(f"impute needs a zero-shot model, and {model_file} is a {model.method} model.")
    control = study.get("control") if control is None else control
    result = model.impute(table_for(model, data, None, study), None, tables, control, new_study)
    if output:
        write_csv(output, result)
        print_written([output], first=True)
    else:
        sys.stdout.write(csv_text(result))


@command(app, "equation model.ctlm -o equation.csv")
def equation(model_file: ModelFile, output: Output = None, level: Level = 0.95, as_json: Json = False) -> None:
    """Show a model as a table from which a reader can predict."""
    check_outputs([None if str(output) == "-" else output], [model_file])
    model = load(model_file)
    if model.method != "ctl":
        raise InputError(f"equation needs a CTL model, and {model_file} is a {model.method} model.")
    result = model.equation(level)
    if output and str(output) != "-":
        write_csv(output, result)
    if as_json:
        print_json(result)
    elif str(output) == "-":
        sys.stdout.write(csv_text(result))
    elif output:
        print_written([output], first=True)
    else:
        print_blocks(equation_tables(result, None))


@command(app, "inspect model.ctlm")
def inspect(
    model_file: ModelFile,
    everything: Annotated[bool, typer.Option("--everything", help="Print every value in the file, as JSON.")] = False,
    as_json: Json = False,
) -> None:
    """Show what a model file holds."""
    if everything:
        return print_json(contents(model_file))
    summary, held = load(model_file).summary(), inventory(model_file)
    if as_json:
        return print_json(summary | {"contents": held})
    rows = [list(map(in_words, each.values())) for each in held]
    note = "That is all of it; --everything prints each value."
    return print_blocks([*summary_blocks(summary), Table("", ["The file holds", "Numbers", "Texts"], rows, note)])
