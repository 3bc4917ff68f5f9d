"""`ctlmeta train`."""

import typer

from ctlmeta.data.output.writing import check_outputs
from ctlmeta.data.study import Study
from ctlmeta.options import METHODS
from ctlmeta_cli.flags import Data, Json, Level, ModelOutput, study_flags, without
from ctlmeta_cli.printing import print_blocks, print_json
from ctlmeta_cli.running import command
from ctlmeta_cli.steps import Step, print_next, reading_again
lazy from ctlmeta.estimators.studies import open_study
lazy from ctlmeta.evaluation.explaining.effect_checks import any_effects
lazy from ctlmeta.report.text.fits import fit_blocks, saved

app = typer.Typer(
    help="Fit a model and save it, for the commands below.",
    epilog="Example: ctlmeta train ctl data.csv --study study.toml -o model.ctlm",
    no_args_is_help=True,
)

_HELP = {
    "zeroshot": (
        "Learn to predict targets for groups in which they were not measured.",
        "trial.csv --study study.toml",
    ),
    "ctl": (
        "Learn one linear model for each sample, chosen by its context.",
        'data.csv --target y --predictors "g*" --context c=age',
    ),
    "network": (
        "Learn one network of the variables for each sample, chosen by its context.",
        'data.csv --variables "g*" --context c=age,sex',
    ),
}


def _add(method: str, help: str, example: str) -> None:
    @command(app, f"train {method} {example} -o model.ctlm", fits=True, name=method, help=help)
    @study_flags(METHODS[method], targets=method != "network")
    @without(*[] if method == "zeroshot" else ["level"])
    def train(data: Data, output: ModelOutput, study: Study, as_json: Json = False, level: Level = 0.9) -> None:
        check_outputs([output], [data, *study["files"]])
        opened = open_study(method, data, study)
        model = opened.fit()
        model.save(output)
        summary = model.summary() | {"model": str(output)}
        if method == "zeroshot":
            summary["group_means"] = model.group_means(opened.table, opened.y, level)
        if method == "zeroshot" or summary.get("treatment"):
            summary["effects"] = any_effects(model, opened.table, opened.y)
        if as_json:
            return print_json(summary)
        print_blocks([*fit_blocks(summary, getattr(model, "checks_", ())), saved(summary)])
        return print_next(*_steps(method, [output, data, *reading_again(study)], len(summary.get("effects", ())) > 0))


def _steps(method: str, files: list[object], arms: bool) -> list[Step]:
    command, purpose = (
        ("effects", "get every effect, on a page") if arms else ("explain", "see what the model does, on a page")
    )
    return [
        (f"{purpose} with figures and methods.", [command, *files, "--report", f"{command}.html"]),
        (f"`ctlmeta evaluate {method}`, given the same columns, tests it on held-out rows.", []),
    ]


for _method, _texts in _HELP.items():
    _add(_method, *_texts)
