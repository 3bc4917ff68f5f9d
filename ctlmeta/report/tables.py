"""Results as tables of text, the same in the terminal and on the page."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ctlmeta.evaluation.explanation import Explanation
from ctlmeta.evaluation.groups import LEVEL
from ctlmeta.evaluation.metrics import METRICS
from ctlmeta.evaluation.modifiers import ALPHA
from ctlmeta.evaluation.problem import Outcome
from ctlmeta.evaluation.results import Evaluation

_MOST_ROWS = 10
_MAIN = {"continuous": ("mae", "r2"), "network": ()}
_BY_LEVEL = ("r2", "auc", "mean_error", "coverage")
_NOTES = {
    "calibration_slope": "Calibration is perfect at slope 1 and intercept 0.",
    "mean_error": "Mean error is predicted less observed.",
    "group_mean_error": "Group-mean error is how far the mean of a held-out group or site is missed, on average.",
    "gap": "The gap is held-out less training error.",
}


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def number(value: float, like: float | None = None, signed: bool = False) -> str:
    """Three significant digits of `like`, or of the value itself."""
    if math.isnan(value):
        return "undefined"
    size = abs(value if like is None else like)
    if size and not 1e-5 <= size < 1e9:
        return f"{value:{'+' if signed else ''}.2e}"
    return f"{value:{'+' if signed else 'z'},.{max(2 - math.floor(math.log10(size or 1)), 0)}f}"


def interval(value: float, lower: float, upper: float, signed: bool = False, like: float | None = None) -> str:
    if math.isnan(value) or math.isnan(lower):
        return number(value, like, signed) + ("" if math.isnan(value) else " (no interval)")
    like = like or max(abs(value), (upper - lower) / 2)
    return "{} ({} to {})".format(*(number(each, like, signed) for each in (value, lower, upper)))


def cell_value(value: float) -> str:
    return "missing" if math.isnan(value) else f"{value:.4g}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def target_title(outcome: Outcome) -> str:
    return f"{outcome.name}={outcome.labels[1]}" if outcome.kind == "binary" else outcome.name


def evaluation_tables(evaluation: Evaluation, full: bool = True) -> Iterator[Table]:
    """Unless `full`, the second table of each target has the model and its best baseline only."""
    if len(evaluation.outcomes) > 1:
        errors = evaluation.verdict.errors
        note = "Each target's MSE or Brier score is counted in units of the mean's estimate, then averaged."
        rows = [[each.name, each.sees, interval(*errors[each.name], like=1)] for each in evaluation.contenders]
        yield Table("All targets", ["Model", "Sees", "Error"], rows, note)
    for outcome in evaluation.outcomes:
        scores = evaluation.scores[evaluation.scores["target"] == outcome.name]
        overall, verdict = scores[scores["by"] == ""], evaluation.verdicts[outcome.name]
        main = [outcome.loss_name, *_MAIN.get(outcome.kind, ("auc", "accuracy"))]
        yield _main(evaluation, outcome, overall, main)
        shown = overall if full else overall[overall["model"].isin([verdict.model, verdict.baseline])]
        yield _further(evaluation, outcome, shown[~shown["metric"].isin(main)])
        for by, part in scores[scores["by"] != ""].groupby("by", sort=False):
            yield _by_level(evaluation, outcome, str(by), part)


def explanation_tables(explanation: Explanation, drawn: bool = False) -> Iterator[Table]:
    """With `drawn`, the tables that would only repeat a figure are left out."""
    if groups := explanation.groups:
        rows = [
            [
                row.target,
                str(row.group),
                f"{row.rows:,}",
                f"{row.measured:,}",
                interval(row.mean, row.lower, row.upper),
                interval(row.difference, row.difference_lower, row.difference_upper, signed=True),
            ]
            for row in groups.means.itertuples()
        ]
        tested = "; ".join(f"{name} {p_value(p)}" for name, p in groups.anova.dropna().items())
        note = f"ANOVA between groups on measured values, p: {tested or 'undefined with under two measured groups'}."
        header = ["Target", "Group", "Rows", "Measured", "Mean", "Less the other groups'"]
        yield Table(f"Group means, with {LEVEL:.0%} intervals", header, rows, note)
        for output, tasks in () if drawn else groups.tasks.groupby("output", sort=False):
            top = tasks.sort_values("correlation", key=abs, ascending=False).head(5)
            rows = [[row.task, f"{row.correlation:+.2f}"] for row in top.itertuples()]
            yield Table(f"{output}: the strongest of {len(tasks)} chosen tasks", ["Task", "Correlation"], rows)
    for output, effects in explanation.effects.items():
        rows = [
            [
                str(row.Index),
                number(row.size),
                number(row.mean, signed=True),
                f"{number(row.low)} to {number(row.high)}" if row.variation else "the same for all",
                "none given" if math.isnan(row.error) else number(row.error),
            ]
            for row in effects.importance.head(_MOST_ROWS).itertuples()
        ]
        header = [
            "Edge" if explanation.networks else "Predictor",
            "Mean absolute, per SD",
            "Mean, per unit",
            "Middle 90% of samples",
            "Standard error",
        ]
        note = "Coefficients are shrunk toward zero" + (
            "." if explanation.networks else ", and adjusted for each other."
        )
        yield Table(f"{output}: the largest coefficients ({effects.unit})", header, rows, note)
    if len(weights := explanation.modality_weights) > 1 and not drawn:
        yield Table("Modality weights", ["Modality", "Weight"], [[str(n), f"{w:.2f}"] for n, w in weights.items()])
    if (tests := explanation.modifiers) is not None and len(tests):
        shown = tests.head(min(max((tests["adjusted_p"] < ALPHA).sum(), 5), 3 * _MOST_ROWS))
        rows = [
            [
                row.output,
                row.predictor,
                row.context,
                interval(row.change, row.lower, row.upper, True),
                p_value(row.adjusted_p),
            ]
            for row in shown.itertuples()
        ]
        header = ["Outcome", "Predictor", "Context", "Change in coefficient", "Corrected p"]
        note = (
            "The change is for one unit of the context. Its 95% interval is not corrected, and the strongest of many "
            f"estimates are too large: believe a row only if its corrected p is below {ALPHA}."
        )
        yield Table(f"Modifiers: the strongest {len(shown)} of {len(tests):,} tests", header, rows, note)


def breakdown_tables(explanation: Explanation) -> Iterator[Table]:
    for effects in explanation.effects.values():
        if (parts := effects.breakdown) is None:
            continue
        rows = [
            [str(name), cell_value(value), number(coefficient, signed=True), number(step, signed=True)]
            for name, value, coefficient, step in parts.head(_MOST_ROWS).itertuples()
        ]
        total = effects.start + parts["contribution"].sum()
        note = f"All contributions lead from {number(effects.start)}, at average predictors, to {number(total)}."
        header = ["Predictor", "Value", "Coefficient", "Contribution"]
        yield Table(f"{explanation.patient}: {effects.unit}", header, rows, note)


def column_table(columns: pd.DataFrame, rows: int, most: int = 25) -> Table:
    """The targets and the inputs with most gaps, then the rest counted by role."""
    gappy = columns[(columns["missing"] > 0) | (columns["role"] == "target")]
    listed = gappy.sort_values(
        ["role", "missing"], key=lambda c: c == "target" if c.name == "role" else c, ascending=False
    )
    listed = listed.head(most)
    lines = [[c.column, c.role, f"{c.missing:,} ({c.missing / rows:.1%})"] for c in listed.itertuples()]
    for role, rest in columns.drop(listed.index).groupby("role", sort=False):
        more = f" and {len(rest) - 6:,} more" if len(rest) > 6 else ""
        worst = rest["missing"].max()
        lines.append([", ".join(rest["column"][:6]) + more, str(role), f"at most {worst:,} each" if worst else "0"])
    return Table("Columns and missing values", ["Column", "Role", "Missing"], lines)


def _main(evaluation: Evaluation, outcome: Outcome, scores: pd.DataFrame, keys: list[str]) -> Table:
    verdict, cells, loss = evaluation.verdicts[outcome.name], _cells(scores, "model"), outcome.loss_name
    rows = [
        [
            each.name,
            each.sees,
            _estimate(cells[each.name, loss]),
            "best baseline" if each.name == verdict.baseline else _difference(cells[each.name, loss]),
            *(_estimate(cells[each.name, key]) for key in keys[1:]),
        ]
        for each in evaluation.contenders
    ]
    labels = [METRICS[key].label for key in keys]
    title = f"{target_title(outcome)}: {scores['rows'].iloc[0]:,} held-out rows, with 95% confidence intervals"
    own = [verdict.sentences[0]] if len(evaluation.outcomes) > 1 else []
    note = " ".join([*own, *_reasons(scores[scores["metric"].isin(keys)])])
    return Table(title, ["Model", "Sees", labels[0], "Less the best baseline's", *labels[1:]], rows, note)


def _further(evaluation: Evaluation, outcome: Outcome, scores: pd.DataFrame) -> Table:
    cells, keys = _cells(scores, "model"), list(scores["metric"].unique())
    if "group_mean_error" in keys:
        keys = [key for key in keys if key != "mean_error"]
    rows = [[name, *(_estimate(cells.get((name, key))) for key in keys)] for name in scores["model"].unique()]
    notes = [_NOTES[key] for key in keys if key in _NOTES]
    header = ["Model", *(_label(evaluation, key) for key in keys)]
    return Table(f"{target_title(outcome)}: further checks", header, rows, " ".join([*notes, *_reasons(scores)]))


def _by_level(evaluation: Evaluation, outcome: Outcome, by: str, scores: pd.DataFrame) -> Table:
    verdict, loss = evaluation.verdicts[outcome.name], outcome.loss_name
    own = scores[(scores["model"] == verdict.model) & scores["metric"].isin([loss, *_BY_LEVEL])]
    cells, keys = _cells(own, "level"), [key for key in own["metric"].unique() if key != loss]
    rows = [
        [
            level,
            f"{cells[level, loss].rows:,}",
            _estimate(cells[level, loss]),
            _difference(cells[level, loss]),
            *(_estimate(cells.get((level, key))) for key in keys),
        ]
        for level in own["level"].unique()
    ]
    header = [by, "Rows", METRICS[loss].label, f"Less {verdict.baseline}", *(_label(evaluation, key) for key in keys)]
    notes = [f"Each interval is for that {evaluation.protocol.unit} alone."] if by == evaluation.protocol.column else []
    title = f"{target_title(outcome)}: the {verdict.model} model by {by}"
    return Table(title, header, rows, " ".join([*notes, *_reasons(own)]))


def _cells(scores: pd.DataFrame, key: str) -> dict[tuple[str, str], Any]:
    return {(getattr(row, key), row.metric): row for row in scores.itertuples()}


def _label(evaluation: Evaluation, key: str) -> str:
    return f"{evaluation.level:.0%} interval coverage" if key == "coverage" else METRICS[key].label


def _estimate(row: Any) -> str:
    if row is None:
        return "none given"
    unitless = METRICS[row.metric].scale in ("share", "below one") or row.metric.startswith("calibration")
    like = 1 if unitless else row.estimate if METRICS[row.metric].scale == "positive" else None
    return interval(row.estimate, row.lower, row.upper, like=like)


def _difference(row: Any) -> str:
    like = max(abs(row.difference), abs(row.estimate) / 100)
    return interval(row.difference, row.difference_lower, row.difference_upper, signed=True, like=like)


def _reasons(scores: pd.DataFrame) -> list[str]:
    noted = scores[scores["note"] != ""]
    return list(
        dict.fromkeys(
            f"{METRICS[row.metric].label} is undefined where {row.note}."
            if math.isnan(row.estimate)
            else f"In places there are {row.note}."
            for row in noted.itertuples()
        )
    )
