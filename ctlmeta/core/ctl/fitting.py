"""The CTL fit, as a pure function."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy import jax

from ctlmeta.core import training
from ctlmeta.core.arrays import (
    Array,
    Tree,
    alike,
    bucket,
    in_double,
    is_traced,
    namespace,
    pad,
    padded_rows,
    take,
    with_constant,
)
from ctlmeta.core.backend import precise, tree_map
from ctlmeta.core.ctl import anchors, blending, candidates, doubt, objective, phi, priors, published
from ctlmeta.core.ctl.basis import Singles
from ctlmeta.core.ctl.features import Inputs
from ctlmeta.core.ctl.model import Info, Model, drift_inputs
from ctlmeta.core.ctl.planning import Ensemble, Plan
from ctlmeta.core.families import Aux
from ctlmeta.core.families.heads import Units, outcome_rows, owners, responses, strata
from ctlmeta.core.folds import FOLDS, deal
from ctlmeta.core.hashing import Draws

# Rows that are enough to weigh candidates and calibrate intervals, and those that show how alike a subject's rows are.
HELD_OUT, HELD_OUT_CLUSTERED = 20_000, 200_000
ZERO = 0.004  # Adam leaves an L1-penalised slope within this of zero, in standard units
_OPTIMISM_ROWS = 4000
_ERROR_ROWS = 64  # on which the folds' disagreement is measured


@precise
def fit(
    key: Array,
    plan: Plan,
    x: Array,
    context: Array,
    y: Array,
    weights: Array = None,
    *,
    gaps: Array = None,
    upstream: Array = None,
) -> Model:
    """Fit the planned model. It runs under a caller's `jit`, and `vmap` over keys, outcomes and weights.

    `weights` are frequencies, (rows,) or (rows, outcomes). A row of weight zero may have NaN for its outcome, and
    an outcome of NaN has no weight. What went wrong is in `model.info`, and is never raised.
    """
    draws, plan, inputs, y, weights = alike((Draws.of(key), plan, Inputs.of(x, context, gaps, upstream), y, weights))
    vector, (y, weights, units) = y.ndim == 1, outcome_rows(plan.heads, y, weights, plan.standardize)
    fold = deal(draws.part(0).uniform(len(y)), plan.subjects, strata(plan.heads, y, weights), weights.max(axis=1) > 0)
    # The solvers take a slice of the rows for a random sample.
    order = draws.part(1).permutation(len(y))
    if isinstance(plan.recipe, Ensemble):
        fold = namespace(fold).where(plan.recipe.levers, FOLDS, fold)
        model, held_out = _fit_ensemble(draws.part(2), plan, plan.recipe, inputs, (y, weights, fold), order)
    else:
        model, held_out = published.fit_restarts(draws.part(2), plan, plan.recipe, inputs, (y, weights, fold), order)
    plain = drift_inputs(inputs, held_out.rows)
    return replace(_in_own_units(model.against(plan.contrasts), units, held_out, plain), vector=vector)


class _Blend(NamedTuple):
    params: Tree
    shares: Array  # (candidates, outcomes)
    held_out: Array  # (rows, outputs)
    anchored: Array  # the same of the members' anchor
    aux: tuple[Aux, ...]
    found: Array  # (outcomes,), whether slopes vary
    diverged: Array

    def moved(self, step: Array, design: Array) -> _Blend:
        """By a step in the weights of the population and the features."""
        size = self.params["population"].shape[1]
        own = {
            "population": self.params["population"] + step[:, :size],
            "effects": self.params["effects"] + step[:, size:],
        }
        return self._replace(params=self.params | own, held_out=self.held_out + design @ step.T)


def _fit_ensemble(
    draws: Draws, plan: Plan, recipe: Ensemble, inputs: Inputs, outcomes: tuple[Array, Array, Array], order: Array
) -> tuple[Model, published.HeldOut]:
    """Anchors, then members around them, then the blend of both."""
    (y, weights, fold), heads, owner = outcomes, plan.heads, owners(plan.heads)
    singles = recipe.basis.screen(inputs.x, responses(heads, y, weights), weights[:, owner], fold)
    (anchored, rows), size = _anchored(plan, recipe, singles, inputs, outcomes, order), 1 + recipe.basis.size
    anchor = anchors.at_stage(anchored, 0 if plan.settings.alpha else recipe.start)

    first = take(rows, slice(min(len(y), HELD_OUT_CLUSTERED if plan.clustered else HELD_OUT)))
    first = in_double(first._replace(x=first.x[:, :size], features=first.features[:, : len(recipe.group)]))
    lead = first._replace(weights=first.weights * (first.fold < FOLDS)[:, None])
    aux, subjects = tree_map(lambda leaf: leaf.mean(axis=0), anchor.aux), plan.subjects[order[: len(lead.y)]]

    def blended(length: Array, forced: Array) -> _Blend:
        trained, diverged = _train(draws, plan, recipe, singles, anchor, rows, length)
        scores = blending.held_out_scores(anchored.fits.weights, trained, lead)
        shares, offset, found = _weigh(plan, recipe, scores, lead, aux, subjects, forced)
        params = blending.blend(anchored.fits.weights, trained, shares[:, owner], offset, size)
        held_out = namespace(scores).einsum("co,cno->no", shares[:, owner], scores) + offset
        return _Blend(params, shares, held_out, scores[recipe.start], aux, found, diverged)

    tested, clusters = np.zeros(len(heads), bool), plan.subjects if plan.clustered else None
    if recipe.screen:
        tested = recipe.screen.found(inputs, recipe.features, heads, (y, weights), clusters)
    blend, xp = _longer_if_found(blended, plan, recipe, tested, is_traced(anchor)), namespace(lead)
    informing = doubt.Informing(
        xp.concatenate([lead.x, lead.features], axis=1),
        doubt.likelihoods(heads, aux, blend.held_out, first),
        (first.weights.sum(axis=0).clip(1e-9) / weights.sum(axis=0).clip(1e-9))[owner],
        order[: len(lead.y)],
        None if clusters is None else xp.searchsorted(xp.sort(subjects), subjects),
    )
    if plan.clustered:
        step = blending.spared(
            anchor.weights.mean(axis=0)[:, :size], blend.shares[:, owner], lead.x, informing.subjects
        )
        blend = blend.moved(pad(step, len(step), informing.design.shape[1]), informing.design)
    blend = _unshrunk(blend, plan, recipe, informing)
    sample = inputs.rows(order[:_ERROR_ROWS])
    model = _as_model(draws.part(3), plan, recipe, singles, anchored, blend, (lead, informing), sample)
    if recipe.assignment:
        model = doubt.with_optimism(model, inputs.rows(order[:_OPTIMISM_ROWS]), blend.held_out, lead)
    return model, published.HeldOut(blend.held_out, lead.y, lead.weights, order[: len(lead.y)])


def _unshrunk(blend: _Blend, plan: Plan, recipe: Ensemble, rows: doubt.Informing) -> _Blend:
    """With a treatment's mean effect freed of all shrinkage."""
    if recipe.assignment is None:
        return blend
    units = [priors.TREATMENT * plan.heads[owner].family.score_variance for owner in owners(plan.heads)]
    steps = [
        recipe.assignment.unshrinking(rows.design, rows.rows, *each)
        for each in zip(rows.likelihoods, units, strict=True)
    ]
    return blend.moved(namespace(steps).stack(steps), rows.design)


def _as_model(
    draws: Draws,
    plan: Plan,
    recipe: Ensemble,
    singles: Singles,
    anchored: anchors.Anchors,
    blend: _Blend,
    rows: tuple[objective.Rows, doubt.Informing],
    sample: Inputs,
) -> Model:
    """The blend on the predictors themselves, with its curves and its errors."""
    (lead, informing), heads, owner, aux, bends = rows, plan.heads, owners(plan.heads), blend.aux, None
    stages, xp = blend.shares[: len(recipe.counts[0]), owner], namespace(aux, lead)
    root = doubt.error_roots(anchored, stages, recipe, informing)
    if (lines := recipe.lines).predictor is not None:
        noise = xp.asarray([head.family.unit(own) ** 2 for head, own in zip(heads, aux, strict=True)])
        left, variance = doubt.residuals(heads, aux, blend.held_out, lead), (root**2).sum(axis=1)[:, lead.x.shape[1] :]
        bends = doubt.find_bends(lines, lead.features, blend.params["effects"], left, noise[owner], variance)
    kept = bends.kept(lines) if bends else np.ones((1, len(recipe.group)), bool)
    params = blend.params | {name: singles.restore(blend.params[name]) for name in ("population", "archetypes")}
    params["effects"] = params["effects"] * kept

    root = root * xp.pad(kept, ((0, 0), (lead.x.shape[1], 0)), constant_values=True)[:, None]
    root, uncertainty = doubt.on_predictors(draws, root, anchored, stages, singles)
    if plan.contrasts:
        root = plan.contrasts.apply(root)
        exact = (root[..., : uncertainty.shape[1]] ** 2).sum(axis=1)
        uncertainty = exact if recipe.basis.whole else plan.contrasts.variances(uncertainty)
    threshold = np.full(len(owner), ZERO) if plan.settings.alpha and plan.settings.l1_ratio else None
    context, left = lead.features[:, : sample.context.shape[1]], doubt.residuals(heads, aux, blend.anchored, lead)
    spread = np.zeros((len(owner), sample.x.shape[1]))
    if recipe.basis.whole and context.size:
        treated = recipe.assignment.arms.columns if recipe.assignment else np.zeros(0, int)
        units = np.array([heads[each].family.score_variance for each in owner])
        spread = doubt.slope_spreads(lead.x[:, 1:], context, left, treated, units)
    info = Info(blend.diverged, blend.found, _named(blend.shares, recipe))
    model = Model(phi.DIRECT, heads, recipe.features, params, aux, info, uncertainty, threshold, root, bends)
    return model.with_missed_variation(sample, spread)


def _longer_if_found(
    blended: Callable[[Array, Array], _Blend], plan: Plan, recipe: Ensemble, tested: Array, traced: bool
) -> _Blend:
    """A short training shows whether slopes vary, and most studies end there. Where they do, it is done at length.

    They also vary in the outcomes for which the test of some modifier has passed.
    """
    asked = tested | (plan.settings.n_archetypes != "auto")
    if plan.settings.alpha or (len(plan.subjects) > candidates.LONGER_ROWS and recipe.assignment is None):
        blend = blended(1, asked)
        return blend._replace(found=blend.found | tested)

    def phase(given: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], _Blend]:
        blend = blended(*given)
        found = blend.found | tested
        return ((candidates.LONGER * found.any()).astype(np.int32), found | asked), blend._replace(found=found)

    if traced:
        # A loop, so that the caller compiles the training once.
        both = jax.lax.scan(phase, (np.int32(1), namespace(plan).asarray(asked)), length=2)[1]
        return take(both, 1 * both.found[0].any())._replace(found=both.found[0] | (both.found[1] & both.found[0].any()))
    if tested.all():
        return phase((candidates.LONGER, asked), None)[1]
    (length, forced), first = phase((1, asked), None)
    second = blended(length, forced) if length else first
    return second._replace(found=first.found | second.found)


def _anchored(
    plan: Plan, recipe: Ensemble, singles: Singles, inputs: Inputs, outcomes: Tree, order: Array
) -> tuple[anchors.Anchors, objective.Rows]:
    """The anchors, then the members' rows in this order. Each is as large as the table, so one waits for the other."""
    tall, xp = bucket(len(order), 32), namespace(inputs, order)
    read = inputs if recipe.features.bends else inputs._replace(x=inputs.upstream)  # spares a copy of wide predictors
    ordered = take(outcomes, order)

    def x(rows: Array) -> Array:
        return with_constant(singles.reduce(inputs.x[rows]))

    def features(rows: Array) -> Array:
        return recipe.features.expand(read.rows(rows))

    def design(rows: Array) -> Array:
        return xp.concatenate([x(rows), features(rows)], axis=1).astype(np.float32)

    anchored = anchors.fit_anchors(design, order, ordered, plan.heads, recipe.stages, singles, recipe.lines)
    sizes = (x, bucket(1 + recipe.basis.size)), (features, bucket(len(recipe.group), 16))
    columns = (padded_rows(each, order, tall, wide) for each, wide in sizes)
    return anchored, objective.Rows(*columns, *(pad(each, tall) for each in ordered))


def _train(
    draws: Draws,
    plan: Plan,
    recipe: Ensemble,
    singles: Singles,
    anchor: objective.Anchor,
    rows: objective.Rows,
    length: Array,
) -> tuple[Tree, Array]:
    if recipe.candidates is None:
        return None, np.zeros((), int)
    settings, features = plan.settings, rows.features.shape[1]
    steps = candidates.SPARSE_STEPS if settings.alpha else candidates.STEPS
    batch, starts = training.schedule(len(plan.subjects), candidates.LONGER * steps)
    penalties = float(settings.alpha or 0), float(settings.l1_ratio), float(settings.distance_matching)
    read = bucket(recipe.candidates.read, 16)
    groups = pad(recipe.group[: recipe.candidates.read], read, fill=read - 1), pad(recipe.curved, features)
    structure = objective.Structure(plan.heads, batch, bool(settings.alpha), bool(settings.distance_matching))
    shared = objective.Shared(rows, starts, length * len(starts) // candidates.LONGER, *groups, *penalties)
    trained, diverged = candidates.train_members(draws, recipe.candidates, singles, anchor, shared, structure)
    return trained, diverged.sum()


def _weigh(
    plan: Plan,
    recipe: Ensemble,
    scores: Array,
    rows: objective.Rows,
    aux: tuple[Aux, ...],
    subjects: Array,
    forced: Array,
) -> tuple[Array, Array, Array]:
    """The shares (candidates, outcomes), the offsets (outputs,), and for each outcome whether slopes vary."""
    xp, own = namespace(scores), np.zeros(0) if recipe.candidates is None else recipe.candidates.recipes.prior
    varying, chosen = np.arange(len(scores)) >= len(scores) - np.size(own), []
    for number, head in enumerate(plan.heads):
        # The anchors have not felt a penalty of the user's. Members that start at a local one share its count.
        stages = recipe.counts[number]
        local = own * (stages[0] / priors.COUNTS[0] if recipe.start == priors.BY_COLUMN else 1.0)
        counts = xp.concatenate([stages * (not plan.settings.alpha), local / 2, local])
        judged = blending.Judged(
            scores[..., head.columns], rows.y[:, head.y_columns], rows.weights[:, number], aux[number]
        )
        stacks = blending.weigh(head.family, counts, varying, judged)
        chosen.append(blending.choose(stacks, judged.weights, subjects, len(plan.subjects), forced[number]))
    kept, found = zip(*chosen, strict=True)
    return (
        xp.stack([each.weights for each in kept], 1),
        xp.concatenate([each.offset for each in kept]),
        xp.stack(found),
    )


def _named(shares: Array, recipe: Ensemble) -> dict[str, Array]:
    own = recipe.candidates.names if recipe.candidates else ()
    names = [*priors.STAGE_NAMES[: len(recipe.counts[0])], *(f"{name}, mean slopes" for name in own), *own]
    return {name: (np.array(names) == name) @ shares / shares.sum(axis=0) for name in names}


def _in_own_units(model: Model, units: Units, held_out: published.HeldOut, inputs: Array) -> Model:
    """With the families calibrated on held-out rows."""
    (center, scale), (scores, y, weights, _) = units, held_out
    aux = tuple(
        head.family.calibrate(
            own,
            (center + scale * scores)[:, head.columns],
            center[head.start] + scale[head.start] * y[:, head.y_columns],
            weights[:, number],
            inputs,
        )
        for number, (head, own) in enumerate(zip(model.heads, model.aux, strict=True))
    )
    params = {name: own if name == "encoder" else own * scale[:, None] for name, own in model.params.items()}
    params["population"] = params.get("population", 0.0) + pad(center[:, None], *params["archetypes"].shape[-2:])
    uncertainty = None if model.uncertainty is None else model.uncertainty * scale[:, None] ** 2
    threshold = None if model.threshold is None else model.threshold * scale
    bends = model.bends and model.bends.scaled(scale)
    model = replace(model, params=params, aux=aux, uncertainty=uncertainty, threshold=threshold, bends=bends)
    if model.posterior is None:
        return model
    return replace(model, posterior=model.posterior * scale[:, None, None], missed=model.missed * scale[:, None] ** 2)
