"""`ctlmeta explain`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ctlmeta.data.output.writing import check_outputs
from ctlmeta.data.study import Study
from ctlmeta_cli.flags import Arrays, Data, Json, Level, ModelFile, Report, pairs, reading_flags
from ctlmeta_cli.printing import print_blocks, print_json
from ctlmeta_cli.running import command
from ctlmeta_cli.steps import print_next, print_written
lazy from ctlmeta.data.output.csv_output import write_csv
lazy from ctlmeta.estimators.studies import load_for, table_for
lazy from ctlmeta.evaluation import explanation
lazy from ctlmeta.report import write_report
lazy from ctlmeta.report.text.briefs import explanation_blocks
lazy from ctlmeta.report.text.coefficients import breakdown_tables

app = typer.Typer()


@command(app, "explain model.ctlm data.csv --report report.html")
@reading_flags
def explain(
    model_file: ModelFile,
    data: Data,
    study: Study,
    report: Report = None,
    coefficients: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write each row's id and coefficients or edges.")
    ] = None,
    row: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The data row to break down; else one at random.")
    ] = None,
    embedding: Annotated[
        Literal["pca", "umap"], typer.Option(metavar="pca|umap", help="Of the map; umap needs the extra.")
    ] = "pca",
    show_ids: Annotated[bool, typer.Option("--show-ids", help="Name that row by its id.")] = False,
    level: Level = 0.9,
    arrays: Arrays = None,
    as_json: Json = False,
) -> None:
    """Show a model's coefficients, and what changes them."""
    files = pairs(arrays, "--array", "NAME=FILE.npy")
    check_outputs([report, coefficients], [model_file, data, *files.values(), *study["files"]])
    model = load_for(model_file, study)
    table = table_for(model, data, files, study)
    result = explanation.explain(model, table, row=row and row - 1, embedding=embedding, show_ids=show_ids, level=level)
    if coefficients:
        write_csv(coefficients, explanation.coefficient_columns(model, table))
    if as_json:
        print_json(result.to_dict())
    else:
        print_blocks([*(breakdown_tables(result) if row else ()), *explanation_blocks(result)])
    if report:
        write_report(result, report, title=f"{model_file.name} on {data.name}")
    if not as_json:
        print_written([coefficients, report])
        print_next(*[("add --report FILE.html for the figures, the participants and methods.", [])] * (not report))
