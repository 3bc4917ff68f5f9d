"""The gradients that are written out, against `jax.grad` of each objective as docs/methods.md states it."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.lax import stop_gradient

from ctlmeta import open_study
from ctlmeta.core import ctl, members, training
from ctlmeta.core.arrays import take
from ctlmeta.core.ctl import objective
from ctlmeta.core.families import Bernoulli, Categorical, Gaussian, Ordinal
from ctlmeta.core.families.heads import owners
from ctlmeta.core.linear import stacking
from ctlmeta.core.networks import objective as networks
from ctlmeta.data.simulation import simulate_cohort, simulate_network

MEMBER, STEP = 4, 9


def calls_of(function, fit, monkeypatch):
    """The arguments with which `fit` runs this function of members."""
    found, run = [], members.run

    def recording(own, *given, **options):
        found.extend([(*members._single_precision(given[:2]), given[2])] * (own is function))
        return run(own, *given, **options)

    monkeypatch.setattr(members, "run", recording)
    fit()
    return found


def like(tree):
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32), tree)


def assert_close(found, expected):
    for own, other in zip(jax.tree.leaves(take(found, MEMBER)), jax.tree.leaves(expected), strict=True):
        assert own.dtype == np.float32
        np.testing.assert_allclose(own, other, rtol=1e-3, atol=1e-4 * np.abs(other).max(initial=0))


def subtypes_of(layer, features):
    """(rows, archetypes)"""
    units, count = features[:, : layer["kernel"].shape[1]] @ layer["kernel"].T + layer["bias"], len(layer["readout"])
    return jax.nn.softmax(units[:, :count] + jnp.tanh(units[:, count:]) @ layer["readout"].T)


def ctl_objective(setting, params):
    member, heads = take(setting.members, MEMBER), setting.structure.heads
    rows, _, steps, group, curved, *_ = setting.shared
    stride, reach, along, power, precision, additive = (
        getattr(setting, name)[MEMBER] for name in ("stride", "reach", "along", "power", "precision", "additive")
    )
    weights, even, size = rows.weights * (rows.fold != member.fold)[:, None], setting.even[MEMBER], rows.x.shape[1]
    deviations = params.deviations[..., :-1] * reach + params.deviations[..., -1:] * along
    linear, subtypes = member.anchor.weights + stride * params.shift, subtypes_of(params.layer, rows.features)
    each = jnp.einsum("kop,np->nko", deviations - jnp.tensordot(even, deviations, 1), rows.x)
    varying = jnp.einsum("nk,nko->no", subtypes, each)
    scores = varying + np.hstack([rows.x, rows.features]) @ linear.T

    misfit, bend = [], []
    for head, aux, counted in zip(heads, member.anchor.aux, weights.T, strict=True):
        score, y = scores[:, head.columns], rows.y[:, head.y_columns]
        aux = stop_gradient(head.family.update(aux, score, y, counted, 0.0)) if head.family.scaled else aux
        misfit.append(counted @ head.family.loss(aux, score, y))
        bend.append(counted[:, None] * head.family.derivatives(aux, score, y)[1])
    bend, feature_power = jnp.hstack(bend), np.average(rows.features**2, 0, rows.weights.max(axis=1))
    logit_bend = jnp.einsum("no,nko->k", bend, (subtypes[..., None] * (each - varying[:, None])) ** 2)
    unit_bend = stop_gradient(jnp.append(logit_bend, 0.5 * logit_bend @ params.layer["readout"] ** 2))
    role = np.array([0] + [1] * (size - 1) + [2])
    variances = (
        member.attention * jnp.exp(params.column_scales[group] + params.shared_scales[3 + curved[: len(group)]]),
        objective.DEVIATION_VARIANCE * jnp.exp(params.predictor_scales + params.shared_scales[role]),
    )
    kernel = variances[0] * unit_bend[:, None] * feature_power[: len(group)]
    archetypes = variances[1] * stop_gradient(((subtypes - even) ** 2).T @ bend)[..., None] * power
    effects = (member.anchor.variance * additive)[:, size:] * stop_gradient(bend.sum(0))[:, None] * feature_power
    faded = effects * jnp.exp(params.effect_scale)

    spent = (kernel / (1 + kernel)).sum() / len(linear) + (archetypes / (1 + archetypes))[:, 0].sum()
    kept = (1 + (faded / (1 + faded)).sum()) / (1 + (effects / (1 + effects)).sum())
    left = 1 - (spent * (1 - even.max()) + member.anchor.freedom[0] * kept) / weights[:, 0].sum()
    trust = stop_gradient(jnp.ones(len(heads)).at[0].set(left.clip(objective.LEAST_TRUST)))
    by_output, in_use = trust[owners(heads), None], member.attention > 0
    occam = jnp.log1p(kernel * trust.mean()).sum() + jnp.log1p(archetypes * by_output).sum()
    squares = (in_use * params.layer["kernel"] ** 2 / jnp.where(in_use, variances[0], 1)).sum()
    complexity = squares + (params.deviations**2 / variances[1]).sum() + member.occam * occam
    spreads = objective.COLUMN_SPREAD, objective.PREDICTOR_SPREAD, objective.SHARED_SPREAD, objective.EFFECT_SPREAD
    normal = zip((params.layer["bias"], params.layer["readout"], *params[3:]), (1, 1, *spreads), strict=True)
    priors = (precision * jnp.exp(-params.effect_scale * additive) * (linear - member.anchor.mean) ** 2).sum()
    priors += jnp.log1p(faded * by_output).sum() + sum(((own / spread) ** 2).sum() for own, spread in normal)
    return trust @ jnp.stack(misfit) + 0.5 * ((STEP + 1) / (objective.WARM_UP * steps) * complexity + priors)


def test_ctl_members_descend_their_objective(monkeypatch):
    table = simulate_cohort(120, predictors=3, contexts=4).table
    (x, context), number = (table.filter(regex=f"^{name}").to_numpy() for name in "xc"), table["y"].to_numpy()
    thirds = np.digitize(number, np.quantile(number, [0.3, 0.7]))
    y = np.column_stack([number, np.eye(3)[thirds], np.where(x[:, 0] > 1, np.nan, thirds)])
    families, settings = [Gaussian(), Categorical(3), Ordinal(3)], ctl.Settings(encoder="mlp")
    plan = ctl.plan(x, context, y, families=families, settings=settings)
    given = calls_of(objective.fit_members, lambda: ctl.fit(np.zeros(2, np.uint32), plan, x, context, y), monkeypatch)
    setting, (own, shared, _) = objective.setting_of(*given[0]), given[0]
    scales = own.attention[:, 0], own.deviations[:, 0, 0], np.zeros((len(own.fold), 5)), own.rate
    params = like(objective.Params(own.anchor.weights, own.layer, own.deviations, *scales))
    assert params.layer["readout"].size
    assert (STEP + 1) / shared.steps < objective.WARM_UP

    expected = jax.jit(jax.grad(lambda params: ctl_objective(setting, params)))(take(params, MEMBER))
    expected.layer["kernel"] *= own.attention[MEMBER] > 0
    assert_close(objective.gradient(setting, params, STEP), expected)


def network_objective(member, shared, kind, params):
    (shift, deviations, layer), rows, size = params, shared.rows, len(member.free)
    weights, symmetric = rows.weights * (rows.fold != member.fold), kind in networks.SYMMETRIC
    shift, deviations = (member.free * ((a + a.swapaxes(-1, -2)) / 2 if symmetric else a) for a in (shift, deviations))
    population = member.population + networks._SHIFT_STRIDE * shift
    deviations = networks._DEVIATION_STRIDE * (deviations - deviations.mean(axis=0))
    layer = layer | {"kernel": layer["kernel"] * (member.attention > 0)}
    each = networks.row_losses(kind, population + deviations, subtypes_of(layer, rows.features).T, rows.z)
    misfit = {"correlation": size * (size - 1) / 4, "markov": size / 4}.get(kind, size / 2) * weights @ each

    edges = member.free * (1 - np.eye(size)) / (1 + symmetric)
    sparse = member.sparsity * weights.sum() ** 0.5 * (edges * abs(population)).sum()
    lengths = np.maximum(edges, np.eye(size) * member.free) * jnp.sqrt((deviations**2).mean(axis=0) + 1e-6)
    varying = member.sameness * (weights.sum() * (len(deviations) - 1) / 4) ** 0.5 * lengths.sum()
    squares = (layer["kernel"] ** 2 / np.where(member.attention > 0, member.attention, 1)).sum(axis=0)
    context = member.restraint * jnp.sqrt(squares @ np.eye(len(squares))[shared.group] + 1e-2).sum()
    context += 0.5 * ((layer["bias"] ** 2).sum() + (layer["readout"] ** 2).sum())
    return misfit + sparse + (STEP + 1) / (networks.WARM_UP * len(shared.starts)) * (varying + context)


@pytest.mark.parametrize("kind", ["correlation", "markov", "bayesian"])
def test_network_members_descend_their_objective(kind, monkeypatch):
    study = {"variables": ["v*"], "context": {"clinical": ["c*"]}, "kind": kind, "encoder": "mlp"}
    fit = open_study("network", simulate_network(100, variables=4)[0], study).fit
    for own, shared, structure in calls_of(networks.fit_members, fit, monkeypatch):
        own = own._replace(sparsity=own.sparsity + 1)
        shift, deviations, layer = like((own.population, own.deviations, own.layer))
        shift, deviations = (
            networks._allowed(kind, own.free, shift),
            networks._allowed(kind, own.free[:, None], deviations),
        )
        params = shift, deviations, layer | {"kernel": layer["kernel"] * (own.attention > 0)}
        differentiated = jax.grad(
            lambda at, own=own, shared=shared: network_objective(take(own, MEMBER), shared, kind, at)
        )
        expected = jax.jit(differentiated)(take(params, MEMBER))
        weights = shared.rows.weights * (shared.rows.fold != own.fold[:, None])
        if deviations.shape[1] == 1:
            moments = np.einsum("mn,ni,nj->mij", weights, shared.rows.z, shared.rows.z)
            assert_close(networks.level_gradient(own, kind, moments, weights.sum(axis=1), shift, STEP), expected[0])
        else:
            assert_close(networks.gradient(own, shared, structure, weights.sum(axis=1), params, STEP), expected)
    assert deviations.shape[1] > 1


def test_a_blend_of_logits_descends_its_objective():
    rng, family, weights = np.random.default_rng(0), Bernoulli(), np.ones(300)
    scores, counts = rng.normal(0.5, 1, (3, 300, 1)), np.array([1.0, 0.5, 0.3])
    y = 1.0 * (scores[0] + scores[1] > rng.logistic(size=(300, 1)))
    earned = stacking._earned(counts, family.loss({}, scores, y), weights)

    def shares(params):
        return jax.nn.softmax(params[0]), jnp.exp(stacking._SHARPNESS_SPREAD * params[1])

    def loss(params, _):
        convex, factor = shares(params)
        mixed = jnp.tensordot(convex, factor * scores + (1 - factor) * scores.mean(axis=1, keepdims=True), 1)
        return family.loss({}, mixed, y).sum() - earned @ jnp.log(convex) + 0.5 * params[1] ** 2

    optimizer = optax.adam(optax.linear_schedule(stacking._RATE, 0, stacking._STEPS), b2=0.95)
    start = jnp.log(earned + 0.05), jnp.zeros(())
    convex, factor = shares(training.train(start, np.arange(stacking._STEPS), loss, optimizer).params)
    assert factor > 1.2
    found = stacking.fit(counts[None], stacking.HeldOut(scores, y, weights, {}), family)
    np.testing.assert_allclose(found.weights[0], factor * convex, atol=1e-4)


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_descent_is_optaxs_adam_at_each_members_own_rate(convert):
    start, rates = like({"a": np.zeros((2, 3)), "b": np.zeros(2)}), np.float32([0.1, 0.02])

    def slopes(params, _):
        return jax.tree.map(lambda leaf: 4 * (leaf - 1) ** 3, params)

    found, diverged = training.descend(jax.tree.map(convert, start), slopes, convert(rates), 30)
    for member, rate in enumerate(rates):
        optimizer = optax.adam(optax.linear_schedule(rate, 0, 30), b2=0.95)
        expected = training.train(
            take(start, member), np.arange(30), lambda at, _: ((at["a"] - 1) ** 4).sum() + (at["b"] - 1) ** 4, optimizer
        )
        jax.tree.map(lambda *both: np.testing.assert_allclose(*both, atol=1e-5), take(found, member), expected.params)
    assert not diverged.any()


def test_descent_marks_only_the_member_that_diverged():
    start = np.float32([[1, 1], [1, np.nan]])
    assert training.descend(start, lambda at, _: at, np.float32([0.1, 0.1]), 3)[1].tolist() == [False, True]
