"""`ctlmeta evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ctlmeta.data.study import Study
from ctlmeta.data.writing import check_outputs
from ctlmeta.options import METHODS
from ctlmeta_cli.flags import Command, Data, Json, parameter, split, study_flags, with_parameters
from ctlmeta_cli.printing import print_json, print_text
from ctlmeta_cli.results import Report, print_tables, print_verdict
from ctlmeta_cli.running import command

app = typer.Typer(
    help="Score a model beside tuned baselines, on held-out rows.",
    epilog="Example: ctlmeta evaluate ctl data.csv --study study.toml --report report.html",
    no_args_is_help=True,
)

_PANEL = "Evaluation"
_HELP = {
    "zeroshot": "Hide each measured group's targets in turn, and predict them.",
    "ctl": "Cross-validate per-sample linear models beside population and per-cluster ones.",
    "network": "Cross-validate per-sample networks beside population and per-cluster ones.",
}
_WAYS = {
    "folds": (int, "N", "Number of folds; 5 unless given."),
    "repeats": (int, "N", "Deals of the folds; 2 up to 1,000 rows, else 1."),
    "split": (str, "COL|X", "A train/test column, or the share to hold out."),
    "site": (str, "COL", "Hold out one value of this column at a time."),
    "test": (Path, "FILE", "Hold out the rows of this other table."),
}


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=_PANEL)


Baselines = Annotated[list[str] | None, _option("NAMES", "quick, all (adds forests and boosting) or names.")]
By = Annotated[list[str] | None, _option("COLS", "Also score the subgroups of these columns.")]
Kept = Annotated[list[str] | None, _option("GROUPS", "Groups or sites that are always trained on.")]
Level = Annotated[float, _option("X", "Coverage of the prediction intervals.")]


def _with_ways(function: Command, method: str) -> Command:
    """Zero-shot has one way to hold rows out, so it shows none of these flags."""
    added = [
        parameter(name, kind | None, None, f"--{name}", metavar=metavar, help=help, rich_help_panel=_PANEL)
        for name, (kind, metavar, help) in _WAYS.items()
        if method != "zeroshot"
    ]
    return with_parameters(lambda **given: function(**given), function, added, without=["ways"])


def _share_or_column(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


def _add(method: str, help: str) -> None:
    def run(
        data: Data,
        study: Study,
        report: Report = None,
        baselines: Baselines = None,
        by: By = None,
        never_hold_out: Kept = None,
        level: Level = 0.9,
        as_json: Json = False,
        **ways: Any,
    ) -> None:
        check_outputs([report], [data, ways.get("test"), *study["files"]])
        from ctlmeta.estimators.studies import open_study
        from ctlmeta.evaluation import evaluate
        from ctlmeta.report.score_tables import evaluation_tables

        opened = open_study(method, data, study)
        if ways.get("test"):
            ways["test"] = open_study(method, ways["test"], study)[1:]
        if ways.get("split"):
            ways["split"] = _share_or_column(ways["split"])
        # A study file may serve several methods, so its groups count only where groups or sites are held out.
        kept = study.get("never_hold_out") if method == "zeroshot" or ways["site"] else None
        result = evaluate(
            *opened,
            baselines=split(baselines or ["quick"]),
            by=split(by or []),
            never_hold_out=split(never_hold_out) if never_hold_out else kept,
            level=level,
            explained=report is not None,
            **ways,
        )
        if as_json:
            print_json(result.to_dict())
        else:
            print_verdict(result)
            print_tables(evaluation_tables(result, full=False))
            print()
            print_text("Assumptions: " + " ".join(result.assumptions))
        if report:
            from ctlmeta.report import write_report

            write_report(result, report, title=data.name)

    flagged = study_flags(METHODS[method], targets=method != "network")(_with_ways(run, method))
    example = f"evaluate {method} data.csv --study study.toml --report report.html"
    command(app, example, fits=True, name=method, help=help)(flagged)


for _method, _help in _HELP.items():
    _add(_method, _help)
