"""Each equation of the CTL paper, written out for one sample at a time, beside the paper recipe's functions."""

import jax
import numpy as np
import pytest
from scipy.optimize import nnls

from ctlmeta.core import ctl, hull
from ctlmeta.core.ctl import phi, published
from ctlmeta.core.ctl.features import Inputs, Modalities, Sources
from ctlmeta.core.ctl.model import Info
from ctlmeta.core.families import Bernoulli, Categorical, Gaussian, Head
from ctlmeta.core.hashing import Draws, seed_key
from ctlmeta.core.networks.published import unsupervised_loss

RNG = np.random.default_rng(0)
ROWS, ARCHETYPES, FORM = 9, 3, published.published_form(ctl.Settings("paper"))
CONTEXTS = [RNG.normal(size=(ROWS, 3)), RNG.normal(size=(ROWS, 2, 2)) / 2]
X, Y, ONES = RNG.normal(size=(ROWS, 4)), RNG.normal(size=(ROWS, 1)), np.ones((ROWS, 1))


def start(shape=(1, 4), depth=1, contexts=CONTEXTS):
    entries = phi.starts(FORM, contexts, published.sizes(ARCHETYPES, depth))
    return published.start(Draws.of(seed_key(0)), entries, len(contexts), (ARCHETYPES, *shape))


def relu(values):
    return np.maximum(values, 0)


def refined(encoder, n, c):
    """Stage 1: w c + b for a vector, and W_L φ(… φ(W_1 c + b_1) …) + b_L for a matrix."""
    hidden = [encoder[name] for name in sorted(encoder) if name.startswith(f"f{n}_hidden")]
    assert c.ndim == 2 or not hidden
    c = c.ravel()
    for layer in hidden:
        c = relu(layer["kernel"].T @ c + layer["bias"])
    return encoder[f"f{n}"]["kernel"].T @ c + encoder[f"f{n}"]["bias"]


def subtype(encoder, n, r):
    """Stage 2: one unit o_i = φ(w_i m_i + b_i) for each feature, then s = w [o_1 … o_I]ᵀ + b."""
    o = [
        relu(w.item() * m + b.item()) for w, m, b in zip(encoder[f"e{n}_slope"], r, encoder[f"e{n}_shift"], strict=True)
    ]
    return encoder[f"e{n}"]["kernel"].T @ o + encoder[f"e{n}"]["bias"]


def thetas(params, contexts=CONTEXTS):
    """Stage 3: S = Σ w_n s_n, and θ = σ(S)·A."""
    encoder, found = params["encoder"], []
    for sample in zip(*contexts, strict=True):
        total = sum(encoder["beta"][n] * subtype(encoder, n, refined(encoder, n, c)) for n, c in enumerate(sample))
        found.append(sum(a / (1 + np.exp(-s)) for s, a in zip(total, params["archetypes"], strict=True)))
    return np.array(found)


def test_every_weight_starts_uniform_between_minus_one_and_one():
    params = start((20, 20), contexts=[np.ones((1, 40)), np.ones((1, 6, 6))])
    np.testing.assert_array_equal(params["encoder"].pop("beta"), [0.5, 0.5])
    assert all(0.3 < abs(leaf).max() <= 1 for leaf in jax.tree.leaves(params))
    weights = np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(params)])
    np.testing.assert_allclose(np.quantile(weights, [0.1, 0.5, 0.9]), [-0.8, 0, 0.8], atol=0.05)


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_stage_1_refines_a_vector_linearly_and_a_matrix_through_the_chosen_layers(depth):
    encoder = start(depth=depth)["encoder"]
    assert sum(name.startswith("f1") for name in encoder) == depth + 1
    for n, context in enumerate(CONTEXTS):
        found = phi.prepare(FORM, encoder, f"f{n}", context)
        np.testing.assert_allclose(found, [refined(encoder, n, c) for c in context])
        assert found[0].size <= context[0].size


def test_stage_2_gives_each_feature_one_unit():
    encoder, r = start()["encoder"], RNG.normal(size=(ROWS, 3))
    np.testing.assert_allclose(phi.vote(FORM, encoder, "e0", r).T, [subtype(encoder, 0, each) for each in r])


def test_equation_2_weighs_the_subtypes_and_mixes_the_archetypes_by_a_sigmoid():
    params = start((2, 4), depth=2)
    params["encoder"]["beta"] = np.array([0.7, -1.3])
    np.testing.assert_allclose(ctl.encode(params, FORM, CONTEXTS), thetas(params))


def test_equation_1_is_the_likelihood_at_the_one_theta_that_the_context_gives():
    params, reader = start(), Modalities((0, 0, 0, 1, 1, 1, 1), (1,))
    model = ctl.Model(FORM, (Head(Bernoulli()),), reader, params, ({},), Info(0))
    context = np.hstack([each.reshape(ROWS, -1) for each in CONTEXTS])
    expected = [1 / (1 + np.exp(-theta @ [1, *x])) for theta, x in zip(thetas(params), X[:, 1:], strict=True)]
    np.testing.assert_allclose(ctl.predict(model, X[:, 1:], context), expected)


def network_loss(kind, network, z):
    pairs = [(i, j) for i in range(len(z)) for j in range(len(z)) if i != j]
    if kind in ("correlation", "markov"):
        network = np.array([[network[min(i, j), max(i, j)] for j in range(len(z))] for i in range(len(z))])
    if kind == "correlation":
        return np.mean([(z[j] - network[i, j] * z[i]) ** 2 for i, j in pairs])
    if kind == "markov":
        return (((network @ z) ** 2).sum() - 2 * np.trace(network)) / len(z)
    parents = [(i, j) for i, j in pairs if i < j or kind == "neighborhood"]
    return np.mean(
        [(z[j] - sum(network[i, j] * z[i] for i, child in parents if child == j)) ** 2 for j in range(len(z))]
    )


@pytest.mark.parametrize("kind", ["correlation", "markov", "neighborhood", "bayesian"])
def test_equation_3_sums_each_samples_loss_under_its_own_network(kind):
    params, everything = start((4, 4)), np.ones((4, 4))
    free = {"markov": everything, "bayesian": np.triu(everything, 1)}.get(kind, 1 - np.eye(4))
    expected = sum(network_loss(kind, theta, z) for theta, z in zip(thetas(params), X, strict=True))
    assert ROWS * unsupervised_loss(params, FORM, ctl.Batch(CONTEXTS, None, X, ONES), kind, free) == pytest.approx(
        expected
    )


def supervised(params, y, family, **terms):
    return published.supervised_loss(params, FORM, ctl.Batch(CONTEXTS, X, y, ONES), (Head(family),), 0.0, **terms)


def test_equation_5_is_the_mean_squared_error_plus_lambda_times_the_summed_l1():
    params, strength = start(), 0.02
    theta = thetas(params)[:, 0]
    expected = sum((y - x @ own) ** 2 for y, x, own in zip(Y[:, 0], X, theta, strict=True)) / ROWS
    expected += strength * sum(abs(own).sum() for own in theta)
    assert supervised(params, Y, Gaussian(), alpha=ROWS * strength) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("family", [Bernoulli(), Categorical(3)])
def test_equation_4_takes_a_categorys_probability_for_the_prediction(family):
    params, y = start((family.width, 4)), np.eye(3)[np.arange(ROWS) % 3, : family.width]
    odds = np.exp([theta @ x for theta, x in zip(thetas(params), X, strict=True)])
    chances = odds / (odds.sum(axis=1, keepdims=True) + (family.width == 1))
    assert supervised(params, y, family) == pytest.approx(((y - chances) ** 2).sum() / ROWS, rel=1e-5)


def test_distance_matching_charges_for_distances_out_of_proportion():
    params, context = start(), np.hstack([each.reshape(ROWS, -1) for each in CONTEXTS])
    models, contexts = (
        np.array([np.linalg.norm(points[i] - points[i - 3]) for i in range(ROWS)])
        for points in (thetas(params), context)
    )
    expected = np.mean((models - models @ contexts / (contexts @ contexts) * contexts) ** 2)
    matched = jax.jit(lambda params: supervised(params, Y, Gaussian(), matching=2.0, step=2))(params)
    assert matched - supervised(params, Y, Gaussian()) == pytest.approx(2 * expected, rel=1e-3)


@pytest.mark.parametrize("count", [1, 4])
def test_independent_modalities_divide_a_predictions_variance_as_the_delta_method_says(count):
    params, centre, spread = start(contexts=CONTEXTS[:1]), CONTEXTS[0][0], 1e-3

    def omega(c):
        return thetas(params, [c[None]])[0, 0] @ X[0]

    slopes = np.array([(omega(centre + step) - omega(centre - step)) / 2e-6 for step in 1e-6 * np.eye(3)])
    own = {name: value for name, value in params["encoder"].items() if name != "beta"}
    alike = {name.replace("0", str(n)): value for name, value in own.items() for n in range(count)}
    alike = params | {"encoder": alike | {"beta": np.full(count, 1 / count)}}
    predicted = ctl.encode(alike, FORM, list(centre + spread * RNG.normal(size=(count, 20_000, 3))))[:, 0] @ X[0]
    assert predicted.var() == pytest.approx(slopes @ slopes * spread**2 / count, rel=0.05)


def test_the_archetypes_are_counted_by_the_greedy_hull_of_mahalanobis_distances():
    modalities = [RNG.normal(size=(80, 3)) @ RNG.normal(size=(3, 3)) for _ in range(2)]
    centred = [each - each.mean(axis=0) for each in modalities]
    points = np.array([[np.sqrt(c @ np.linalg.inv(np.cov(each.T)) @ c) for c in each] for each in centred]).T
    diameter = max(np.linalg.norm(p - q) for p in points for q in points)
    adjusted = 8 * published.EPSILON ** (1 / 3) + published.EPSILON
    chosen = [np.linalg.norm(points - points.mean(axis=0), axis=1).argmax()]
    while True:
        # A heavy extra equation makes non-negative weights sum to one.
        system = np.vstack([points[chosen].T, np.full(len(chosen), 1e5)])
        distances = np.array([nnls(system, np.append(point, 1e5))[1] for point in points])
        if distances.max() < adjusted * diameter / 2:
            break
        chosen.append(distances.argmax())

    found = hull.greedy_hull(hull.mahalanobis_table(modalities), hull.published_tolerance(published.EPSILON))
    assert found.indices.tolist() == chosen
    assert (found.diameter, found.gamma[-1]) == pytest.approx((diameter, np.mean(distances > 1e-6)))
    inputs = Inputs.of(np.ones((80, 1)), np.hstack(modalities))
    sources = Sources.plain(inputs)._replace(owner=np.repeat([0, 1], 3))
    recipe = published.plan_restarts(inputs, sources, np.arange(80), np.arange(80), ctl.Settings("paper"))
    assert recipe.archetypes == len(chosen) > 2
