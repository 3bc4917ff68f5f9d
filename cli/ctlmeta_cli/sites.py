"""Commands on models from other sites: `ctlmeta combine` and `ctlmeta validate`."""

from pathlib import Path
from typing import Annotated

import typer

from ctlmeta.data.output.writing import check_outputs
from ctlmeta.data.study import Study, read_study, study_files
from ctlmeta.options import Options
from ctlmeta_cli.flags import Arrays, Data, Json, Level, ModelOutput, horizons, listed, pairs, study_flags
from ctlmeta_cli.printing import print_facts, print_json, print_text
from ctlmeta_cli.results import Report, print_tables
from ctlmeta_cli.running import command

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
    level: Level = 0.95,
    as_json: Json = False,
) -> None:
    """Make one model of several sites' files, and show how they differ."""
    keys = read_study(study) if study else {}
    check_outputs([output, differences], [*(models or ()), study, *study_files(keys)])
    import ctlmeta
    from ctlmeta.data.output.csv_output import write_csv
    from ctlmeta.estimators.studies import open_sites
    from ctlmeta.report.site_tables import site_effect_tables

    model = ctlmeta.combine(open_sites(models or [], keys), listed(same_units or []) or keys.get("same_units"))
    effects, summary = model.site_effects(level), model.summary() | {"model": str(output)}
    model.save(output)
    if differences:
        write_csv(differences, effects)
    if as_json:
        return print_json(summary | {"site_effects": effects})
    print_text(" ".join(summary["notes"]))
    print_tables(site_effect_tables(effects))
    print()
    return print_facts({name: summary[name] for name in ("sites", "rows", "model")})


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
    """Score a frozen model on new people, beside its recalibration."""
    files = pairs(arrays, "--array", "NAME=FILE.npy")
    check_outputs([report], [model_file, data, *files.values(), *study["files"]])
    from ctlmeta import evaluation
    from ctlmeta.estimators.studies import open_frozen
    from ctlmeta.report.validation_tables import validation_tables

    model, table, options = open_frozen(model_file, data, files, study)
    times = horizons(horizon) if horizon else None
    result = evaluation.validate(model, table, by=listed(by or []), level=level, horizon=times, **options)
    if as_json:
        print_json(result.to_dict())
    else:
        print_text(f"Verdict: {result.verdict}")
        print_tables(validation_tables(result))
        print()
        print_text("Assumptions: " + " ".join(result.assumptions))
    if report:
        from ctlmeta.report import write_report

        write_report(result, report, title=f"{model_file.name} on {data.name}")
