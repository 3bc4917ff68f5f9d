"""The assumptions and the methods paragraph of an evaluation or an explanation."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ctlmeta.errors import listing
from ctlmeta.evaluation import model_wording
from ctlmeta.evaluation.model_wording import MODELS
from ctlmeta.evaluation.scores.resampling import CONFIDENCE
from ctlmeta.evaluation.splits.baselines import LINE
from ctlmeta.evaluation.splits.contenders import Contender
from ctlmeta.evaluation.splits.problem import NETWORK, Problem
from ctlmeta.evaluation.splits.protocols import Protocol

RECALIBRATION = (
    "Recalibration is a regression of the outcome on the prediction, on the scale of its link and without a penalty, "
    "which gives it a new intercept or baseline hazard and a new slope."
)


def assumptions(
    problem: Problem,
    protocol: Protocol,
    contenders: Sequence[Contender],
    refit: Collection[str],
    unfit: Sequence[Contender],
) -> list[str]:
    lines = model_wording.assumptions(problem.model, problem.targets)
    cohorts = {split.name: split.test for split in protocol.splits}
    lines += dict.fromkeys(line for outcome in problem.outcomes for line in outcome.assumptions(cohorts))
    if problem.subjects.max() + 1 == len(problem.table):
        lines.append("No person has two rows. If some have several rows, name the subject column.")
    if protocol.units is None:
        lines.append("New people come from the same population as these. Another site or period may do worse.")
    else:
        lines.append(f"A new {protocol.unit} is no more unusual than the ones held out here.")
        pairs = np.unique(np.column_stack([problem.subjects, protocol.units]), axis=0)
        if problem.method == "zeroshot" and len(pairs) > problem.subjects.max() + 1:
            lines.append(
                "Some subjects are in several groups, and their rows in the other groups were trained on. "
                "The scores are for known people in a new condition, not for new people."
            )
    if refit:
        lines.append(f"The upstream {listing(refit)} was fitted anew to each split's training rows.")
    if frozen := [name for name in getattr(problem.model, "upstream", None) or {} if name not in refit]:
        lines.append(
            f"The upstream {listing(frozen)} saw no outcome of these people. Only a large overlap with a ctlmeta "
            "model can be detected, and any would make the scores too good."
        )
    lines += [f"The baseline '{each.name}' was left out: {each.unfit}." for each in unfit]
    if problem.method != NETWORK and all(each.quick for each in contenders):
        lines.append("The baselines are the quick ones. A forest or boosting (--baselines all) might do better.")
    lines.append(
        "The best baseline is chosen on the same held-out rows, which favours it a little. Intervals for single "
        "targets, groups and subgroups are not corrected for their number."
    )
    return lines


def methods(problem: Problem, protocol: Protocol, contenders: Sequence[Contender], draws: int, level: float) -> str:
    rivals = "; ".join(each.title(problem.outcomes) for each in contenders[1:])
    sentences = [f"We evaluated {MODELS[problem.method]}, on {len(problem.table):,} rows.", protocol.description]
    if problem.method == "zeroshot":
        sentences.append(
            "Everything that uses a target was repeated without the hidden group's targets. "
            "Its pre and post measures stayed available, as they would in use."
        )
    else:
        sentences.append("Imputation, scaling, selection and tuning were repeated on each split's training rows.")
    sentences.append(f"The baselines were: {rivals}.")
    if problem.method == NETWORK:
        sentences.append(
            f"All were scored by the {problem.model.kind} network's loss on the same standardised variables."
        )
    else:
        if not all(outcome.methods for outcome in problem.outcomes):
            sentences.append("Linear baselines are ridge or L2-penalised logistic regressions.")
        sentences += dict.fromkeys(outcome.methods for outcome in problem.outcomes if outcome.methods)
        sentences += [
            f"The horizons of '{each.name}' were {', '.join(f'{horizon:g}' for horizon in horizons)}."
            for each in problem.outcomes
            if (horizons := each.horizons(each.target))
        ]
        sentences.append(
            "Baselines were tuned by cross-validation within the training rows, with training means in place of "
            "missing inputs."
        )
    if any(each.learner == LINE for each in contenders):
        sentences.append(RECALIBRATION)
    if any(each.learner == "clusters" for each in contenders):
        sentences.append("Clusters came from k-means on the context: two to four by silhouette, or one if too small.")
    sentences.append(resampled(draws))
    if protocol.inflation > 1:
        sentences.append(
            f"Variances were multiplied by {protocol.inflation:.2f} as training sets overlap (Nadeau and Bengio)."
        )
    if protocol.units is not None:
        sentences.append(
            f"Scores across {protocol.unit}s use the jackknife variance over them where that is larger, and "
            f"Student's t with one degree of freedom fewer than there are {protocol.unit}s."
        )
    if getattr(problem.model, "treatment", None) is not None:
        sentences.append(
            "Benefits were checked against doubly robust scores of the held-out rows. The test of heterogeneity is "
            "one-sided, of the slope of those on the predicted benefit, with its variance doubled where splits overlap."
        )
    if any(outcome.numeric for outcome in problem.outcomes):
        sentences.append(f"Coverage is that of the {level:.0%} prediction intervals.")
    return " ".join(sentences)


def resampled(draws: int) -> str:
    return (
        f"{CONFIDENCE:.0%} confidence intervals use the variance over {draws:,} Bayesian bootstrap draws of subjects, "
        "with the predictions held fixed; differences are paired."
    )


def explanation_methods(model: Any, sample: int, tested: bool, modelled: bool) -> str:
    sentences = [f"The explanation is of {MODELS[model.method]}, fitted to {model.origin_.rows:,} rows."]
    if sample:
        sentences.append(
            f"Maps and coefficient summaries use {sample:,} rows. A context's influence is the share of the variance "
            "between samples' standardised models that lies between its levels or sixths. A curve is the mean "
            "coefficient with that context set to one value for everyone. Its band, where the model has standard "
            "errors, is 1.96 of their mean to either side; it is pointwise, and takes the model's form as given."
        )
    if tested:
        sentences.append(
            "Modifiers were tested apart from the model, by a score test of each predictor-by-context product against "
            "a generalised linear model of all main effects, with the larger of the model-based and the "
            "subject-level sandwich variance, and Holm's correction. The tests find steady trends, on the scale of "
            "the coefficients; their intervals are not corrected."
        )
    if model.method == "zeroshot":
        sentences.append(
            "Groups were compared by one-way ANOVA of measured values, with a subject's rows in a group averaged; "
            "groups are taken as independent."
        )
    return " ".join([*sentences, model_wording.effect_methods(model, modelled)]).strip()
