"""The members of the default CTL ensemble: archetypes trained around a ridge solution, the anchor.

No grid of penalties is searched. The prior variance of each context column's encoder weights, and of
each predictor's deviations, is a parameter, and an Occam term from the diagonal Laplace approximation
charges for the freedom that it gives. Columns that do not earn their charge fade out.

The gradient is written out for all members at once, so it runs on NumPy as well as on JAX.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
lazy import jax
lazy import jax.numpy as jnp

from ctlmeta.core import losses, training
from ctlmeta.core.arrays import Array, Tree, namespace, pad, product, segment_sums
from ctlmeta.core.ctl import phi
from ctlmeta.core.families import Aux, Heads
from ctlmeta.core.families.heads import derivatives, owners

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
    group: Array  # for each of the first features, which are all that an encoder reads; a group shares a variance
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


class Members(NamedTuple):
    """Here and below, every array but the table's leads with the members."""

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
    """What stays fixed while the members train."""

    members: Members
    shared: Shared
    structure: Structure
    owner: np.ndarray  # the head of each output
    totals: Array  # (heads,), the weight of a member's rows
    even: Array  # (archetypes,), equal shares of those in use
    stride: Array  # of each of the anchor's weights, for a unit of its shift
    precision: Array  # of the anchor's prior
    additive: Array  # the anchor's weights that are effects of context, and may fade
    reach: Array  # (1, outputs, predictors), the scale of each deviation
    along: Array  # like it: the population's slopes, scaled to an effect of set variance
    power: Array  # of each deviation's effect on the score
    free: Tree  # like the encoder's layer: 1 for the weights that are learned
    kernel_precision: Array  # before any is learned
    kernel_power: Array  # of each weight's effect on its unit, at that precision
    effect_power: Array
    roles: tuple[Array, ...]  # which shared scale each feature and each deviation has, one-hot


class Parts(NamedTuple):
    """Something of each weight, in the three parts whose prior variances are learned."""

    kernel: Array
    deviations: Array
    effects: Array


def fit_members(members: Members, shared: Shared, structure: Structure) -> tuple[Tree, Array]:
    """Each member's φ, and whether it diverged."""
    setting, xp = setting_of(members, shared, structure), namespace(members)
    count, features = len(members.fold), len(shared.group)
    shapes = (count, features), (count, members.deviations.shape[-1]), (count, 5), (count,)
    scales = (xp.zeros(shape, members.rate.dtype) for shape in shapes)
    absent = pad(ABSENT * (1 - members.active), *members.layer["bias"].shape)
    start = Params(0 * members.anchor.weights, members.layer | {"bias": absent}, members.deviations, *scales)
    params, diverged = training.descend(start, partial(gradient, setting), members.rate, shared.steps)
    model, first = assemble(setting, params), training.window(shared.rows, 0, structure.batch)
    # The population model is then the mean of the samples' models.
    usual = phi.weights(phi.DIRECT, model["encoder"], [first.features[:, :features]]) @ _shares(first)
    centre = (usual[..., None, None] * model["archetypes"]).sum(axis=1)
    moved = {"population": model["population"] + centre, "archetypes": model["archetypes"] - centre[:, None]}
    return model | moved, diverged


def gradient(setting: Setting, params: Params, step: Array) -> Params:
    """Of τ × the misfit, plus half of the complexity and of the other priors.

    The noise, the trust τ and the curvatures count as constants.
    """
    (members, shared, structure, owner, totals), xp = setting[:5], namespace(params)
    rows, model = training.window(shared.rows, shared.starts[step], structure.batch), assemble(setting, params)
    weights = rows.weights.T * (rows.fold != members.fold[:, None, None])
    weights = weights * (totals / xp.maximum(weights.sum(axis=2), 1e-6))[..., None]
    read = rows.features[:, : len(shared.group)]
    passed = phi.forward(model, read, rows.x)
    level = product(model["population"], rows.x.T) + product(model["effects"], rows.features.T)
    aux, slope, bend = _likelihood(structure.heads, members.anchor.aux, passed.varying + level, rows.y, weights)
    learned = _learned_factors(setting, params)
    gains = laplace_gains(setting, model, learned, passed, weights[:, owner] * bend)
    trust = _trust(setting, learned, gains)

    slope = (trust[..., None] * weights)[:, owner] * slope
    misfit = phi.backward(model, read, rows.x, passed, slope)
    misfit |= {"population": product(slope, rows.x), "effects": product(slope, rows.features)}
    if structure.sparse or structure.matched:
        usual = np.float32([head.family.score_variance for head in structure.heads])
        noise = _units(structure.heads, aux, totals) ** 2 / usual
        asked = jax.vmap(jax.grad(partial(asked_penalty, rows, step, shared, structure)))
        misfit = jax.tree.map(jnp.add, misfit, asked(model, weights, (trust * totals / noise)[:, owner]))
    warmed = xp.minimum((step + 1) / (WARM_UP * shared.steps), 1).astype(totals.dtype)
    return with_priors(setting, params, _in_params(setting, misfit), learned, gains, trust, warmed)


def assemble(setting: Setting, params: Params) -> Tree:
    """The parameters of φ. Archetypes are deviations from the population that sum to zero."""
    members, predictors = setting.members, setting.reach.shape[-1]
    deviations = params.deviations[..., :-1] * setting.reach + params.deviations[..., -1:] * setting.along
    weights = members.anchor.weights + setting.stride * params.shift
    return {
        "encoder": {"e0": params.layer},
        "archetypes": deviations - (setting.even[..., None, None] * deviations).sum(axis=1, keepdims=True),
        "population": weights[..., :predictors],
        "effects": weights[..., predictors:],
    }


def laplace_gains(setting: Setting, model: Tree, learned: Parts, passed: phi.Pass, bend: Array) -> Parts:
    """Each weight's prior variance times the likelihood's curvature in it, taken as alike for all rows' inputs.

    `bend` is (outputs, rows). The gains of the effects are before they fade.
    """
    xp, subtypes, bend = namespace(bend), passed.subtypes[:, :, None], bend[:, None]
    logit_bend = xp.vecdot((subtypes * (passed.each - passed.varying[:, None])) ** 2, bend).sum(axis=2)
    hidden_bend = _HIDDEN_SLOPE * (logit_bend[..., None] * model["encoder"]["e0"]["readout"] ** 2).sum(axis=1)
    deviation_bend = xp.vecdot((subtypes - setting.even[..., None, None]) ** 2, bend)
    return Parts(
        setting.kernel_power * learned.kernel * xp.concatenate([logit_bend, hidden_bend], axis=1)[..., None],
        setting.power * learned.deviations * deviation_bend[..., None],
        setting.effect_power * bend.sum(axis=(1, 3))[..., None],
    )


def with_priors(
    setting: Setting, params: Params, misfit: Tree, learned: Parts, gains: Parts, trust: Array, warmed: Array
) -> Params:
    """The misfit's gradient, plus half that of the complexity Σ w²/v + κ Σ log(1 + τvh) and of the other priors.

    In a weight that is w/v. In a log variance it is half of how well the weights are measured, less their w²/v.
    The anchor mistakes some variation in slopes for additive effects of context, so those may fade too.
    """
    (shift, layer, deviations), members, by_output = misfit, setting.members, trust[:, setting.owner, None]
    kernel = params.layer["kernel"] * setting.kernel_precision * (warmed / learned.kernel)
    archetypes = params.deviations * (warmed / learned.deviations)
    offset = members.anchor.weights - members.anchor.mean + setting.stride * params.shift
    anchor = setting.precision * namespace(offset).where(setting.additive, 1 / learned.effects, 1) * offset

    measured = (
        _measured(gains.kernel * trust.mean(axis=1)[:, None, None]).sum(axis=1),
        _measured(gains.deviations * by_output[:, None]).sum(axis=(1, 2)),
    )
    squares = (kernel * params.layer["kernel"]).sum(axis=1), (archetypes * params.deviations).sum(axis=(1, 2))
    columns, predictors = (
        (warmed * members.occam[:, None] * own - spent) / 2 for own, spent in zip(measured, squares, strict=True)
    )
    fading = _measured(gains.effects * learned.effects * by_output).sum(axis=(1, 2))
    priors = params.layer | {"kernel": kernel}
    return Params(
        shift + setting.stride * anchor,
        {name: (layer[name] + priors[name]) * free for name, free in setting.free.items()},
        deviations + archetypes,
        segment_sums(columns, setting.shared.group) + params.column_scales / COLUMN_SPREAD**2,
        predictors + params.predictor_scales / PREDICTOR_SPREAD**2,
        columns @ setting.roles[0] + predictors @ setting.roles[1] + params.shared_scales / SHARED_SPREAD**2,
        (fading - (setting.additive * anchor * offset).sum(axis=(1, 2))) / 2 + params.effect_scale / EFFECT_SPREAD**2,
    )


def asked_penalty(
    rows: Rows, step: Array, shared: Shared, structure: Structure, model: Tree, weights: Array, scale: Array
) -> Array:
    """The penalties that the user asked for, of one member. Each output's is like half a mean squared error."""
    subtypes = phi.weights(phi.DIRECT, model["encoder"], [rows.features[:, : len(shared.group)]])
    theta = phi.mix(model, subtypes, rows.features)[..., 1:]
    penalty, weights = jnp.zeros(theta.shape[1], theta.dtype), weights.max(axis=0)
    if structure.sparse:
        each = losses.elastic_net(theta, shared.l1_ratio).sum(axis=2)
        penalty += shared.alpha * losses.masked_mean(each, weights[:, None], axis=0)
    if structure.matched:
        straight = rows.features * (1 - shared.curved)
        matching = jax.vmap(losses.distance_matching, in_axes=(1, None, None, None))
        penalty += shared.distance_matching * matching(theta, straight, weights, 1 + step % PAIRINGS)
    return penalty @ scale


def setting_of(members: Members, shared: Shared, structure: Structure) -> Setting:
    (rows, anchor, owner), xp = (shared.rows, members.anchor, owners(structure.heads)), namespace(members)
    first, predictors, dtype = training.window(rows, 0, structure.batch), rows.x.shape[1], rows.x.dtype
    totals = xp.maximum((rows.fold != members.fold[:, None]).astype(dtype) @ rows.weights, 1)
    unit, shares = _units(structure.heads, anchor.aux, totals)[:, owner, None], _shares(first)
    precision = (anchor.variance > 0) / anchor.variance.clip(1e-12)
    stride = _STRIDE * unit / xp.sqrt(precision * unit**2 / totals[:, owner, None] + 1) * (anchor.variance > 0)
    curved = xp.pad(shared.curved, (predictors, 0)) > 0
    additive = (np.arange(precision.shape[2]) >= predictors) & ((anchor.mean == 0) | curved)

    constant, x_power, feature_power = np.arange(predictors) == 0, shares @ first.x**2, shares @ first.features**2
    size, slopes = members.gain[:, None, None] * unit, anchor.weights[..., :predictors] * ~constant
    along = LEVEL_SCALE * size * slopes / (xp.sqrt(product(slopes, first.x.T) ** 2 @ shares)[..., None] + 1e-6)
    reach = xp.where(constant, LEVEL_SCALE, members.varying / xp.sqrt(members.varying @ x_power + 1)[:, None])
    reach = size * reach[:, None]
    power = xp.concatenate([reach**2 * x_power, (LEVEL_SCALE * size) ** 2], axis=2)

    in_use, read, role = members.attention > 0, len(shared.group), np.array([0] + [1] * (predictors - 1) + [2])
    free_bias = pad(members.active, *in_use.shape[:2], fill=1) * in_use.any(axis=(1, 2))[:, None]
    return Setting(
        *(members, shared, structure, owner, totals),
        even=members.active / members.active.sum(axis=1, keepdims=True),
        stride=stride,
        precision=precision,
        additive=additive,
        reach=reach[:, None],
        along=along[:, None],
        power=power[:, None],
        free={"kernel": in_use.astype(dtype), "bias": free_bias, "readout": 1},
        kernel_precision=in_use / members.attention.clip(1e-12),
        kernel_power=members.attention * feature_power[:read],
        effect_power=(anchor.variance * additive)[..., predictors:] * feature_power,
        roles=tuple((each[:, None] == np.arange(5)).astype(dtype) for each in (3 + shared.curved[:read], role)),
    )


def _likelihood(heads: Heads, given: tuple[Aux, ...], scores: Array, y: Array, weights: Array) -> Tree:
    """The families' parameters, and the losses' slopes and curvatures (outputs, rows). Only a noise is refitted."""
    scores, aux = scores.swapaxes(1, 2), list(given)
    for number, head in enumerate(heads):
        if head.family.scaled:
            own = scores[..., head.columns], y[:, head.y_columns], weights[:, number]
            aux[number] = head.family.update(aux[number], *own, 0.0)
    return aux, *(each.swapaxes(1, 2).astype(y.dtype) for each in derivatives(heads, aux, scores, y))


def _trust(setting: Setting, learned: Parts, gains: Parts) -> Array:
    """Residuals on the training rows understate a noise by the share of freedom spent on them. (heads,)"""
    heads, xp = setting.structure.heads, namespace(gains)
    if not any(scaled := [head.family.scaled for head in heads]):
        return xp.ones_like(setting.totals)
    spent = _measured(gains.kernel).sum(axis=(1, 2))[:, None] / len(setting.owner)
    spent = (spent + _measured(gains.deviations).sum(axis=(1, 3))) * (1 - setting.even.max(axis=1, keepdims=True))
    now, first = (1 + _measured(gains.effects * each).sum(axis=(1, 2))[:, None] for each in (learned.effects, 1))
    spent = (spent + setting.members.anchor.freedom * now / first)[:, np.array([head.start for head in heads])]
    return xp.where(np.array(scaled), xp.maximum(1 - spent / setting.totals, LEAST_TRUST), 1)


def _learned_factors(setting: Setting, params: Params) -> Parts:
    """On the prior variances. They broadcast against the weights."""
    xp, (of_features, of_deviations) = namespace(params), (params.shared_scales @ each.T for each in setting.roles)
    return Parts(
        xp.exp(params.column_scales[:, setting.shared.group] + of_features)[:, None],
        DEVIATION_VARIANCE * xp.exp(params.predictor_scales + of_deviations)[:, None, None],
        xp.exp(params.effect_scale)[:, None, None],
    )


def _in_params(setting: Setting, slopes: Tree) -> Tree:
    """A gradient in φ's parameters, taken back through `assemble`: in the shift, the layer and the deviations."""
    xp, own = namespace(slopes), slopes["archetypes"]
    own = own - setting.even[..., None, None] * own.sum(axis=1, keepdims=True)
    return (
        setting.stride * xp.concatenate([slopes["population"], slopes["effects"]], axis=2),
        slopes["encoder"]["e0"],
        xp.concatenate([own * setting.reach, xp.vecdot(own, setting.along)[..., None]], axis=3),
    )


def _measured(gain: Array) -> Array:
    return gain / (1 + gain)


def _shares(rows: Rows) -> Array:
    weights = rows.weights.max(axis=1)
    return weights / weights.sum().clip(1e-30)


def _units(heads: Heads, aux: tuple[Aux, ...], totals: Array) -> Array:
    """The size of each head's noise."""
    each = [head.family.unit(own) + 0 * totals[:, 0] for head, own in zip(heads, aux, strict=True)]
    return namespace(totals).stack(each, axis=1)
