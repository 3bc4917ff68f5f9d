"""The report's figures, as functions that take and return Matplotlib axes.

Without `ax`, each makes a figure through pyplot, so that a notebook shows it. `target` chooses among several
outcomes, classes or horizons, and is by default the first. A result from `evaluate` needs `explained=True` for
the figures of a fitted model.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from matplotlib.axes import Axes
lazy from matplotlib import pyplot

from ctlmeta.errors import InputError, listing, suggestion
from ctlmeta.evaluation.explaining.effects import Effects
from ctlmeta.evaluation.explanation import Explanation
from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.results import Evaluation
from ctlmeta.evaluation.scores.curves import Curves
from ctlmeta.report import (
    benefit_figures,
    calibration_figures,
    effect_figures,
    group_figures,
    model_figures,
    score_figures,
    shape_figures,
    style,
    survival_figures,
)
from ctlmeta.report.parts import Parts, Result
from ctlmeta.report.text.benefits import varying


def plot_effects(result: Result, target: str | None = None, ax: Axes | None = None) -> Axes:
    """Each arm's effect against the control, with its interval."""
    effects = Parts.of(result).effects
    part = _one(effect_figures.headline_parts(effects) if len(effects) else {}, target, "effects of arms")
    with _on(ax, 1.2 + 0.3 * len(part)) as axes:
        effect_figures.draw_effects(axes, part)
    return axes


def plot_groups(result: Result, target: str | None = None, ax: Axes | None = None) -> Axes:
    """Zero-shot: each group's measured or predicted values, and their mean."""
    groups = _explanation(result).groups
    output = _name(dict(groups.anova) if groups else {}, target, "zero-shot groups")
    with _on(ax) as axes:
        group_figures.draw_groups(axes, groups, output)  # type: ignore[arg-type]
    return axes


def plot_survival(result: Result, target: str | None = None, ax: Axes | None = None) -> Axes:
    """Kaplan–Meier curves by arm. An explained zero-shot model adds the unmeasured arms."""
    parts = Parts.of(result)
    people, groups = parts.participants, parts.explanation and parts.explanation.groups
    if groups and len(groups.survival):
        name = _name(dict.fromkeys(groups.survival["target"]), target, "censored times")
        with _on(ax) as axes:
            group_figures.draw_survival(axes, groups, name)
        return axes
    outcome = _one(survival_figures.times_of(people) if people else {}, target, "censored times")
    with _on(ax) as axes:
        survival_figures.draw_curves(axes, survival_figures.arms_of(people, outcome))  # type: ignore[arg-type]
    return axes


def plot_benefit(
    result: Result, by: str | None = None, target: str | None = None, group: Any = None, ax: Axes | None = None
) -> Axes:
    """Each person's predicted effect of the arm `group`: in order with its interval, or against the context `by`."""
    own = _explanation(result)
    found = own.treatment.benefits if own.treatment else []
    name = _name({each.target: each for each in found}, target, "benefits")
    benefit = _one({each.group: each for each in found if each.target == name}, group, "arms")
    context = None if by is None else _one(dict(own.contexts.items()), by, "contexts")
    with _on(ax) as axes:
        benefit_figures.draw_benefit(axes, benefit, context)
    return axes


def plot_benefit_calibration(
    result: Result, target: str | None = None, group: Any = None, ax: Axes | None = None
) -> Axes:
    """The effect observed in held-out people, against the one predicted."""
    rows = _one(
        dict(list(varying(_evaluation(result).benefit).groupby("target", sort=False))), target, "varying benefits"
    )
    part = _one(dict(list(rows.groupby("group", sort=False))), group, "arms")
    with _on(ax) as axes:
        benefit_figures.draw_check(axes, part)
    return axes


def plot_coefficients(result: Result, target: str | None = None, ax: Axes | None = None) -> Axes:
    """The largest coefficients or ratios per standard deviation, with intervals and their spread between people."""
    effects = _effects(result, target)
    with _on(ax) as axes:
        model_figures.draw_coefficients(axes, effects)
    return axes


def plot_curve(
    result: Result, predictor: str, context: str | None = None, target: str | None = None, ax: Axes | None = None
) -> Axes:
    """How a predictor's coefficient changes with a `context`; or without one, the shape of a curved predictor."""
    own, effects = _explanation(result), _effects(result, target)
    if context is None:
        shape = _one(shape_figures.shapes_of(effects), predictor, "curved predictors")
        with _on(ax) as axes:
            shape_figures.draw_shape(axes, shape, effects.unit)
        return axes
    for role, name in (("predictor", predictor), ("context", context)):
        _name(dict.fromkeys(effects.curves.get(role, ())), name, f"curves by {role}")
    with _on(ax) as axes:
        model_figures.draw_curve(axes, own, _name(own.effects, target, "coefficients"), predictor, context)
    return axes


def plot_map(result: Result, by: str | None = None, target: str | None = None, ax: Axes | None = None) -> Axes:
    """A point for each person's model, coloured by the context `by`, or else the most influential one."""
    effects, contexts = _effects(result, target), _explanation(result).contexts
    points = model_figures.map_points(effects)
    name = _name(dict(effects.map.influence) if points.shape[1] else {}, by, "contexts that change the model")
    with _on(ax) as axes:
        model_figures.draw_map(axes, points.to_numpy(), contexts[name])
        axes.set(title=style.short(name), xlabel=points.columns[0], ylabel=style.short(points.columns[1], 44))
    return axes


def plot_archetypes(result: Result, target: str | None = None, ax: Axes | None = None) -> Axes:
    """The linear models of which each person's is a mix."""
    if (archetypes := _effects(result, target).archetypes) is None:
        raise InputError("This result has no archetypes.")
    with _on(ax) as axes:
        model_figures.draw_archetypes(axes, archetypes)
    return axes


def plot_patient(result: Result, target: str | None = None, ax: Axes | None = None) -> Axes:
    """The prediction for `explain`'s `row`, broken down by predictor."""
    if (effects := _effects(result, target)).breakdown is None:
        raise InputError("This result has no prediction to break down.")
    with _on(ax) as axes:
        model_figures.draw_breakdown(axes, effects)
    return axes


def plot_network(result: Result, name: str | None = None, ax: Axes | None = None) -> Axes:
    """The mean network, or one named like "Archetype 2"."""
    networks = _explanation(result).networks
    network, nodes = _one(networks, name, "networks"), model_figures.best_connected(networks)
    with _on(ax, 5) as axes:
        image = model_figures.draw_network(axes, network.iloc[nodes, nodes])
        axes.figure.colorbar(image, ax=axes, label="Standardised edge")
    return axes


def plot_scores(result: Result, by: str | None = None, target: str | None = None, ax: Axes | None = None) -> Axes:
    """Each contender's held-out error; or in each subgroup of `by`, the model's less its best baseline's."""
    evaluation = _evaluation(result)
    outcome = _one({each.name: each for each in evaluation.outcomes}, target, "targets")
    if by is not None:
        _name(dict.fromkeys(filter(None, evaluation.scores["by"])), by, "subgroups")
    with _on(ax, 2.4) as axes:
        if by is None:
            score_figures.draw_scores(axes, evaluation)
        else:
            score_figures.draw_subgroups(axes, evaluation, outcome, by)
    return axes


def plot_calibration(result: Result, target: str | None = None, ax: Axes | None = None) -> Axes:
    """Observed against held-out predicted values. A probability is named like "died=1" or "died by days 365"."""
    evaluation = _evaluation(result)
    numbers = {each.name: each for each in evaluation.outcomes if each.numeric}
    events = _events(evaluation)
    name = _name({**numbers, **events}, target, "predictions of outcomes")
    with _on(ax) as axes:
        if name in numbers:
            calibration_figures.draw_agreement(axes, evaluation, numbers[name], evaluation.verdict.model)
        else:
            calibration_figures.draw_calibration(axes, *events[name], name)
    return axes


def plot_decision_curve(result: Result, target: str | None = None, ax: Axes | None = None) -> Axes:
    """The net benefit of acting on people above each threshold. `target` is as in `plot_calibration`."""
    found = _one(_events(_evaluation(result)), target, "probabilities")
    with _on(ax) as axes:
        calibration_figures.draw_decisions(axes, *found)
    return axes


def plot_risk_groups(result: Result, target: str | None = None, ax: Axes | None = None) -> Axes:
    """Kaplan–Meier curves of groups by held-out risk, with each one's mean prediction."""
    evaluation = _evaluation(result)
    outcome = _one(survival_figures.times_of(evaluation.participants), target, "censored times")
    with _on(ax) as axes:
        survival_figures.draw_risk_groups(axes, evaluation, outcome)
    return axes


def plot_sites(result: Result, term: str | None = None, target: str | None = None, ax: Axes | None = None) -> Axes:
    """One effect at each site and combined: by default the treatment's, or else the one that differs most."""
    if (sites := Parts.of(result).sites) is None:
        raise InputError("This result has no sites. Pass `compare_sites(model)` for a model from `combine`.")
    output = _name(sites.ratios, target, "targets")
    term = _name(dict.fromkeys(sites.combined(output)["term"]), term, "terms")
    with _on(ax, 1.5 + 0.3 * len(sites.rows)) as axes:
        effect_figures.draw_sites(axes, sites, output, term)
    return axes


@contextmanager
def _on(ax: Axes | None, height: float = 3.2) -> Iterator[Axes]:
    with style.styled():
        if ax is None:
            ax = pyplot.subplots(figsize=(6.5, height), layout="constrained")[1]
        yield ax


def _name(found: Mapping[Any, Any], asked: Any, what: str) -> Any:
    if not found:
        raise InputError(f"This result has no {what}.")
    if asked is not None and asked not in found:
        raise InputError(f"'{asked}' is not among this result's {what}: {listing(found)}.{suggestion(asked, found)}")
    return next(iter(found)) if asked is None else asked


def _one[T](found: Mapping[Any, T], asked: Any, what: str) -> T:
    return found[_name(found, asked, what)]


def _evaluation(result: Result) -> Evaluation:
    if (found := Parts.of(result).evaluation) is None:
        raise InputError("This figure needs a result from `evaluate` or `validate`.")
    return found


def _explanation(result: Result) -> Explanation:
    if (found := Parts.of(result).explanation) is None:
        raise InputError("This figure needs a result from `explain`, or from `evaluate` with explained=True.")
    return found


def _effects(result: Result, target: str | None) -> Effects:
    return _one(_explanation(result).effects, target, "coefficients")


def _events(evaluation: Evaluation) -> dict[str, tuple[dict[str, Curves], Outcome]]:
    return {
        name: (found, outcome)
        for outcome in evaluation.outcomes
        for code, name in outcome.events.items()
        if (found := calibration_figures.event_curves(evaluation, outcome, code))
    }
