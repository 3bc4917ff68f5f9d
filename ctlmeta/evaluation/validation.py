"""`validate`: a frozen model or published score on a new table, beside its recalibration."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.data.output.plain import plain
from ctlmeta.errors import warn
from ctlmeta.estimators.threads import one_blas_thread
from ctlmeta.evaluation import model_wording, provenance, wording
from ctlmeta.evaluation.comparison import noted_warnings, row_counts
from ctlmeta.evaluation.frozen import Frozen
from ctlmeta.evaluation.participants import Participants
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores.resampling import Resampling
from ctlmeta.evaluation.scores.scoring import score_rows, subsets, usual_subgroups
from ctlmeta.evaluation.scores.verdicts import judge_frozen
from ctlmeta.evaluation.splits.baselines import LEVEL, LINE
from ctlmeta.evaluation.splits.contenders import MEAN, RECALIBRATED, UNCHANGED, Contender
from ctlmeta.evaluation.splits.held_out import HeldOut, Predictions
from ctlmeta.evaluation.splits.predicting import Predicted, recalibrated
from ctlmeta.evaluation.splits.protocols import Protocol, in_folds
from ctlmeta.options import Columns, check_level

_CONTENDERS = (
    Contender(UNCHANGED, "its own inputs"),
    Contender(RECALIBRATED, "its prediction", LINE),
    Contender(MEAN, "nothing", "mean"),
)
_FOLDS = 10
_ENOUGH = 100  # of the rarest class, or events, by the usual rule


@dataclass(frozen=True, repr=False)
class Validation(Evaluation):
    """An `Evaluation` whose models are "unchanged", "recalibrated" and "mean". Differences are from the second.

    Attributes
    ----------
    cautions
        Reasons to doubt the scores, such as an overlap with the training rows.
    """

    cautions: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Validation: {self.verdict.sentences[0]}>"

    @property
    def calibration(self) -> pd.DataFrame:
        """The unchanged model's calibration curves: for each `outcome`, bins' `predicted` and `observed` means."""
        found = []
        for outcome in self.outcomes:
            result = self.predictions[outcome.name][UNCHANGED]
            own, values = outcome.take(result.tested), result.values[:, result.tested]
            bins = {name: own.curves(values, code).calibration for code, name in outcome.events.items()}
            bins = bins or {outcome.name: own.agreement(values[0, :, 0])}
            found += [part.assign(outcome=name) for name, part in bins.items()]
        return pd.concat(found, ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        found = {key: value for key, value in super().to_dict().items() if key not in ("hidden_means", "settings")}
        return found | plain({"cautions": self.cautions, "calibration": self.calibration})


@one_blas_thread
def validate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    by: Columns = None,
    level: float = 0.9,
    horizon: Any = None,
    random_state: int = 0,
    **options: Any,
) -> Validation:
    """Score a model as it is on people whom it has not seen. The model's own training table is refused.

    Parameters
    ----------
    model
        A fitted ctlmeta model with targets, or a `RiskScore`. An `Upstream` of either maps names and labels.
    X, y
        Without `y`, `X` holds the outcomes.
    by
        Columns whose subgroups are scored too; by default, any of sex, age and ethnicity.
    level
        Of the prediction intervals whose coverage is measured.
    horizon
        The times at which risks are scored; by default the model's own.
    **options
        `id`, `subject`, `missing`, `real` and `same_units`, for this table.

    Examples
    --------
    >>> from ctlmeta import RiskScore
    >>> from ctlmeta.data.simulation import simulate_cohort
    >>> validate(RiskScore({"x1": 3.0}), simulate_cohort().table).verdict.sentences[0]
    "As it is, the model is worse than predicting this table's mean. Recalibration improves it."
    """
    check_level(level)
    rng = np.random.default_rng(random_state)
    with noted_warnings() as noted:
        frozen = Frozen.of(model, X, y, horizon, options)
        problem, cautions = frozen.problem, frozen.cautions()
        # No row trained the model, and two numbers hardly tie the folds of its recalibration together.
        protocol = replace(in_folds(problem, rng, min(_FOLDS, problem.subjects.max() + 1), 1), inflation=1.0)
        parts, predictions = (
            subsets(problem, protocol, by or usual_subgroups(problem)),
            _predict(frozen, protocol, level),
        )
    for caution in cautions:
        warn(caution)
    resampling = Resampling.draw(rng, problem.subjects)
    scores: list[dict[str, Any]] = []
    for each in problem.outcomes:
        scores += score_rows(each, predictions[each.name], RECALIBRATED, parts, resampling, None, frozen=True)
    return Validation(
        method=frozen.upstream.model.method if frozen.upstream.native else "score",
        verdict=judge_frozen(problem.outcomes, predictions, resampling),
        verdicts={each.name: judge_frozen([each], predictions, resampling) for each in problem.outcomes},
        scores=pd.DataFrame(scores),
        contenders=_CONTENDERS,
        outcomes=problem.outcomes,
        predictions=predictions,
        hidden_means=pd.DataFrame(),
        protocol=protocol,
        level=level,
        counts=row_counts(problem, predictions),
        columns=provenance.missing_values(problem.table, problem.y, frozen.roles),
        participants=Participants.of(problem.model, problem.table, problem.outcomes, frozen.roles),
        assumptions=_assumptions(frozen),
        warnings=noted,
        workings=_workings(frozen),
        priors="",
        methods=_methods(frozen, protocol, resampling.draws),
        settings={},
        versions=provenance.versions(),
        cautions=tuple(cautions),
    )


def _predict(frozen: Frozen, protocol: Protocol, level: float) -> Predictions:
    """Each row's recalibration and mean come from the other folds."""
    problem, found = frozen.problem, {}
    unchanged = {each.outcome.name: each for each in frozen.predictions(level)}
    for outcome, own in zip(problem.outcomes, frozen.scores(), strict=True):
        found[outcome.name] = results = {each.name: HeldOut.empty(outcome, 1) for each in _CONTENDERS}
        for split in (each for each in protocol.splits if outcome.learnable(each.train)):
            fits = {RECALIBRATED: (own, LINE), MEAN: (own[:, :0], LINE)}
            if frozen.relative:
                fits[UNCHANGED] = own, LEVEL
            else:
                results[UNCHANGED].add(split, unchanged[outcome.name])
            for name, (x, learner) in fits.items():
                values = recalibrated(outcome, x, split.train, problem.subjects, learner)
                results[name].add(split, Predicted(name, outcome, values))
    return found


def _assumptions(frozen: Frozen) -> list[str]:
    problem = frozen.problem
    lines = [
        "None of these people helped to make the model. "
        + ("Only a large overlap can be detected." if frozen.upstream.native else "A score cannot show that."),
        "The columns have the units and meanings that they had where it was made.",
        "Rows without an outcome are like the rows with one, given their inputs.",
        *dict.fromkeys(each.assumed for each in problem.outcomes if each.assumed),
    ]
    if problem.subjects.max() + 1 == len(problem.table):
        lines.append("No person has two rows. If some have several rows, name the subject column.")
    lines += [
        f"'{each.name}' has {each.rarest:.0f} events or cases of its rarest label. With under {_ENOUGH}, only gross "
        "miscalibration will show."
        for each in problem.outcomes
        if each.rarest < _ENOUGH
    ]
    return lines


def _workings(frozen: Frozen) -> str:
    model = frozen.upstream.model
    if not frozen.upstream.native:
        return f"The model is a published score. {model.equation}"
    return f"The model is {model_wording.MODELS[model.method]}. It was fitted to {model.origin_.rows:,} rows."


def _methods(frozen: Frozen, protocol: Protocol, draws: int) -> str:
    outcomes = frozen.problem.outcomes
    sentences = [
        f"We applied the model, unchanged, to {len(frozen.problem.table):,} rows. {wording.RECALIBRATION}",
        f"{protocol.description} Each row's recalibration, and its mean, were fitted to the other folds.",
        "The calibration slope is that of a linear regression on a predicted number, of a Poisson regression on a log "
        "rate, and of a logistic regression on the log odds of a probability, weighted for any censoring.",
        *dict.fromkeys(each.scoring for each in outcomes if each.scoring),
        wording.resampled(draws),
    ]
    return " ".join(sentences)
