import numpy as np
import pytest
from sklearn.base import clone

from ctlmeta import ContextualNetwork, CTLRegressor, load
from ctlmeta.data.simulation import simulate_network
from ctlmeta.evaluation.explaining.maps import context_values

TRAIN, (TEST, EDGES) = simulate_network(variables=8)[0], simulate_network(300, variables=8, draw=1)
MODEL, PAIRS = ContextualNetwork(variables="v*", context={"clinical": "c*"}), np.triu_indices(8, 1)


def undirected(networks):
    return (networks + networks.transpose(0, 2, 1))[:, *PAIRS]


@pytest.mark.parametrize("kind", ["correlation", "markov", "neighborhood", "bayesian"])
def test_each_kind_is_valid_for_every_sample_and_follows_the_planted_edges(kind):
    model = clone(MODEL).set_params(kind=kind).fit(TRAIN)
    networks = model.networks(TEST.assign(c2=np.linspace(-3, 3, 300)).filter(like="c"))
    if kind in ("correlation", "markov"):
        np.testing.assert_allclose(networks, networks.transpose(0, 2, 1))
        assert np.linalg.eigvalsh(networks).min() > 0
    if kind != "markov":
        np.testing.assert_allclose(np.diagonal(networks, axis1=1, axis2=2), kind == "correlation")
    if kind == "bayesian":
        assert not np.linalg.matrix_power(1.0 * (networks != 0), 8).any()
    found, planted = (
        undirected(model.networks(TEST, standardized=True)) * (-1 if kind == "markov" else 1),
        undirected(EDGES),
    )
    for edge in np.flatnonzero(planted.std(axis=0) > 0.01):
        assert np.corrcoef(found[:, edge], planted[:, edge])[0, 1] > 0.7
    if kind != "correlation":
        assert set(np.argsort(-abs(found).mean(axis=0))[:7]) == set(np.flatnonzero(planted.any(axis=0)))
    assert model.score(TEST) > clone(model).set_params(n_archetypes=1).fit(TRAIN).score(TEST)


def test_without_heterogeneity_the_network_is_the_sample_correlation():
    rng = np.random.default_rng(0)
    table = TRAIN.assign(**{f"c{n}": rng.normal(size=len(TRAIN)) for n in range(1, 5)})
    expected = table.filter(like="v").corr()
    # A context that moves two variables' levels makes no edge between them.
    model = clone(MODEL).fit(table.assign(v1=table["v1"] + 3 * table["c1"], v2=table["v2"] + 3 * table["c1"]))
    assert not model.heterogeneous_
    np.testing.assert_allclose(model.networks(table[:1])[0], expected, atol=0.08)


def test_edges_are_in_own_units():
    model = clone(MODEL).set_params(kind="neighborhood")
    plain, scaled = (model.fit(table).networks(TEST) for table in (TRAIN, TRAIN.assign(v1=100 * TRAIN["v1"])))
    units = np.array([100, *[1] * 7])
    np.testing.assert_allclose(scaled * units[:, None] / units, plain, atol=0.02)


def test_a_network_is_an_upstream_and_travels_in_the_file(tmp_path):
    def outcome(table):
        return table["v1"] * np.tanh(2 * table["c1"]) + 0.3 * np.random.default_rng(0).normal(size=len(table))

    model = CTLRegressor(predictors="v*", upstream={"genes": clone(MODEL).fit(TRAIN)}).fit(
        TRAIN[:100], outcome(TRAIN)[:100]
    )
    assert model.score(TEST, outcome(TEST)) > 0.5
    model.save(tmp_path / "model.ctlm")
    np.testing.assert_array_equal(load(tmp_path / "model.ctlm").predict(TEST), model.predict(TEST))


@pytest.mark.slow
def test_the_papers_pipeline_passes_whole_networks_from_one_published_phi_to_another(tmp_path):
    network = clone(MODEL).set_params(recipe="paper").fit(TRAIN)
    found, (params, apply) = network.networks(TEST), network.to_jax()
    np.testing.assert_allclose(found, np.eye(8) + np.tensordot(network.subtypes(TEST), network.archetypes_, 1))
    np.testing.assert_allclose(apply(params, network.inputs(TEST)), found)
    assert network.score(TEST) > clone(MODEL).set_params(n_archetypes=1).fit(TRAIN).score(TEST)

    y, new = (each["v1"] * np.tanh(2 * each["c1"]) for each in (TRAIN, TEST))
    model = CTLRegressor(predictors="v*", upstream={"genes": network}, recipe="paper", matrix_depth=2).fit(TRAIN, y)
    layers = model.model_.params["encoder"]
    assert [layers[name]["kernel"].shape[0] for name in ("f0_hidden", "f0_hidden1", "f0")] == [64, 16, 16]
    assert context_values(model, TEST).shape[1] <= 16
    assert model.score(TEST, new) > 0.5
    model.save(tmp_path / "model.ctlm")
    np.testing.assert_array_equal(load(tmp_path / "model.ctlm").predict(TEST), model.predict(TEST))
