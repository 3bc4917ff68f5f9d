"""`ctlmeta train`."""

import typer

from ctlmeta.data.output.writing import check_outputs
from ctlmeta.data.study import Study
from ctlmeta.options import METHODS
from ctlmeta_cli.flags import Data, Json, Level, ModelOutput, study_flags, without
from ctlmeta_cli.printing import print_facts, print_json, print_text
from ctlmeta_cli.results import print_tables, with_outcomes
from ctlmeta_cli.running import command

app = typer.Typer(
    help="Fit a model and save it.",
    epilog="Example: ctlmeta train ctl data.csv --study study.toml -o model.ctlm",
    no_args_is_help=True,
)

_HELP = {
    "zeroshot": (
        "Learn to predict targets for groups in which they were not measured.",
        'trial.csv --group arm --target score --pre "age,*_pre" --post "*_post"',
    ),
    "ctl": (
        "Learn one linear model for each sample, chosen by its context.",
        'cohort.csv --target y --predictors "gene_*" --context clinical=age,sex',
    ),
    "network": (
        "Learn one network of the variables for each sample, chosen by its context.",
        'cohort.csv --variables "gene_*" --context clinical=age,sex',
    ),
}
_SHOWN = ("rows", "targets", "unmeasured", "kind", "tuned")


def _add(method: str, help: str, example: str) -> None:
    @command(app, f"train {method} {example} -o model.ctlm", fits=True, name=method, help=help)
    @study_flags(METHODS[method], targets=method != "network")
    @without(*[] if method == "zeroshot" else ["level"])
    def train(data: Data, output: ModelOutput, study: Study, as_json: Json = False, level: Level = 0.9) -> None:
        check_outputs([output], [data, *study["files"]])
        from ctlmeta.estimators.studies import open_study
        from ctlmeta.evaluation.explaining.groups import any_effects
        from ctlmeta.report.effect_tables import headline_tables
        from ctlmeta.report.tables import group_tables

        opened = open_study(method, data, study)
        model = opened.fit()
        model.save(output)
        summary = model.summary() | {"model": str(output)}
        if method == "zeroshot":
            summary["group_means"] = model.group_means(opened.table, opened.y, level)
            summary["effects"] = any_effects(model, opened.table, opened.y, level)
        elif summary.get("treatment"):
            summary["effects"] = any_effects(model, opened.table, opened.y, 0.95)
        if as_json:
            return print_json(summary)
        facts = with_outcomes(summary)
        print_facts({name: facts[name] for name in (*_SHOWN, "model") if facts.get(name)})
        print_tables(group_tables(summary["group_means"]) if "group_means" in summary else ())
        print_tables(headline_tables(summary["effects"]) if "effects" in summary else ())
        for note in summary["notes"]:
            print()
            print_text(note)
        return None


for _method, _texts in _HELP.items():
    _add(_method, *_texts)
