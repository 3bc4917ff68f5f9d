import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, RidgeCV

from ctlmeta import CTLClassifier, CTLModel, CTLRegressor, load
from ctlmeta.core import members
from ctlmeta.data.simulation import simulate_cohort

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")

TRAIN, TEST = simulate_cohort(), simulate_cohort(1000, draw=1)
X, ROLES = TRAIN.study["predictors"], {"predictors": "x*", "context": {"clinical": "c*"}}
RNG = np.random.default_rng(0)


def error(model, table=TEST.table):
    return np.mean((model.predict(table) - table["y"]) ** 2)


def linear(theta, design):
    return theta["intercept"] + (theta.drop(columns="intercept") * design).sum(axis=1)


@pytest.fixture(scope="module")
def model():
    return CTLRegressor(**ROLES).fit(TRAIN.table, TRAIN.table["y"])


def test_planted_coefficients_are_recovered_within_their_errors(model):
    missed, truth = model.coefficients(TEST.table)[X] - TEST.truth[X], TEST.truth[X]
    assert model.heterogeneous_
    assert (missed**2).mean(axis=None) < 0.25 * truth.var().mean()
    assert 0.8 < (abs(missed) < 1.645 * model.coefficient_errors(TEST.table)).mean(axis=None) < 0.98


def test_one_dictionary_reproduces_the_ensemble(model):
    subtypes, theta = model.subtypes(TEST.table), model.coefficients(TEST.table)[X]
    np.testing.assert_allclose(subtypes.sum(axis=1), 1)
    assert (subtypes >= 0).all(axis=None)
    kept = (
        1 - (((subtypes @ model.archetypes_)[X] - theta) ** 2).sum().sum() / ((theta - theta.mean()) ** 2).sum().sum()
    )
    assert kept == pytest.approx(model.dictionary_fidelity_, abs=0.02)
    assert kept > 0.95


def test_sharp_archetypes_are_counted_and_found(model):
    cohort = simulate_cohort(seed=2, archetypes=3, sharpness=4.0, noise=0.2)
    fitted = clone(model).fit(cohort.table, cohort.table["y"])
    assert fitted.count_archetypes(cohort.table).count == fitted.n_archetypes_ == 3
    truth = cohort.truth[X].to_numpy()
    purest = truth[fitted.subtypes(cohort.table).to_numpy().argmax(axis=0)]
    assert abs(fitted.archetypes_[X].to_numpy() - purest).max() < 0.15 * np.ptp(truth)


def test_constant_effects_tie_ridge_and_are_reported_as_constant(model):
    train, test = (simulate_cohort(rows, archetypes=1, draw=draw).table for rows, draw in ((400, 0), (1000, 1)))
    fitted, inputs = clone(model).fit(train, train["y"]), [name for name in train if name[0] in "xc"]
    ridge = RidgeCV(np.logspace(-2, 4)).fit(train[inputs], train["y"])
    assert error(fitted, test) < 1.01 * np.mean((ridge.predict(test[inputs]) - test["y"]) ** 2)
    assert not fitted.heterogeneous_
    assert fitted.n_archetypes_ == 1
    assert fitted.coefficients(test)[X].std().max() < 1e-12
    assert "No heterogeneity" in fitted.summary()["notes"][0]


def test_a_predictor_that_is_also_context_keeps_its_whole_slope(model):
    cohort = simulate_cohort(archetypes=1)
    fitted = clone(model).set_params(context=["c[1-4]", "x[1-4]"]).fit(cohort.table, cohort.table["y"])
    np.testing.assert_allclose(fitted.coefficients(cohort.table)[X].mean(), cohort.truth[X].mean(), atol=0.08)


def test_coefficients_are_in_own_units_and_reproduce_predictions_with_gaps_and_labels(model):
    def recorded(table):
        return table.assign(
            x1=5000 + 250 * table["x1"], x5=table["x5"].mask(table["c8"] > 1), x6=np.where(table["x6"] > 0, "yes", "no")
        )

    train, test = recorded(TRAIN.table), recorded(TEST.table)
    fitted = clone(model).fit(train, 10 * train["y"] + 70)
    theta = fitted.coefficients(test)
    assert list(theta) == ["intercept", *X[:5], "x6=yes"]
    assert theta["x1"].mean() == pytest.approx(TEST.truth["x1"].mean() * 10 / 250, abs=0.004)
    np.testing.assert_allclose(linear(theta, fitted.design(test)), fitted.predict(test), rtol=1e-10)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_and_widen_where_noise_grows(model, level):
    def noisy(cohort):
        mean = (cohort.truth[X] * cohort.table[X]).sum(axis=1)
        return mean + np.random.default_rng(len(mean)).normal(size=len(mean)) * (0.6 + 0.25 * mean).clip(0.1)

    fitted, actual = clone(model).fit(TRAIN.table, noisy(TRAIN)), noisy(TEST)
    (lower, upper), high = fitted.predict_interval(TEST.table, level).T, fitted.predict(TEST.table) > 0
    assert np.mean((lower <= actual) & (actual <= upper)) == pytest.approx(level, abs=0.06)
    assert (upper - lower)[high].mean() > 1.15 * (upper - lower)[~high].mean()


def test_outliers_do_not_make_wild_predictions(model):
    wild = TEST.table[:20].assign(c1=1e9, c2=-1e9, x1=1e7)
    assert abs(model.predict(wild)).max() < 2.5 * abs(TRAIN.table["y"]).max()
    np.testing.assert_allclose(linear(model.coefficients(wild), wild[X]), model.predict(wild), atol=1e-6)
    typos = TRAIN.table.copy()
    typos.loc[0, "y"], typos.loc[1, "x2"], typos.loc[2, "c1"] = 9000, 9000, -9000
    assert error(clone(model).fit(typos, typos["y"])) < 1.4 * error(model)


def test_weights_count_and_a_weight_of_zero_hides_a_row(model):
    flipped = np.arange(400) % 2 == 0
    y = TRAIN.table["y"].mask(flipped, -TRAIN.table["y"])
    assert error(clone(model).fit(TRAIN.table, y, np.where(flipped, 0.01, 1))) < 0.5 * error(
        clone(model).fit(TRAIN.table, y)
    )
    weights = 1.0 * (np.arange(400) >= 10)
    first, second = (clone(model).fit(TRAIN.table, y.mask(weights == 0, value), weights) for value in (0.0, 50.0))
    np.testing.assert_array_equal(first.predict(TEST.table), second.predict(TEST.table))


def test_subjects_stay_in_one_fold_so_that_repeats_do_not_narrow_intervals(model):
    repeated = pd.concat([TRAIN.table[:50]] * 8, ignore_index=True)

    def coverage(table, **roles):
        lower, upper = clone(model).set_params(**roles).fit(table, table["y"]).predict_interval(TEST.table).T
        return TEST.table["y"].between(lower, upper).mean()

    unnamed = repeated.rename(columns={"id": "who"})
    assert coverage(unnamed, id=None) < 0.6 < 0.8 < coverage(unnamed, id=None, subject="who")
    assert coverage(unnamed, id="who") == coverage(repeated, id=None) == coverage(unnamed, id=None, subject="who")


def test_a_saved_model_predicts_identically_and_a_refit_does_not_compile(model, tmp_path):
    model.save(tmp_path / "model.ctlm")
    loaded = load(tmp_path / "model.ctlm")
    for method in ("predict_table", "coefficients", "coefficient_errors", "subtypes"):
        pd.testing.assert_frame_equal(getattr(loaded, method)(TEST.table), getattr(model, method)(TEST.table))
    compiled = members.compiled.cache_info().misses
    clone(model).fit(TEST.table[:420], TEST.table["y"][:420])
    assert members.compiled.cache_info().misses == compiled


def test_the_gradient_of_the_pure_function_is_the_coefficients(model):
    (params, apply), rows = model.to_jax(), TEST.table[:5]
    inputs = model.inputs(rows)
    slopes = jax.jit(jax.grad(lambda x: apply(params, inputs._replace(x=x)).sum()))(inputs.x)
    np.testing.assert_allclose(slopes, model.coefficients(rows)[X] * TRAIN.table[X].std(ddof=0), atol=1e-4)


@pytest.mark.slow
def test_mixed_outcomes_with_gaps_share_their_subtypes():
    def outcomes(cohort):
        score = (cohort.truth[X] * cohort.table[X]).sum(axis=1).to_numpy()
        chances = softmax(np.outer(score, [-2, 0, 2]), axis=1)
        grade = np.array(["a", "b", "c"])[(chances.cumsum(axis=1) < RNG.random((len(score), 1))).sum(axis=1)]
        frame = pd.DataFrame({"y": cohort.table["y"], "ill": RNG.random(len(score)) < expit(2 * score), "grade": grade})
        return frame, expit(2 * score), chances

    y, (_, ill, grade) = outcomes(TRAIN)[0].astype(object).mask(RNG.random((400, 3)) < 0.2), outcomes(TEST)
    fitted = CTLModel(**ROLES).fit(TRAIN.table, y)
    table, theta = fitted.predict_table(TEST.table), fitted.coefficients(TEST.table)
    np.testing.assert_allclose(expit(linear(theta["ill"], TEST.table[X])), table["ill_prob_True"])
    logits = np.column_stack([linear(theta[f"grade={label}"], TEST.table[X]) for label in "abc"])
    np.testing.assert_allclose(softmax(logits, axis=1), table.filter(like="grade_prob"))
    assert abs(table.filter(like="grade_prob") - grade).mean(axis=None) < 0.5 * abs(grade - grade.mean(axis=0)).mean()
    alone = CTLClassifier(**ROLES).fit(TRAIN.table, y["ill"].where(y["ill"].notna(), None))
    assert abs(table["ill_prob_True"] - ill).mean() < abs(alone.predict_proba(TEST.table)[:, 1] - ill).mean()
    assert LinearRegression().fit(table[["ill_prob_True"]], ill).coef_[0] == pytest.approx(1, abs=0.15)
