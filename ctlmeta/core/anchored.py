"""One member of the default CTL ensemble: archetypes trained around a ridge solution, the anchor.

No grid of penalties is searched. The prior variance of each context column's encoder weights, and of
each predictor's deviations, is a parameter, and an Occam term from the diagonal Laplace approximation
charges for the freedom that it gives. Columns that do not earn their charge fade out.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from ctlmeta.core import losses, mixture, training
from ctlmeta.core.arrays import Array

# Prior spreads of the log variances: wide for context columns, so that most can vanish.
_COLUMN_SPREAD, _PREDICTOR_SPREAD, _SHARED_SPREAD, _EFFECT_SPREAD = 4.0, 0.7, 0.5, 2.0
_DEVIATION_VARIANCE = 0.5
_LEVEL_SCALE = 0.3  # of deviations in the intercept, and in the size of the whole population effect
_WARM_UP = 0.2  # penalties start weak, or they would erase the start before any signal is found


class Rows(NamedTuple):
    x: Array  # (rows, predictors), the constant first
    features: Array  # (rows, features)
    y: Array  # (rows, outputs)
    weights: Array  # (rows, heads)
    fold: Array  # (rows,)


class Shared(NamedTuple):
    rows: Rows
    starts: Array  # (steps,), of each step's minibatch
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
    noise: Array  # (outputs,)
    freedom: Array  # (outputs,)


class Member(NamedTuple):
    fold: Array
    anchor: Anchor
    encoder: mixture.Encoder  # the start; kernel weights without attention stay as they are
    deviations: Array  # the start, (archetypes, outputs, 1 + predictors)
    active: Array  # (archetypes,), 1 for those in use
    attention: Array  # like the encoder's kernel: prior variances, 0 for weights that are not learned
    varying: Array  # (predictors,), 1 where a slope may vary
    gain: Array  # on the deviations, for subtypes that stay near equal weights
    occam: Array
    rate: Array


class Structure(NamedTuple):
    heads: losses.Heads
    batch: int
    sparse: bool
    matched: bool


class Fitted(NamedTuple):
    encoder: mixture.Encoder
    model: mixture.Mixture
    diverged: Array


class _Params(NamedTuple):
    shift: Array
    encoder: mixture.Encoder
    deviations: Array
    column_scales: Array  # these four are log variances
    predictor_scales: Array
    shared_scales: Array
    effect_scale: Array


def fit_member(member: Member, shared: Shared, structure: Structure) -> Fitted:
    heads, anchor, steps = structure.heads, member.anchor, len(shared.starts)
    owner, predictors = np.array(losses.owners(heads)), shared.rows.x.shape[1]
    continuous = np.array([head.kind == "continuous" for head in heads])
    count, share = len(member.active), member.active / member.active.sum()
    totals = jnp.maximum(jnp.sum(shared.rows.weights * (shared.rows.fold != member.fold)[:, None], axis=0), 1.0)

    # Parameters are held in units that make one learning rate suit them all.
    unit = jnp.where(continuous[owner], jnp.sqrt(anchor.noise), 2.0)[:, None]
    precision = jnp.where(anchor.variance > 0, 1 / anchor.variance.clip(1e-12), 0.0)
    stride = 0.1 * unit / jnp.sqrt(precision * unit**2 / totals[owner, None] + 1) * (anchor.variance > 0)
    first = training.window(shared.rows, 0, structure.batch)
    first_weights = first.weights.max(axis=1, keepdims=True)
    feature_power = losses.masked_mean(first.features**2, first_weights, axis=0)
    x_power = losses.masked_mean(first.x**2, first_weights, axis=0)
    slopes = anchor.weights[:, :predictors].at[:, 0].set(0)
    along = slopes / (jnp.sqrt(losses.masked_mean((first.x @ slopes.T) ** 2, first_weights, axis=0))[:, None] + 1e-6)
    reach = (member.varying / jnp.sqrt(member.varying @ x_power + 1)).at[0].set(_LEVEL_SCALE)
    power = (member.gain * unit) ** 2 * jnp.append(reach**2 * x_power, _LEVEL_SCALE**2)
    role = np.array([0] + [1] * (predictors - 1) + [2])
    in_use = member.attention > 0
    # The anchor mistakes some variation in slopes for additive effects of context, so those may fade too.
    additive = (np.arange(precision.shape[1]) >= predictors) & (anchor.mean == 0)

    def assemble(params: _Params) -> tuple[mixture.Encoder, mixture.Mixture, Array]:
        bias = (params.encoder.bias * in_use.any()).at[:count].add(mixture.ABSENT * (1 - member.active))
        encoder = params.encoder._replace(
            kernel=jnp.where(in_use, params.encoder.kernel, member.encoder.kernel), bias=bias
        )
        free, scaled = params.deviations[..., :-1], params.deviations[..., -1:]
        deviations = member.gain * unit * (free * reach + _LEVEL_SCALE * scaled * along)
        weights = anchor.weights + stride * params.shift
        archetypes = deviations - (share[:, None, None] * deviations).sum(axis=0)
        return encoder, mixture.Mixture(weights[:, :predictors], weights[:, predictors:], archetypes), weights

    def loss(params: _Params, batch: tuple[Array, Array]) -> Array:
        step, start = batch
        rows = training.window(shared.rows, start, structure.batch)
        weights = rows.weights * (rows.fold != member.fold)[:, None]
        weights *= totals / jnp.maximum(weights.sum(axis=0), 1e-6)
        encoder, model, anchored = assemble(params)
        subtypes = mixture.subtypes(encoder, rows.features)
        scores = mixture.scores(model, subtypes, rows.features, rows.x)
        errors = (weights * losses.row_losses(scores, rows.y, heads)).sum(axis=0)
        noise = jnp.where(continuous, stop_gradient(errors / totals).clip(1e-4), 1.0)

        # How sharply the likelihood would bend if one weight moved, taken as alike for all rows' inputs.
        bend = stop_gradient(weights[:, owner] * losses.curvature(scores, heads) / noise[owner]).T
        fixed, each = stop_gradient((subtypes, mixture.archetype_scores(model, rows.x)))
        pull = fixed[:, None] * (each - (fixed[:, None] * each).sum(axis=0))
        logit_bend = (bend * pull**2).sum(axis=(1, 2))
        hidden_bend = 0.5 * logit_bend @ stop_gradient(encoder.readout) ** 2
        deviation_bend = (bend * (fixed - share[:, None])[:, None] ** 2).sum(axis=2)

        kernel_variance = member.attention * jnp.exp(
            params.column_scales[shared.group] + params.shared_scales[3 + shared.curved]
        )
        deviation_variance = _DEVIATION_VARIANCE * jnp.exp(params.predictor_scales + params.shared_scales[role])
        kernel_gain = kernel_variance * jnp.append(logit_bend, hidden_bend)[:, None] * feature_power
        deviation_gain = deviation_variance * deviation_bend[..., None] * power
        effect_gain = (
            anchor.variance[:, predictors:] * additive[:, predictors:] * bend.sum(axis=1)[:, None] * feature_power
        )
        faded_gain = effect_gain * jnp.exp(params.effect_scale)
        # Residuals on the training rows understate the noise by the share of freedom spent on them.
        spent = _measured(kernel_gain).sum() / len(owner) + _measured(deviation_gain).sum((0, 2))
        anchor_spent = anchor.freedom * (1 + _measured(faded_gain).sum()) / (1 + _measured(effect_gain).sum())
        spent = stop_gradient(spent * (1 - share.max()) + anchor_spent)[np.array([head.start for head in heads])]
        trust = jnp.where(continuous, (1 - spent / totals).clip(0.15), 1.0)
        occam = jnp.log1p(kernel_gain * trust.mean()).sum() + jnp.log1p(deviation_gain * trust[owner, None]).sum()

        misfit = (jnp.where(continuous, 0.5, 1.0) * trust * errors / noise).sum()
        complexity = (
            (in_use * encoder.kernel**2 / jnp.where(in_use, kernel_variance, 1.0)).sum()
            + (params.deviations**2 / deviation_variance).sum()
            + member.occam * occam
        )
        priors = (
            (precision * jnp.exp(-params.effect_scale * additive) * (anchored - anchor.mean) ** 2).sum()
            + jnp.log1p(faded_gain * trust[owner, None]).sum()
            + params.effect_scale**2 / _EFFECT_SPREAD**2
            + (params.encoder.bias**2).sum()
            + (params.encoder.readout**2).sum()
            + (params.column_scales**2).sum() / _COLUMN_SPREAD**2
            + (params.predictor_scales**2).sum() / _PREDICTOR_SPREAD**2
            + (params.shared_scales**2).sum() / _SHARED_SPREAD**2
        )
        total = misfit + 0.5 * (jnp.minimum((step + 1) / (_WARM_UP * steps), 1.0) * complexity + priors)
        if structure.sparse or structure.matched:
            theta = mixture.coefficients(model, subtypes, rows.features)[..., 1:]
            asked = _asked_penalty(theta, rows, weights.max(axis=1), step, shared, structure)
            total += (asked * (trust * totals / noise)[owner]).sum()
        return total / totals.max()

    start = _Params(
        jnp.zeros_like(anchor.weights),
        member.encoder,
        member.deviations,
        jnp.zeros_like(feature_power),
        jnp.zeros_like(power[0]),
        jnp.zeros(5, feature_power.dtype),
        jnp.zeros((), feature_power.dtype),
    )
    batches = jnp.arange(steps, dtype=jnp.int32), shared.starts
    result = training.train(start, batches, loss, training.annealed_adam(member.rate, steps))
    encoder, model, _ = assemble(result.params)
    # The population model is then the mean of the samples' models.
    usual = losses.masked_mean(mixture.subtypes(encoder, first.features).T, first_weights, axis=0)
    centre = jnp.tensordot(usual, model.archetypes, 1)
    return Fitted(
        encoder, mixture.Mixture(model.population + centre, model.effects, model.archetypes - centre), result.diverged
    )


def _measured(gain: Array) -> Array:
    """The share of a weight's prior variance that the data remove."""
    return gain / (1 + gain)


def _asked_penalty(
    theta: Array, rows: Rows, weights: Array, step: Array, shared: Shared, structure: Structure
) -> Array:
    """The penalties that the user asked for, for each output, on the scale of half the mean squared error."""
    penalty = jnp.zeros(theta.shape[1], theta.dtype)
    if structure.sparse:
        each = losses.elastic_net(theta, shared.l1_ratio).sum(axis=2)
        penalty += shared.alpha * losses.masked_mean(each, weights[:, None], axis=0)
    if structure.matched:
        straight = rows.features * (1 - shared.curved)
        matching = jax.vmap(losses.distance_matching, in_axes=(1, None, None, None))
        penalty += shared.distance_matching * matching(theta, straight, weights, 1 + step % 16)
    return penalty
