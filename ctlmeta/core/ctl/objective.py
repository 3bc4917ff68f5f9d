"""One member of the default CTL ensemble: archetypes trained around a ridge solution, the anchor.

No grid of penalties is searched. The prior variance of each context column's encoder weights, and of
each predictor's deviations, is a parameter, and an Occam term from the diagonal Laplace approximation
charges for the freedom that it gives. Columns that do not earn their charge fade out.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
lazy import jax
lazy import jax.numpy as jnp

from ctlmeta.core import losses, training
from ctlmeta.core.arrays import Array, Tree
from ctlmeta.core.ctl import phi
from ctlmeta.core.families import Aux, Heads
from ctlmeta.core.families.heads import owners, row_losses

# Prior spreads of the log variances: wide for context columns, so that most can vanish.
COLUMN_SPREAD, PREDICTOR_SPREAD, SHARED_SPREAD, EFFECT_SPREAD = 4.0, 0.7, 0.5, 2.0
DEVIATION_VARIANCE = 0.5  # of an archetype's whole departure from the population, in units of the noise
LEVEL_SCALE = 0.3  # of deviations in the intercept, and in the size of the whole population effect
WARM_UP = 0.2  # share of the steps over which penalties grow; at once they would erase the start
LEAST_TRUST = 0.15  # however much freedom is spent, the rows keep this share of their weight
ABSENT = -30.0  # a bias that switches an archetype off
_STRIDE = 0.1  # a step of an anchor weight that has no prior, in units of the noise
_HIDDEN_SLOPE = 0.5  # the usual squared slope of tanh
PAIRINGS = 16  # of rows, through which distance matching cycles


class Rows(NamedTuple):
    x: Array  # (rows, predictors), the constant first
    features: Array  # (rows, features)
    y: Array
    weights: Array  # (rows, heads)
    fold: Array  # (rows,)


class Shared(NamedTuple):
    rows: Rows
    starts: Array  # (steps,), of each step's minibatch
    steps: Array  # how many of them to take
    group: Array  # (features,); features in a group share a variance
    curved: Array  # (features,), 1 for spline features
    alpha: Array
    l1_ratio: Array
    distance_matching: Array


class Anchor(NamedTuple):
    """A ridge fit on predictors and features side by side."""

    weights: Array  # (outputs, columns)
    mean: Array  # (outputs, columns), of the prior
    variance: Array  # (outputs, columns), of the prior
    freedom: Array  # (outputs,)
    aux: tuple[Aux, ...]


class Member(NamedTuple):
    fold: Array
    anchor: Anchor
    layer: Tree  # the encoder's start; kernel weights without attention stay as they are
    deviations: Array  # the start, (archetypes, outputs, 1 + predictors)
    active: Array  # (archetypes,), 1 for those in use
    attention: Array  # like the encoder's kernel: prior variances, 0 for weights that are not learned
    varying: Array  # (predictors,), 1 where a slope may vary
    gain: Array  # on the deviations, for subtypes that stay near equal weights
    occam: Array
    rate: Array


class Structure(NamedTuple):
    heads: Heads
    batch: int
    sparse: bool
    matched: bool


class Params(NamedTuple):
    """Held in units that make one learning rate suit them all."""

    shift: Array
    layer: Tree
    deviations: Array
    column_scales: Array  # these four are log variances
    predictor_scales: Array
    shared_scales: Array  # of the intercept, the slopes, the whole effect, lines of context, and curves
    effect_scale: Array


class Setting(NamedTuple):
    """What stays fixed while a member trains."""

    member: Member
    shared: Shared
    structure: Structure
    totals: Array  # (heads,), the weight of the member's rows
    unit: Array  # (outputs, 1), the size of the noise
    precision: Array  # of the anchor's prior
    reach: Array  # (predictors,), the scale of each deviation
    along: Array  # (outputs, predictors), the population's slopes, scaled to an effect of variance one
    power: Array  # of each deviation's effect on the score
    feature_power: Array
    additive: Array  # the anchor's weights that are effects of context, and may fade


class Gains(NamedTuple):
    """For each weight, its prior variance times the likelihood's curvature in it."""

    kernel: Array
    deviations: Array
    effects: Array  # before they fade


def fit_member(member: Member, shared: Shared, structure: Structure) -> tuple[Tree, Array]:
    """The member's φ, and whether it diverged."""
    setting, steps = _setting(member, shared, structure), shared.steps
    scales = (setting.feature_power, setting.power[0], jnp.zeros(5, setting.power.dtype), member.rate)
    start = Params(jnp.zeros_like(member.anchor.weights), member.layer, member.deviations, *map(jnp.zeros_like, scales))
    batches = jnp.arange(len(shared.starts), dtype=jnp.int32), shared.starts
    optimizer = training.annealed_adam(member.rate, steps)
    result = training.train(start, batches, partial(objective, setting), optimizer, steps=steps)
    model, first = assemble(setting, result.params), training.window(shared.rows, 0, structure.batch)
    # The population model is then the mean of the samples' models.
    subtypes = phi.weights(phi.DIRECT, model["encoder"], [first.features]).T
    usual = losses.masked_mean(subtypes, first.weights.max(axis=1, keepdims=True), axis=0)
    centre = jnp.tensordot(usual, model["archetypes"], 1)
    return model | {
        "population": model["population"] + centre,
        "archetypes": model["archetypes"] - centre,
    }, result.diverged


def objective(setting: Setting, params: Params, batch: tuple[Array, Array]) -> Array:
    """Misfit, plus half of the archetypes' complexity and of the other priors, for each unit of weight."""
    (step, start), (member, shared, structure, totals) = batch, setting[:4]
    rows, heads = training.window(shared.rows, start, structure.batch), structure.heads
    weights = rows.weights * (rows.fold != member.fold)[:, None]
    rows = rows._replace(weights=weights * totals / jnp.maximum(weights.sum(axis=0), 1e-6))
    model = assemble(setting, params)
    subtypes = phi.weights(phi.DIRECT, model["encoder"], [rows.features])
    scores = phi.scores(model, subtypes, rows.features, rows.x)
    aux, bend = jax.lax.stop_gradient(_likelihood(heads, member.anchor.aux, scores, rows))
    gains = laplace_gains(setting, params, jax.lax.stop_gradient((model, subtypes)), rows.x, bend)
    trust = _trust(setting, params, gains)

    misfit = trust @ (rows.weights * row_losses(heads, aux, scores, rows.y)).sum(axis=0)
    warmed = jnp.minimum((step + 1) / (WARM_UP * shared.steps), 1.0)
    total = misfit + 0.5 * (
        warmed * complexity(setting, params, gains, trust) + other_priors(setting, params, gains, trust)
    )
    if structure.sparse or structure.matched:
        noise = jnp.stack(
            [head.family.unit(own) ** 2 / head.family.score_variance for head, own in zip(heads, aux, strict=True)]
        )
        asked = asked_penalty(phi.mix(model, subtypes, rows.features)[..., 1:], rows, step, shared, structure)
        total += asked @ (trust * totals / noise)[owners(heads)]
    return total / totals.max()


def assemble(setting: Setting, params: Params) -> Tree:
    """The parameters of φ. Archetypes are deviations from the population that sum to zero."""
    member, predictors, in_use = setting.member, len(setting.reach), setting.member.attention > 0
    bias = (params.layer["bias"] * in_use.any()).at[: len(member.active)].add(ABSENT * (1 - member.active))
    layer = params.layer | {"kernel": jnp.where(in_use, params.layer["kernel"], member.layer["kernel"]), "bias": bias}
    free, scaled = params.deviations[..., :-1], params.deviations[..., -1:]
    deviations = member.gain * setting.unit * (free * setting.reach + LEVEL_SCALE * scaled * setting.along)
    weights = _anchor_weights(setting, params)
    return {
        "encoder": {"e0": layer},
        "archetypes": deviations - (_even_shares(member)[:, None, None] * deviations).sum(axis=0),
        "population": weights[:, :predictors],
        "effects": weights[:, predictors:],
    }


def laplace_gains(setting: Setting, params: Params, fixed: tuple[Tree, Array], x: Array, bend: Array) -> Gains:
    """How sharply the likelihood would bend if one weight moved, taken as alike for all rows' inputs."""
    (model, subtypes), member, predictors = fixed, setting.member, len(setting.reach)
    each = phi.archetype_scores(model["archetypes"], x)
    pull = subtypes[:, None] * (each - (subtypes[:, None] * each).sum(axis=0))
    logit_bend = (bend * pull**2).sum(axis=(1, 2))
    hidden_bend = _HIDDEN_SLOPE * logit_bend @ model["encoder"]["e0"]["readout"] ** 2
    deviation_bend = (bend * (subtypes - _even_shares(member)[:, None])[:, None] ** 2).sum(axis=2)
    effect_variance = (member.anchor.variance * setting.additive)[:, predictors:]
    return Gains(
        _kernel_variance(setting, params) * jnp.append(logit_bend, hidden_bend)[:, None] * setting.feature_power,
        _deviation_variance(params) * deviation_bend[..., None] * setting.power,
        effect_variance * bend.sum(axis=1)[:, None] * setting.feature_power,
    )


def complexity(setting: Setting, params: Params, gains: Gains, trust: Array) -> Array:
    """Σ w²/v + κ Σ log(1 + v·h), over the encoder's kernel and the archetypes."""
    member, in_use = setting.member, setting.member.attention > 0
    by_output = trust[owners(setting.structure.heads), None]
    occam = jnp.log1p(gains.kernel * trust.mean()).sum() + jnp.log1p(gains.deviations * by_output).sum()
    kernel = in_use * params.layer["kernel"] ** 2 / jnp.where(in_use, _kernel_variance(setting, params), 1.0)
    return kernel.sum() + (params.deviations**2 / _deviation_variance(params)).sum() + member.occam * occam


def other_priors(setting: Setting, params: Params, gains: Gains, trust: Array) -> Array:
    """The anchor's own prior, and those of the log variances.

    The anchor mistakes some variation in slopes for additive effects of context, so those may fade too.
    """
    offset, faded = (
        _anchor_weights(setting, params) - setting.member.anchor.mean,
        gains.effects * jnp.exp(params.effect_scale),
    )
    return (
        (setting.precision * jnp.exp(-params.effect_scale * setting.additive) * offset**2).sum()
        + jnp.log1p(faded * trust[owners(setting.structure.heads), None]).sum()
        + (params.layer["bias"] ** 2).sum()
        + (params.layer["readout"] ** 2).sum()
        + params.effect_scale**2 / EFFECT_SPREAD**2
        + (params.column_scales**2).sum() / COLUMN_SPREAD**2
        + (params.predictor_scales**2).sum() / PREDICTOR_SPREAD**2
        + (params.shared_scales**2).sum() / SHARED_SPREAD**2
    )


def asked_penalty(theta: Array, rows: Rows, step: Array, shared: Shared, structure: Structure) -> Array:
    """The penalties that the user asked for, for each output, on the scale of half the mean squared error."""
    penalty, weights = jnp.zeros(theta.shape[1], theta.dtype), rows.weights.max(axis=1)
    if structure.sparse:
        each = losses.elastic_net(theta, shared.l1_ratio).sum(axis=2)
        penalty += shared.alpha * losses.masked_mean(each, weights[:, None], axis=0)
    if structure.matched:
        straight = rows.features * (1 - shared.curved)
        matching = jax.vmap(losses.distance_matching, in_axes=(1, None, None, None))
        penalty += shared.distance_matching * matching(theta, straight, weights, 1 + step % PAIRINGS)
    return penalty


def _setting(member: Member, shared: Shared, structure: Structure) -> Setting:
    heads, anchor, predictors = structure.heads, member.anchor, shared.rows.x.shape[1]
    totals = jnp.maximum(jnp.sum(shared.rows.weights * (shared.rows.fold != member.fold)[:, None], axis=0), 1.0)
    units = [jnp.asarray(head.family.unit(own), totals.dtype) for head, own in zip(heads, anchor.aux, strict=True)]
    unit, precision = (
        jnp.stack(units)[owners(heads), None],
        jnp.where(anchor.variance > 0, 1 / anchor.variance.clip(1e-12), 0.0),
    )
    first = training.window(shared.rows, 0, structure.batch)
    mean = partial(losses.masked_mean, weights=first.weights.max(axis=1, keepdims=True), axis=0)
    slopes, x_power = anchor.weights[:, :predictors].at[:, 0].set(0), mean(first.x**2)
    along = slopes / (jnp.sqrt(mean((first.x @ slopes.T) ** 2))[:, None] + 1e-6)
    reach = (member.varying / jnp.sqrt(member.varying @ x_power + 1)).at[0].set(LEVEL_SCALE)
    power = (member.gain * unit) ** 2 * jnp.append(reach**2 * x_power, LEVEL_SCALE**2)
    additive = (np.arange(precision.shape[1]) >= predictors) & (
        (anchor.mean == 0) | (jnp.pad(shared.curved, (predictors, 0)) > 0)
    )
    return Setting(
        member, shared, structure, totals, unit, precision, reach, along, power, mean(first.features**2), additive
    )


def _likelihood(heads: Heads, given: tuple[Aux, ...], scores: Array, rows: Rows) -> tuple[list[Aux], Array]:
    """The families' parameters, and the weighted curvature (outputs, rows). Only a noise follows the member."""
    aux, bends = [], []
    for number, (head, own) in enumerate(zip(heads, given, strict=True)):
        score, y, weights = scores[:, head.columns], rows.y[:, head.y_columns], rows.weights[:, number]
        aux.append(head.family.update(own, score, y, weights, 0.0) if head.family.scaled else own)
        bends.append(weights * head.family.derivatives(aux[-1], score, y)[1].T)
    return aux, jnp.concatenate(bends)


def _trust(setting: Setting, params: Params, gains: Gains) -> Array:
    """Residuals on the training rows understate a noise by the share of freedom spent on them. (heads,)"""
    heads, member = setting.structure.heads, setting.member

    def measured(gain: Array) -> Array:
        return gain / (1 + gain)

    spent = measured(gains.kernel).sum() / len(setting.unit) + measured(gains.deviations).sum((0, 2))
    kept = (1 + measured(gains.effects * jnp.exp(params.effect_scale)).sum()) / (1 + measured(gains.effects).sum())
    spent = jax.lax.stop_gradient(spent * (1 - _even_shares(member).max()) + member.anchor.freedom * kept)
    left = (1 - spent[np.array([head.start for head in heads])] / setting.totals).clip(LEAST_TRUST)
    return jnp.where(np.array([head.family.scaled for head in heads]), left, 1.0)


def _anchor_weights(setting: Setting, params: Params) -> Array:
    anchor, rows = setting.member.anchor, setting.totals[owners(setting.structure.heads), None]
    stride = _STRIDE * setting.unit / jnp.sqrt(setting.precision * setting.unit**2 / rows + 1) * (anchor.variance > 0)
    return anchor.weights + stride * params.shift


def _even_shares(member: Member) -> Array:
    return member.active / member.active.sum()


def _kernel_variance(setting: Setting, params: Params) -> Array:
    shared = setting.shared
    return setting.member.attention * jnp.exp(
        params.column_scales[shared.group] + params.shared_scales[3 + shared.curved]
    )


def _deviation_variance(params: Params) -> Array:
    role = np.array([0] + [1] * (len(params.predictor_scales) - 2) + [2])
    return DEVIATION_VARIANCE * jnp.exp(params.predictor_scales + params.shared_scales[role])
