"""Commands on models from other sites: `ctlmeta combine` and `ctlmeta validate`."""

from pathlib import Path
from typing import Annotated

import typer

from ctlmeta.data.output.writing import check_outputs
from ctlmeta.data.study import Study, read_study, study_files
from ctlmeta.errors import warn
from ctlmeta.options import Options
from ctlmeta_cli.flags import Arrays, Data, Json, Level, ModelOutput, Report, horizons, listed, pairs, study_flags
from ctlmeta_cli.printing import print_blocks, print_json
from ctlmeta_cli.running import command
from ctlmeta_cli.steps import print_next, print_written
lazy import ctlmeta
lazy from ctlmeta import evaluation
lazy from ctlmeta.data.output.csv_output import write_csv
lazy from ctlmeta.estimators.studies import open_frozen, open_sites
lazy from ctlmeta.evaluation.explaining.site_effects import SiteFindings
lazy from ctlmeta.report import write_report
lazy from ctlmeta.report.text.briefs import validation_blocks
lazy from ctlmeta.report.text.fits import saved
lazy from ctlmeta.report.text.sites import site_blocks

app = typer.Typer()

Frozen = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model file, or a published score in FILE.toml.", show_default=False)
]


@command(app, "combine leeds.ctlm york.ctlm hull.ctlm -o all.ctlm")
def combine(
    output: ModelOutput,
    models: Annotated[
        list[Path] | None, typer.Argument(metavar="MODEL...", help="The sites' CTL model files.", show_default=False)
    ] = None,
    study: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Its upstreams are sites too, with their names mapped.")
    ] = None,
    same_units: Annotated[
        list[str] | None, typer.Option(metavar="COLS", help="Columns that only seem to be in other units.")
    ] = None,
    differences: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write each effect at each site, with its interval.")
    ] = None,
    report: Report = None,
    level: Level = 0.95,
    as_json: Json = False,
) -> None:
    """Make one model of several sites' files, and compare them."""
    keys = read_study(study) if study else {}
    check_outputs([output, differences, report], [*(models or ()), study, *study_files(keys)])
    model = ctlmeta.combine(open_sites(models or [], keys), listed(same_units or []) or keys.get("same_units"))
    sites, summary = SiteFindings.of(model, level), model.summary() | {"model": str(output)}
    model.save(output)
    for caution in sites.cautions:
        warn(caution)
    if differences:
        write_csv(differences, sites.effects)
    if report:
        write_report(ctlmeta.compare_sites(model, level), report, title=", ".join(sites.rows))
    if as_json:
        return print_json(summary | {"site_effects": sites.effects})
    print_blocks([*site_blocks(sites, summary["notes"]), saved(summary)])
    print_written([differences, report])
    return print_next(("test it on people whom no site has seen.", ["validate", output, "NEW_DATA"]))


@command(app, "validate model.ctlm new_patients.csv --report validation.html")
@study_flags(Options, only=["id", "subject"], targets=False)
def validate(
    model_file: Frozen,
    data: Data,
    study: Study,
    report: Report = None,
    by: Annotated[list[str] | None, typer.Option(metavar="COLS", help="Also score these columns' subgroups.")] = None,
    horizon: Annotated[
        list[str] | None, typer.Option(metavar="TIMES", help="Score risks at these times, not the model's own.")
    ] = None,
    level: Level = 0.9,
    arrays: Arrays = None,
    as_json: Json = False,
) -> None:
    """Score a saved model or a published score on new people."""
    files = pairs(arrays, "--array", "NAME=FILE.npy")
    check_outputs([report], [model_file, data, *files.values(), *study["files"]])
    model, table, options = open_frozen(model_file, data, files, study)
    times = horizons(horizon) if horizon else None
    result = evaluation.validate(model, table, by=listed(by or []), level=level, horizon=times, **options)
    if as_json:
        print_json(result.to_dict())
    else:
        print_blocks(validation_blocks(result, listed(by or [])))
    if report:
        write_report(result, report, title=f"{model_file.name} on {data.name}")
    if not as_json:
        steps = [f"to adapt it to these people, train with --upstream earlier={model_file}."] * (
            result.verdict.result == "worse"
        )
        steps += ["add --report FILE.html for calibration curves, subgroups and assumptions."] * (not report)
        print_written([report])
        print_next(*((step, []) for step in steps))
