"""A validation as text."""

from collections.abc import Iterator

from ctlmeta.evaluation.scores.metrics import metric, split_key
from ctlmeta.evaluation.splits.contenders import MEAN, UNCHANGED
from ctlmeta.evaluation.validation import Validation
from ctlmeta.report.text.cells import Table
from ctlmeta.report.text.scores import by_score, estimate_cell, score_name

_IDEAL = {"calibration_slope": 1, "observed_expected": 1, "total_ratio": 1, "calibration_intercept": 0, "mean_error": 0}
_FITTED = (
    "Each row's recalibration was fitted to other rows of this table. That blurs its ranking a little, and makes its "
    "calibration here good by design."
)


def overall_tables(validation: Validation) -> Iterator[Table]:
    overall = validation.scores[validation.scores["by"] == ""]
    for outcome in validation.outcomes:
        scores = overall[overall["target"] == outcome.name]
        title = f"{outcome.title}: {scores['rows'].iloc[0]:,} rows, with 95% confidence intervals"
        table = by_score(validation, outcome, scores[scores["model"] != MEAN], title)
        (loss,) = scores[(scores["model"] == MEAN) & (scores["metric"] == outcome.loss_name)].itertuples()
        mean = f"{metric(outcome.loss_name).label} is {estimate_cell(loss)} for this table's mean."
        yield table._replace(note=" ".join(filter(None, [mean, table.note, _FITTED])))


def misses(validation: Validation) -> Iterator[str]:
    """Each of several targets' own verdict, and miscalibration, which often shows before it clearly adds error."""
    scores, several = validation.scores, len(validation.outcomes) > 1
    for outcome in validation.outcomes:
        own = scores[(scores["by"] == "") & (scores["model"] == UNCHANGED) & (scores["target"] == outcome.name)]
        ideal = own["metric"].map(lambda key: _IDEAL.get(split_key(key)[0])).astype(float)
        missed = own["metric"][(own["lower"] > ideal) | (own["upper"] < ideal)]
        names = "; ".join(score_name(validation, key) for key in missed)
        said = [f"{outcome.title}: {validation.verdicts[outcome.name].sentences[0]}"] * several
        said += [f"The model seems miscalibrated here. These intervals exclude the ideal: {names}."] * bool(names)
        if said:
            yield " ".join(said)
