"""One self-contained HTML page for an evaluation, an explanation or a table of effects."""

import base64
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from ctlmeta.data.output.writing import PathLike, write_bytes
from ctlmeta.evaluation import Evaluation, Explanation, Validation
from ctlmeta.progress import track
from ctlmeta.report import style, tables
from ctlmeta.report.benefit_figures import check_plots, treatment_plots
from ctlmeta.report.benefit_tables import check_tables, equation_tables
from ctlmeta.report.effect_figures import forest
from ctlmeta.report.effect_tables import effect_tables
from ctlmeta.report.group_figures import group_plots
from ctlmeta.report.model_figures import model_plots
from ctlmeta.report.model_tables import explanation_tables
from ctlmeta.report.score_figures import calibration_plots, score_plots
from ctlmeta.report.score_tables import evaluation_tables, hidden_mean_tables
from ctlmeta.report.validation_tables import validation_tables

Result: TypeAlias = Evaluation | Explanation | pd.DataFrame  # the last from a model's `effects`

_COUNTS = {
    "rows": "Rows",
    "subjects": "Subjects",
    "with_target": "Rows with a target",
    "held_out": "Rows held out and scored",
    "fitted_to": "Rows the model was fitted to",
}


def figures(result: Result) -> dict[str, Figure]:
    """The report's figures by name, to save or restyle."""
    parts = [result] if isinstance(result, pd.DataFrame) else filter(None, _parts(result))
    return {plot.name: plot.figure for plot in chain(_treatment_plots(result), *map(_plots, parts))}


def render(result: Result, title: str = "", cautions: Sequence[str] = ()) -> str:
    """The page as text, with any `cautions` at its top. It loads nothing and runs no script."""
    environment = Environment(
        loader=PackageLoader("ctlmeta.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals |= {"title": title, "cautions": cautions}
    if isinstance(result, pd.DataFrame):
        return environment.get_template("effects.html").render(tables=effect_tables(result), images=_images(result))
    if isinstance(result, Validation):
        parts = {"tables": validation_tables(result), "images": _images(result)}
        columns = tables.column_table(result.columns, result.counts["rows"])
        return environment.get_template("validation.html").render(result=result, columns=columns, **parts)
    evaluation, explanation = _parts(result)
    return environment.get_template("report.html").render(
        result=result,
        evaluation=evaluation,
        explanation=explanation,
        counts={_COUNTS[name]: f"{count:,}" for name, count in result.counts.items()},
        columns=tables.column_table(result.columns, result.counts["rows"]),
        group_tables=[
            *(effect_tables(explanation.groups.effects) if explanation and explanation.groups else ()),
            *(tables.group_tables(explanation.groups.means) if explanation and explanation.groups else ()),
            *(hidden_mean_tables(evaluation) if evaluation else ()),
        ],
        treatment_tables=[
            *(effect_tables(explanation.treatment.effects) if explanation and explanation.treatment else ()),
            *check_tables(evaluation.benefit if evaluation else None),
        ],
        treatment_images=list(_drawn(_treatment_plots(result))),
        equation_tables=list(equation_tables(explanation.equation if explanation else None)),
        score_tables=list(evaluation_tables(evaluation)) if evaluation else [],
        score_images=list(_images(evaluation)),
        model_tables=list(explanation_tables(explanation, drawn=True)) if explanation else [],
        model_images=list(_images(explanation)),
    )


def write_report(result: Result, path: PathLike, title: str = "", cautions: Sequence[str] = ()) -> None:
    """Write the page. For every figure, evaluate with `explained=True`."""
    write_bytes(path, render(result, title, cautions).encode(errors="replace"))


def _parts(result: Evaluation | Explanation) -> tuple[Evaluation | None, Explanation | None]:
    return (result, result.explanation) if isinstance(result, Evaluation) else (None, result)


@style.styled()
def _plots(result: Result) -> list[style.Plot]:
    if isinstance(result, pd.DataFrame):
        return [forest(result)]
    if isinstance(result, Evaluation):
        return list((calibration_plots if isinstance(result, Validation) else score_plots)(result))
    return [*(group_plots(result.groups) if result.groups else ()), *model_plots(result)]


@style.styled()
def _treatment_plots(result: Result) -> list[style.Plot]:
    evaluation, own = (None, None) if isinstance(result, pd.DataFrame) else _parts(result)
    found = treatment_plots(own.treatment, own.contexts) if own and own.treatment else ()
    return [*found, *check_plots(evaluation.benefit if evaluation else None)]


def _images(result: Result | None) -> Iterator[dict[str, Any]]:
    return _drawn([] if result is None else _plots(result))


def _drawn(plots: list[style.Plot]) -> Iterator[dict[str, Any]]:
    for plot in track(plots, "Drawing") if plots else ():
        yield {"name": plot.name, "caption": plot.caption, "data": base64.b64encode(style.svg(plot.figure)).decode()}
