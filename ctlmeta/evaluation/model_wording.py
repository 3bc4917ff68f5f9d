"""What a paper must say of a model: how it works, its priors, and what it assumes."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctlmeta.core.adjusting import LEAST_CHANCE
from ctlmeta.core.ctl.priors import TREATMENT
from ctlmeta.core.zeroshot.learned import LEVEL
from ctlmeta.data.targets.target import Target
from ctlmeta.errors import listing
from ctlmeta.evaluation.kinds import BY_KIND

MODELS = {
    "zeroshot": "a zero-shot model, which predicts targets for a group in which they were not measured",
    "ctl": "a contextualized model, which gives each sample a linear model chosen by its context",
    "network": "a contextualized network, which gives each sample a network chosen by its context",
}
_WORKINGS = {
    ("zeroshot", "default"): (
        "The target was regressed, with ridge penalties learned from the data, on pre-treatment inputs and each "
        "person's own post-treatment measures; missing measures were filled in from a multivariate normal model. "
        "A Gaussian process over groups estimated each group's remaining level, allowing for an effect that no post "
        "measure shows. People who lacked post measures were also predicted by networks meta-trained with Reptile "
        "(after Jiang, Lerman and Ferrara). A number's intervals for people are five-fold conformal, and all are "
        "widened by the error of the level. "
        "A group's mean counts measured values as they are and the rest as predicted, and its interval covers "
        "the sampling of people, their noise about the prediction, and the error of the level."
    ),
    ("zeroshot", "paper"): (
        "A network of the pre-treatment inputs and the group was meta-trained with Reptile on the post-treatment "
        "measures, then trained on the target, following Jiang, Lerman and Ferrara."
    ),
    ("ctl", "default"): (
        "Each sample's coefficients are those of a ridge regression plus a context-dependent mix of archetypes (after "
        "Nirgudkar, 2025). Candidates were fitted in five folds and blended by held-out loss; coefficients were let "
        "vary only if that predicted held-out rows clearly better, or a test found a modifier. Predictors and context "
        "could have penalised spline curves. A number's intervals are cross-conformal. Those of coefficients and risks "
        "come from a Laplace posterior, as a sandwich over subjects who have several rows, and a jackknife over folds."
    ),
    ("ctl", "paper"): (
        "Each sample's coefficients are a context-dependent weighting of archetypes, trained with an L1 penalty and "
        "early stopping, following Nirgudkar (2025)."
    ),
    ("network", "default"): (
        "Context's linear effect on each variable was removed. Each sample's network is a context-dependent mix of "
        "archetype networks, with penalties on edges and on their variation chosen in five folds."
    ),
    ("network", "paper"): (
        "Context's linear effect on each variable was removed. Each sample's network is a context-dependent weighting "
        "of archetype networks, trained with early stopping, following Nirgudkar (2025)."
    ),
}
_COMBINED = (
    "Each site fitted a contextualized model to its own rows, and shared only that model's file. The sites' "
    "likelihoods, to second order, were added and fitted as one regression with a level for each site. Slopes that "
    "vary with context are the sites' own, averaged by their rows. The test that sites differ is Cochran's Q."
)
_PRIORS = {
    "zeroshot": (
        "The regression's weights, on standardised inputs, had normal priors. Their variances started from values "
        "learned across other trials, and were then set by marginal likelihood. The priors were centred on zero, but "
        "for earlier readings of the target. Each group's direct effect, which no post measure shows, had a normal "
        f"prior centred on zero, with two independent parts: {LEVEL['direct']:.2f} residual standard deviations, or "
        f"less beside earlier readings of the target, and {LEVEL['shift']:.2f} times the group's effect through the "
        f"post measures. Both were scaled by a log-normal factor with a log SD of {LEVEL['tail']:.2f}, which the "
        "measured groups' residuals updated. These three values too were learned across other trials. The interval "
        "'if valid' sets the direct effect to zero."
    ),
    "ctl": (
        "Slopes and curves, on standardised inputs, had normal priors centred on zero, with variances set by marginal "
        "likelihood. So coefficients and their ratios are shrunk toward no effect. Their variation with context had "
        "normal priors too, whose variances had log-normal priors. A coefficient's interval adds an allowance for "
        "variation that was shrunk away, and its coverage holds on average over people, not for each."
    ),
}
_TREATMENT_PRIOR = (
    f"The treatment's own coefficient had a wide normal prior, with a variance of {TREATMENT:g} in units of a row's "
    "noise, and its variation between people a half-normal one. A person's interval is for the mean benefit of people "
    "like them."
)
_UPSTREAM_PRIOR = (
    "Beside an upstream model of the same outcome, each slope's prior was centred on the upstream's, with a narrow "
    "spike and a wide slab, so that the local rows could overrule it. Other upstream outputs were taken as known."
)
_SITES_PRIOR = (
    "Each site's effects were the common ones plus normal deviations, whose variances were estimated by restricted "
    "marginal likelihood and widen the intervals. With few sites those variances are rough."
)
_SAME_AS_TRAINED = {
    "zeroshot": "The outcome follows from the pre inputs and post measures here as it did in the training study.",
    "ctl": "The treatment acts in these people as it did in people with the same inputs in the training study.",
}


def workings(model: Any, targets: Sequence[Target]) -> str:
    text = _COMBINED if _combined(model) else _WORKINGS[model.method, model.recipe]
    for target in targets:
        if description := target.family.description:
            text += f" '{target.name}' was modelled by {description}."
    if model.method != "zeroshot":
        text += " A missing input took its training mean."
    if names := getattr(model, "upstream", None):
        text += f" The outputs of the frozen upstream {listing(names)} were further inputs."
    return text


def priors(model: Any, targets: Sequence[Target]) -> str:
    """Empty where no interval rests on any. A zero-shot model's intervals are the same in either recipe."""
    if model.method not in _PRIORS or (model.method, model.recipe) == ("ctl", "paper"):
        return ""
    sentences = [_PRIORS[model.method], *dict.fromkeys(BY_KIND[target.kind].priors for target in targets)]
    sentences += [_TREATMENT_PRIOR * _treated(model), _UPSTREAM_PRIOR * bool(getattr(model, "upstream", None))]
    return " ".join(filter(None, [*sentences, _SITES_PRIOR * _combined(model)]))


def effect_methods(model: Any, modelled: bool = False) -> str:
    """`modelled` effects are of rows without outcomes. Empty for a model that has no arms."""
    if model.method == "zeroshot":
        return (
            f"Effects are contrasts of {'predicted' if modelled else 'measured and predicted'} values, adjusted for "
            "the pre-treatment inputs by analysis of covariance, with a variance for each arm. Ratios are of the "
            "adjusted means, so they are marginal."
        )
    if not _treated(model):
        return ""
    if modelled:
        return "No outcomes were read. An average effect is the mean of the model's benefits in these people."
    return (
        "Average effects were not shrunk. They are differences and ratios of standardised means, augmented by "
        "residuals weighted by a penalised logistic propensity score and calibrated on the inputs; no propensity "
        f"counted as less than {LEAST_CHANCE:.0%} of its arm's usual one. Their errors are those of the influence "
        "function, summed by subject. A time's hazard ratio and a scale's odds ratio come from a regression on the "
        "arm, the inputs and that score."
    )


def assumptions(model: Any, targets: Sequence[Target], modelled: bool = False) -> list[str]:
    return list(dict.fromkeys(filter(None, _assumptions(model, targets, modelled))))


def _assumptions(model: Any, targets: Sequence[Target], modelled: bool) -> Iterator[str]:
    if model.method == "zeroshot":
        yield (
            "Treatment acts on the target as it acts on the post measures. An effect on the target alone cannot be "
            "predicted, and no check on the unmeasured group can reveal one."
        )
        yield "Effects are causal only if the groups were randomised, or the pre inputs hold every confounder."
    elif _treated(model):
        yield (
            "The arms were randomised, or the inputs hold every confounder, and all inputs are from before treatment. "
            "Only then are effects and benefits those of treating. Other coefficients are associations."
        )
    else:
        yield "Coefficients and edges are associations among people like these. They are not effects of intervening."
    if targets:
        yield "Rows without a target are like the rows with one, given their inputs."
    yield from (BY_KIND[target.kind].assumed for target in targets)
    if modelled:
        yield _SAME_AS_TRAINED[model.method]
    if _combined(model):
        yield "No person is at two sites, and each column has the same meaning and units at all of them."
    if model.method == "zeroshot" or _treated(model):
        yield "No interval or test of an effect is corrected for the number of arms, outcomes or subgroups."


def _treated(model: Any) -> bool:
    return getattr(model, "treatment", None) is not None


def _combined(model: Any) -> bool:
    return bool(getattr(model, "sites_", ()))
