"""`ctlmeta archetypes`."""

from pathlib import Path
from typing import Annotated

import typer

from ctlmeta.data.study import Study
from ctlmeta.errors import InputError
from ctlmeta.options import CTLOptions
from ctlmeta.report.text.cells import Table
from ctlmeta.report.text.facts import in_words
from ctlmeta_cli.flags import Arrays, Data, Json, pairs, study_flags
from ctlmeta_cli.printing import print_blocks, print_json
from ctlmeta_cli.running import command
from ctlmeta_cli.steps import print_next
lazy from ctlmeta.estimators.studies import load_for, study_archetypes, table_for

app = typer.Typer()


@command(app, 'archetypes cohort.csv --context patient=age,sex --context "labs=lab_*"')
@study_flags(CTLOptions, only=("id", "subject", "context", "predictors", "recipe", "random_state"))
def archetypes(
    data: Data,
    study: Study,
    model_file: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="Count on this model's coefficients.")
    ] = None,
    epsilon: Annotated[
        float, typer.Option(metavar="X", min=0, max=1, help="Distance allowed, as a share of the diameter.")
    ] = 0.1,
    arrays: Arrays = None,
    as_json: Json = False,
) -> None:
    """Count archetypes, from the context or from a fitted model."""
    if model_file is None:
        estimate = study_archetypes(data, study, epsilon)
    elif (model := load_for(model_file, study)).method == "zeroshot":
        raise InputError(f"{model_file} is a zero-shot model, which has no archetypes.")
    else:
        estimate = model.count_archetypes(
            table_for(model, data, pairs(arrays, "--array", "NAME=FILE.npy"), study), epsilon
        )
    if as_json:
        return print_json(estimate.to_dict())
    rows = [
        list(map(in_words, (row.epsilon, row.count, row.hausdorff, row.gamma))) for row in estimate.curve.itertuples()
    ]
    note = "The distance is a share of the diameter. Γ is the share of samples outside the hull."
    table = Table("", ["ε", "Count", "Hausdorff distance", "Γ"], rows, note)
    print_blocks([f"Archetypes at ε = {epsilon:g}: {estimate.count}", table])
    if model_file is None and len(study["context"]) == 1:
        print_next(("One modality always gives 2. To learn more, fit a model and count with --model.", []))
    return None
