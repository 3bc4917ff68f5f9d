"""`ctlmeta evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ctlmeta.data.output.writing import check_outputs
from ctlmeta.data.study import Study
from ctlmeta.options import METHODS
from ctlmeta_cli.flags import Data, Json, Level, Report, listed, study_flags, without
from ctlmeta_cli.help_pages import SPLITS
from ctlmeta_cli.printing import print_blocks, print_json
from ctlmeta_cli.running import command
from ctlmeta_cli.steps import print_next, print_written
lazy from ctlmeta.estimators.studies import open_study
lazy from ctlmeta.evaluation import evaluate
lazy from ctlmeta.report import write_report
lazy from ctlmeta.report.text.briefs import evaluation_blocks

app = typer.Typer(
    help="Score a method beside tuned baselines, on held-out rows.",
    epilog="Example: ctlmeta evaluate ctl data.csv --study study.toml --report report.html",
    no_args_is_help=True,
)

_PANEL = "Evaluation"
_HELP = {
    "zeroshot": "Hide each measured group's targets in turn, and predict them.",
    "ctl": "Cross-validate per-sample linear models beside population and cluster ones.",
    "network": "Cross-validate per-sample networks beside population and per-cluster ones.",
}


def _option(metavar: str, help: str, panel: str = _PANEL) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=panel)


Baselines = Annotated[list[str] | None, _option("NAMES", "quick, all (adds forests and boosting) or names.")]
By = Annotated[list[str] | None, _option("COLS", "Also score the subgroups of these columns.")]
Folds = Annotated[int | None, _option("N", "Number of folds; 5 unless given.")]
Repeats = Annotated[int | None, _option("N", "Deals of the folds; 2 up to 1,000 rows, else 1.", SPLITS)]
Split = Annotated[str | None, _option("COL|X", "A train/test column, or the share to hold out.")]
Site = Annotated[str | None, _option("COL", "Hold out one value of this column at a time.")]
Test = Annotated[Path | None, _option("FILE", "Hold out the rows of this other table.")]
Kept = Annotated[list[str] | None, _option("GROUPS", "Groups or sites that are always trained on.", SPLITS)]


def _share_or_column(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


def _show(result: Any, by: list[str], as_json: bool, report: Path | None, title: str) -> None:
    if as_json:
        print_json(result.to_dict())
    else:
        print_blocks(evaluation_blocks(result, by))
    if report:
        write_report(result, report, title=title)
    if not as_json:
        print_written([report])
        print_next(
            *[("add --report FILE.html for calibration, subgroups, assumptions and methods.", [])] * (not report)
        )


def _add(method: str, help: str) -> None:
    example = f"evaluate {method} data.csv --study study.toml --report report.html"

    @command(app, example, fits=True, name=method, help=help)
    @study_flags(METHODS[method], targets=method != "network")
    # Zero-shot has one way to hold rows out.
    @without(*["folds", "repeats", "split", "site", "test"] if method == "zeroshot" else [])
    def run(
        data: Data,
        study: Study,
        report: Report = None,
        baselines: Baselines = None,
        by: By = None,
        never_hold_out: Kept = None,
        level: Level = 0.9,
        as_json: Json = False,
        folds: Folds = None,
        repeats: Repeats = None,
        split: Split = None,
        site: Site = None,
        test: Test = None,
    ) -> None:
        check_outputs([report], [data, test, *study["files"]])
        opened = open_study(method, data, study)
        # A study file may serve several methods, so its groups count only where groups or sites are held out.
        kept = study.get("never_hold_out") if method == "zeroshot" or site else None
        result = evaluate(
            *opened,
            baselines=listed(baselines or ["quick"]),
            by=listed(by or []),
            never_hold_out=listed(never_hold_out) if never_hold_out else kept,
            level=level,
            explained=report is not None,
            folds=folds,
            repeats=repeats,
            split=_share_or_column(split) if split else None,
            site=site,
            test=open_study(method, test, study)[1:] if test else None,
        )
        _show(result, listed(by or []), as_json, report, data.name)


for _method, _help in _HELP.items():
    _add(_method, _help)
