import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ctlmeta.core import ctl, losses, training
from ctlmeta.core.ctl import phi as functions
from ctlmeta.core.linear import splines

RNG = np.random.default_rng(0)
CONTEXTS = [RNG.normal(size=(12, 3)).astype(np.float32), RNG.normal(size=(12, 2, 2)).astype(np.float32)]


def start(phi):
    return jax.jit(lambda: ctl.init(jax.random.key(0), phi, CONTEXTS))()


def plain_phi(params, sample, gate):
    weights, total = params["encoder"], 0

    def dense(name, x):
        return x @ weights[name]["kernel"] + weights[name]["bias"]

    for n, context in enumerate(sample):
        crude = context.ravel() if context.ndim == 1 else np.maximum(dense(f"f{n}_hidden", context.ravel()), 0)
        subtype = weights[f"e{n}"]["bias"].copy()
        for feature, value in enumerate(dense(f"f{n}", crude)):
            units = np.maximum(weights[f"e{n}_slope"][feature] * value + weights[f"e{n}_shift"][feature], 0)
            subtype += units @ weights[f"e{n}"]["kernel"][feature * len(units) : (feature + 1) * len(units)]
        total = total + weights["beta"][n] * subtype
    shares = np.exp(total) / np.exp(total).sum() if gate == "softmax" else 1 / (1 + np.exp(-total))
    return sum(share * archetype for share, archetype in zip(shares, params["archetypes"], strict=True))


@pytest.mark.parametrize("gate", ["softmax", "sigmoid"])
def test_phi_matches_a_plain_loop(gate):
    phi = ctl.Phi(ctl.Encoder(3, gate=gate), (2, 4))
    params = jax.tree.map(np.array, start(phi))
    params["encoder"]["beta"][:] = [0.7, -1.3]
    expected = [plain_phi(params, sample, gate) for sample in zip(*CONTEXTS, strict=True)]
    np.testing.assert_allclose(jax.jit(ctl.encode, static_argnums=1)(params, phi, CONTEXTS), expected, atol=1e-6)


@pytest.mark.parametrize(("preparation", "encoder"), [("none", "additive"), ("linear", "mlp"), ("mlp", "linear")])
def test_every_context_feature_affects_its_own_sample_and_no_other(preparation, encoder):
    phi = ctl.Phi(ctl.Encoder(3, preparation, encoder), (1, 4))
    params = start(phi)
    for gradient in jax.jit(jax.grad(lambda contexts: ctl.encode(params, phi, contexts)[0, 0, 0]))(CONTEXTS):
        assert np.all(np.asarray(gradient)[0] != 0)
        assert np.all(np.asarray(gradient)[1:] == 0)


def test_the_loss_is_mean_error_plus_l1_and_steps_lower_it():
    phi, optimizer = ctl.Phi(ctl.Encoder(3), (1, 4)), optax.adam(0.02)
    x, y, keep = RNG.normal(size=(12, 4)), RNG.normal(size=(12, 1)), np.arange(12) < 9
    batch = ctl.Batch(CONTEXTS, x, y, 1.0 * keep[:, None])
    state = training.init(start(phi), optimizer)
    theta = np.asarray(jax.jit(ctl.encode, static_argnums=1)(state.params, phi, CONTEXTS))[keep, 0]
    expected = np.mean(((theta * x[keep]).sum(axis=1) - y[keep, 0]) ** 2) + 0.3 * abs(theta).sum(axis=1).mean()
    _, values = jax.lax.scan(lambda state, _: ctl.step(state, phi, batch, optimizer, alpha=0.3), state, length=60)
    assert values[0] == pytest.approx(expected, rel=1e-5)
    assert values[-1] < 0.8 * values[0]


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_anchored_scores_are_x_times_the_coefficients(convert):
    shapes = [(5, 6), (5,), (3, 2), (2, 4), (2, 6), (3, 2, 4), (9, 6), (9, 4)]
    *parts, features, x = (RNG.normal(size=shape) for shape in shapes)
    x[:, 0] = 1
    layer = dict(zip(("kernel", "bias", "readout"), map(convert, parts[:3]), strict=True))
    model = dict(zip(("population", "effects", "archetypes"), map(convert, parts[3:]), strict=True))
    weights = functions.weights(functions.DIRECT, {"e0": layer}, [convert(features)])
    theta = ctl.encode(model | {"encoder": {"e0": layer}}, functions.DIRECT, [convert(features)])
    np.testing.assert_allclose(weights.sum(axis=0), 1, rtol=1e-5)
    np.testing.assert_allclose(
        functions.scores(model, weights, features, x), np.einsum("nop,np->no", theta, x), atol=1e-5
    )


def test_splines_span_every_shape_of_a_discrete_column():
    context = np.column_stack([RNG.integers(12, size=400), RNG.integers(2, size=400)]).astype(float)
    placed = splines.place(context, np.ones(2, bool), 150, np.arange(400))
    curves = splines.expand(placed, context)
    assert set(placed.owners) == {0}
    assert np.linalg.matrix_rank(np.column_stack([np.ones(400), context[:, 0], curves])) == 12
    np.testing.assert_allclose(curves.T @ np.column_stack([np.ones(400), context[:, 0]]), 0, atol=1e-7)
    assert (np.diff(curves.var(axis=0)) < 0).all()


def test_tangents_are_the_slopes_of_the_curves_and_skew_leans_a_line_toward_its_logarithm():
    logs = RNG.normal(size=2000)
    x = np.column_stack([np.exp(logs), RNG.normal(size=2000)])
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    placed = splines.place(x, np.ones(2, bool), 64, np.arange(2000), 8)
    middle = np.array([[0.3, -0.5], [1.0, 0.8]])
    rise = (splines.expand(placed, middle + 0.2) - splines.expand(placed, middle - 0.2)) / 0.4
    np.testing.assert_allclose(splines.tangents(placed, middle), rise, atol=1e-9)
    bends = splines.expand(placed, x) * splines.lean(placed, x)
    skewed, even = (bends[:, placed.owners == column].sum(axis=1) for column in range(2))
    assert np.corrcoef(x[:, 0] + 2 * skewed, logs)[0, 1] > 0.98 > 0.85 > np.corrcoef(x[:, 0], logs)[0, 1]
    assert even.std() < 0.01


def test_distance_matching_is_zero_only_where_models_lie_as_contexts_do():
    context = jnp.asarray(RNG.normal(size=(40, 2)))
    penalty = jax.jit(lambda theta: losses.distance_matching(theta, context, jnp.ones(40), 3))
    assert penalty(3 * context[:, ::-1] + 1) < 1e-6
    assert penalty(3 * context[RNG.permutation(40)]) > 1
