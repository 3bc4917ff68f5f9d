import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso

from ctlmeta import CTLRegressor, DataWarning, load
from ctlmeta.core.ctl import candidates
from ctlmeta.data.simulation import simulate_cohort

TRAIN, TEST = simulate_cohort(), simulate_cohort(1000, draw=1)
X, ROLES = TRAIN.study["predictors"], {"predictors": "x*", "context": {"clinical": "c*"}}
RNG = np.random.default_rng(0)


def fit(y=TRAIN.table["y"], **settings):
    return CTLRegressor(**ROLES | settings).fit(TRAIN.table, y)


def error(model):
    return np.mean((model.predict(TEST.table) - TEST.table["y"]) ** 2)


@pytest.fixture(scope="module")
def population():
    return error(fit(n_archetypes=1))


@pytest.mark.parametrize("encoder", ["mlp", "linear"])
def test_other_encoders_find_the_variation(encoder, population):
    model = fit(encoder=encoder, n_archetypes=3)
    assert error(model) < 0.7 * population
    assert model.subtypes(TEST.table).shape[1] == len(model.archetypes_) == 3


@pytest.mark.slow
def test_l1_gives_exact_zeros_where_the_lasso_does():
    table = TRAIN.table
    y = table["x1"] - 0.5 * table["x2"] + 0.5 * RNG.normal(size=400)
    model = fit(y, alpha=0.1)
    theta, lasso = model.coefficients(TEST.table), Lasso(alpha=0.1 * y.std()).fit(table[X], y)
    assert (theta[X] == 0).all().tolist() == (lasso.coef_ == 0).tolist() == [False] * 2 + [True] * 4
    np.testing.assert_allclose(theta[X].mean(), lasso.coef_, atol=0.03)
    np.testing.assert_allclose(theta["intercept"] + (theta[X] * TEST.table[X]).sum(axis=1), model.predict(TEST.table))


@pytest.mark.slow
def test_distance_matching_ties_model_distances_to_context_distances():
    def agreement(strength):
        model = fit(distance_matching=strength, n_archetypes=6)
        theta = model.coefficients(TEST.table)[X].drop(columns=model.curved_["y"])
        return np.corrcoef(
            [np.linalg.norm(np.diff(part, axis=0), axis=1) for part in (theta, TEST.table.filter(like="c"))]
        )[0, 1]

    assert agreement(3.0) > agreement(1e-6) + 0.1


def test_members_that_diverge_are_dropped_and_counted(monkeypatch, population):
    monkeypatch.setattr(candidates, "CAUTIOUS", candidates.CAUTIOUS._replace(rate=np.inf))
    with pytest.warns(DataWarning, match="5 members diverged"):
        model = fit()
    assert model.n_diverged_ == 5
    assert error(model) < 0.7 * population


def test_the_paper_recipe_is_one_phi_with_sigmoid_weights(population, tmp_path):
    model = fit(recipe="paper", n_archetypes=4, restarts=2)
    subtypes = model.subtypes(TEST.table)
    assert subtypes.sum(axis=1).std() > 0.05
    np.testing.assert_allclose((subtypes @ model.archetypes_)[X], model.coefficients(TEST.table)[X], atol=1e-5)
    assert error(model) < population
    model.save(tmp_path / "model.ctlm")
    pd.testing.assert_frame_equal(
        load(tmp_path / "model.ctlm").predict_table(TEST.table), model.predict_table(TEST.table)
    )


def test_wide_predictors_get_a_coefficient_each():
    factor = RNG.normal(size=(600, 1))
    genes = pd.DataFrame(RNG.normal(size=(600, 1500)) + factor * (np.arange(1500) >= 1400)).add_prefix("g")
    table, y = (
        genes.assign(age=RNG.normal(size=600)),
        2 * genes["g7"].to_numpy() + factor[:, 0] + 0.5 * RNG.normal(size=600),
    )
    whole, reduced = (CTLRegressor(context=["age"], components=count).fit(table[:120], y[:120]) for count in (None, 5))
    theta = whole.coefficients(table[120:])
    assert theta.drop(columns="intercept").abs().mean().idxmax() == "g7"
    np.testing.assert_allclose(
        theta["intercept"] + (theta[genes.columns] * genes[120:]).sum(axis=1), whole.predict(table[120:])
    )
    assert whole.score(table[120:], y[120:]) > 0.85
    slopes = reduced.coefficients(table[120:]).mean()[genes.columns] * genes[:120].std(ddof=0)
    axes = PCA(5, svd_solver="full").fit(stats.zscore(genes[:120])).components_
    np.testing.assert_allclose(axes.T @ (axes @ slopes), slopes, atol=1e-4)
    assert slopes[1400:].min() > 0
