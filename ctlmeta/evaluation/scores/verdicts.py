"""Is the model better than its best baseline?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.scores import metrics
from ctlmeta.evaluation.scores.resampling import CONFIDENCE, Estimate, Margin, Resampling
from ctlmeta.evaluation.splits.contenders import LOCAL, MEAN, RECALIBRATED, UNCHANGED
from ctlmeta.evaluation.splits.held_out import Predictions

_PHRASES = {"better": "better than", "no different": "no different from", "worse": "worse than"}
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Verdict:
    """Errors are relative: each target's loss, such as its MSE, over that of the training mean, averaged.

    A network's error is its loss.

    Attributes
    ----------
    result : {"better", "no different", "worse"}
        Whether `difference` lies below zero, spans it or lies above it.
    baseline
        The one with the least error.
    difference
        The model's error less that baseline's. Over groups or sites, its interval is for the average new one.
    within
        The same, with an interval for these very groups or sites; None where there are none.
    errors
        Of every contender.
    """

    result: str
    model: str
    baseline: str
    difference: Estimate
    within: Estimate | None
    errors: dict[str, Estimate]
    sentences: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join(self.sentences)


def judge(
    outcomes: Sequence[Outcome],
    predictions: Predictions,
    resampling: Resampling,
    unit: str,
    title: Callable[[str], str] = str,
) -> Verdict:
    """`unit` is the word for what was held out whole, if anything was. `title` gives a baseline's name in full."""
    model, *baselines = predictions[outcomes[0].name]
    errors, rows = _mean_errors(outcomes, predictions, resampling)
    best = min(baselines, key=lambda name: errors[name][0])
    margin, relative = resampling.margin(rows), MEAN in errors
    difference = margin.interval(errors[model] - errors[best])
    result = _result(difference)
    sentences = [
        f"The {model} model is {_PHRASES[result]} the best baseline ({title(best)}).",
        f"Its held-out {'error' if relative else 'loss'} is {errors[model][0]:.3f} against {errors[best][0]:.3f}"
        f"{', where predicting the training mean scores 1' if relative else ''}: "
        f"a difference of {difference.value:+.{_digits(difference)}f} ({_span(difference)}).",
    ]
    if result == "no different":
        sentences.append("These data cannot tell the two apart, which does not show that they are equal.")
    elif relative and abs(difference.value) < 0.01 * errors[best][0]:
        sentences.append("That is under 1% of the error, and may not matter in practice.")
    within = None
    if margin.units is not None:
        within = resampling.within().margin(rows).interval(errors[model] - errors[best])
        sentences.append(_scope(margin, unit, within))
    if relative and best != MEAN:
        # Groups differ so much in the mean's error that a ratio is far steadier than a difference.
        logged = margin.interval(np.log(errors[model].clip(1e-12) / errors[MEAN].clip(1e-12)))
        ratio = Estimate(*np.exp(np.clip(logged, -20, 20)))
        sentences.append(f"Its error is {ratio.value:.3f} times the mean's ({_span(ratio, '')}).")
    if LOCAL in errors:
        gain = margin.interval(errors[model] - errors[LOCAL])
        size = f"a difference in error of {gain.value:+.{_digits(gain)}f} ({_span(gain)})"
        sentences.append(f"The model is {_PHRASES[_result(gain)]} the same one without its upstream: {size}.")
    estimates = {name: margin.interval(values, "positive" if relative else "any") for name, values in errors.items()}
    return Verdict(result, model, best, difference, within, estimates, tuple(sentences))


def judge_frozen(outcomes: Sequence[Outcome], predictions: Predictions, resampling: Resampling) -> Verdict:
    """Of a model as it is, whose baseline is its recalibration."""
    errors, rows = _mean_errors(outcomes, predictions, resampling)
    margin = resampling.margin(rows)
    gain, difference = (margin.interval(errors[UNCHANGED] - errors[name]) for name in (MEAN, RECALIBRATED))
    advice = {
        "worse": "Recalibration improves it",
        "no different": "Recalibration makes no clear difference",
        "better": "Recalibration does not help",
    }[result := _result(difference)]
    sentences = (
        f"As it is, the model is {_PHRASES[_result(gain)]} predicting this table's mean. {advice}.",
        f"Where that mean scores 1, its error is {errors[UNCHANGED][0]:.3f} as it is and {errors[RECALIBRATED][0]:.3f} "
        f"once recalibrated: a difference of {difference.value:+.{_digits(difference)}f} ({_span(difference)}).",
    )
    estimates = {name: margin.interval(values, "positive") for name, values in errors.items()}
    return Verdict(result, UNCHANGED, RECALIBRATED, difference, None, estimates, sentences)


def _mean_errors(
    outcomes: Sequence[Outcome], predictions: Predictions, resampling: Resampling
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each contender's error under each weighting, and the rows that were scored."""
    each = [_errors(outcome, predictions, resampling.weights) for outcome in outcomes]
    # A target that was tested in one group only has no score without that group.
    errors = {name: metrics.mean_of_known([part[name] for part in each]) for name in each[0]}
    return errors, np.any([next(iter(predictions[each.name].values())).tested for each in outcomes], axis=0)


def _errors(outcome: Outcome, predictions: Predictions, weights: np.ndarray) -> dict[str, np.ndarray]:
    results = predictions[outcome.name]
    rows = next(iter(results.values())).tested
    weights = weights[:, rows]
    errors = {name: metrics.mean(weights, outcome.losses(r.values).mean(axis=0)[rows]) for name, r in results.items()}
    return {name: values / (errors[MEAN][0] or 1 if MEAN in errors else 1) for name, values in errors.items()}


def _result(difference: Estimate) -> str:
    return "better" if difference.upper < -_ROUNDING else "worse" if difference.lower > _ROUNDING else "no different"


def _digits(estimate: Estimate) -> int:
    """Enough to show on which side of zero an end lies."""
    return next((count for count in (3, 4, 5) if not any(round(end, count) == 0 for end in estimate)), 3)


def _span(estimate: Estimate, sign: str = "+") -> str:
    if np.isnan(estimate.lower):
        return "no interval"
    form = f"{sign}.{_digits(estimate)}f"
    return f"{CONFIDENCE:.0%} CI {estimate.lower:{form}} to {estimate.upper:{form}}"


def _scope(margin: Margin, unit: str, within: Estimate) -> str:
    assert margin.units is not None
    if (count := len(margin.units)) == 1:
        lead = f"One {unit} cannot show how the error varies between {unit}s; for that {unit} alone"
    else:
        lead = f"That interval is for the average new {unit}, judged from {count}; for these {count} alone"
    return f"{lead} the model is {_PHRASES[_result(within)]} that baseline ({_span(within)})."
