"""Tables of a validation."""

from collections.abc import Iterator

import pandas as pd

from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.scores.metrics import OF_CLASS, metric, split_key
from ctlmeta.evaluation.splits.contenders import MEAN, RECALIBRATED, UNCHANGED
from ctlmeta.evaluation.validation import Validation
from ctlmeta.report.score_tables import estimate_cell, metric_label, reasons
from ctlmeta.report.tables import Table

_IDEAL = {"calibration_slope": 1, "observed_expected": 1, "total_ratio": 1, "calibration_intercept": 0, "mean_error": 0}
_FITTED = (
    "Each row's recalibration was fitted to other rows of this table. That blurs its ranking a little, and makes its "
    "calibration here good by design."
)


def validation_tables(validation: Validation) -> Iterator[Table]:
    for outcome in validation.outcomes:
        scores = validation.scores[validation.scores["target"] == outcome.name]
        # Those of one horizon go together.
        scores = scores.sort_values("metric", key=lambda keys: keys.map(_horizon), kind="stable")
        yield _overall(validation, outcome, scores[scores["by"] == ""])
        for by, part in scores[(scores["by"] != "") & (scores["model"] == UNCHANGED)].groupby("by", sort=False):
            yield _by_level(validation, outcome, str(by), part)


def _overall(validation: Validation, outcome: Outcome, scores: pd.DataFrame) -> Table:
    cells = {(row.metric, row.model): estimate_cell(row) for row in scores.itertuples()}
    keys, models = scores["metric"].unique(), (UNCHANGED, RECALIBRATED)
    rows = [[_named(validation, key), *(cells.get((key, name), "none given") for name in models)] for key in keys]
    loss = outcome.loss_name
    notes = [f"{metric(loss).label} is {cells[loss, MEAN]} for this table's mean."]
    notes += [*dict.fromkeys(filter(None, (metric(key).note for key in keys))), _FITTED]
    return Table(
        f"{outcome.title}: {scores['rows'].iloc[0]:,} rows, with 95% confidence intervals",
        ["Score", *models],
        rows,
        " ".join([*notes, *reasons(scores[scores["model"] != MEAN])]),
        [*validation.verdicts[outcome.name].sentences[: len(validation.outcomes) > 1], *_misses(validation, scores)],
    )


def _misses(validation: Validation, scores: pd.DataFrame) -> list[str]:
    """These often show before recalibration clearly lowers the error."""
    own = scores[scores["model"] == UNCHANGED]
    ideal = own["metric"].map(lambda key: _IDEAL.get(split_key(key)[0])).astype(float)
    missed = own["metric"][(own["lower"] > ideal) | (own["upper"] < ideal)]
    names = "; ".join(_named(validation, key) for key in missed)
    return [f"As it is, the model seems miscalibrated. These intervals exclude the ideal: {names}."] * bool(names)


def _by_level(validation: Validation, outcome: Outcome, by: str, scores: pd.DataFrame) -> Table:
    rows = [
        ["" if place else _named(validation, str(key)), row.level, f"{row.rows:,}", estimate_cell(row)]
        for key, part in scores.groupby("metric", sort=False)
        for place, row in enumerate(part.itertuples())
    ]
    title = f"{outcome.title}: the unchanged model by {by}"
    return Table(title, ["Score", by, "Rows", UNCHANGED], rows, " ".join(reasons(scores)))


def _horizon(key: str) -> float:
    return float(split_key(key)[1] or 0)


def _named(validation: Validation, key: str) -> str:
    horizon, label = split_key(key)[1], key.partition(OF_CLASS)[2]
    return metric_label(validation, key) + f" at {horizon}" * bool(horizon) + f", {label}" * bool(label)
