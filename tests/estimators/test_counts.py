"""Counts, against planted truth and SciPy's distributions."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mean_poisson_deviance
from typer.testing import CliRunner

from ctlmeta import CTLClassifier, CTLRegressor, DataWarning, InputError, ZeroShotRegressor, evaluate, explain, load
from ctlmeta.core.families import Bernoulli, NegativeBinomial, heads_of
from ctlmeta.core.families.heads import strata
from ctlmeta.evaluation.explaining.findings import modifier_tests
from ctlmeta_cli.main import app

ROWS, LOG_RATIOS = 400, np.array([0.4, -0.3, 0.2, 0.0])


def distribution(mean, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean)) if dispersion else stats.poisson(mean)


def cohort(seed=0, rate=3, dispersion=0.5, modifier=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(ROWS, 6)), columns=["x1", "x2", "x3", "x4", "c1", "c2"])
    scores = table.to_numpy() @ [*LOG_RATIOS, 0.2, 0] + modifier * (table["x1"] * table["c2"]).to_numpy()
    truth = distribution(rate * np.exp(scores), dispersion)
    return table.assign(visits=1.0 * truth.rvs(random_state=rng)), truth


def fitted(table, **settings):
    return CTLRegressor(predictors="x*", context="c*", count=["visits"], **settings).fit(table, table["visits"])


def with_value(table, value, rows=1):
    return table.assign(visits=table["visits"].mask(table.index < rows, value))


@pytest.fixture(scope="module")
def model():
    return fitted(cohort()[0])


@pytest.mark.parametrize("dispersion", [0, 0.02, 0.5, 3])
def test_intervals_hold_the_level_of_scipys_distribution_and_could_lose_neither_end(dispersion):
    mean = np.geomspace(0.01, 1e7, 600)
    aux, truth = {"dispersion": np.array(dispersion + 1e-14)}, distribution(mean, dispersion)
    lower, upper = bounds = NegativeBinomial().interval(aux, mean[:, None], 0 * mean[:, None], 0.9).T
    held = truth.cdf(upper) - truth.cdf(lower - 1)
    assert (bounds >= 0).all() and (bounds % 1 == 0).all()
    assert held.min() > 0.8999
    assert (held - np.minimum(truth.pmf(lower), truth.pmf(upper))).max() < 0.903


def test_intervals_allow_for_an_error_in_the_log_rate():
    rng, doubt = np.random.default_rng(0), np.array([[0.05], [0.3], [1.0]])
    lower, upper = NegativeBinomial().interval({"dispersion": np.array(1e-8)}, 50 + 0 * doubt, doubt, 0.9).T
    drawn = rng.poisson(50 * np.exp(rng.normal(-doubt.T / 2, doubt.T**0.5, (20_000, 3))))
    held = ((lower <= drawn) & (drawn <= upper)).mean(axis=0)
    assert held.min() > 0.89 and held.max() < 0.96


def test_great_doubt_widens_an_interval_at_both_ends():
    doubt = np.array([[0.0], [1], [9], [100]])
    lower, upper = NegativeBinomial().interval({"dispersion": np.array(0.1)}, 500 + 0 * doubt, doubt, 0.9).T
    assert (np.diff(lower) <= 0).all() and (np.diff(upper) > 0).all()


def test_intervals_cover_counts_with_more_zeros_than_the_likelihood_expects():
    train, new = (with_value(cohort(seed, rate=30, dispersion=0.1)[0], 0, rows=100) for seed in range(2))
    lower, upper = fitted(train, real="*").predict_interval(new).T
    assert new["visits"].between(lower, upper).mean() > 0.89


@pytest.mark.parametrize(("rate", "dispersion"), [(3, 0), (3, 0.5), (1e6, 0.3)])
def test_rate_ratios_and_both_kinds_of_interval_match_planted_truth(rate, dispersion):
    (new, truth), found = cohort(99, rate, dispersion), []
    for seed in range(5):
        model = fitted(cohort(seed, rate, dispersion)[0])
        slopes, (lower, upper) = model.coefficients(new).to_numpy()[:, 1:], model.predict_interval(new).T
        covered = abs(slopes - LOG_RATIOS) <= 1.645 * model.coefficient_errors(new).to_numpy()
        held, level = truth.cdf(upper) - truth.cdf(lower - 1), model.predict(new).mean() / truth.mean().mean()
        found.append([covered.mean(), held.mean(), level, model.model_.aux[0]["dispersion"], *slopes.mean(axis=0)])
    covered, held, level, learned, *slopes = np.mean(found, axis=0)
    np.testing.assert_allclose(slopes, LOG_RATIOS, atol=0.05)
    assert covered > 0.8 and 0.89 < held < 0.95
    assert level == pytest.approx(1, abs=0.05) and learned == pytest.approx(dispersion, abs=0.1)


@pytest.mark.parametrize("dispersion", [0, 1])
@pytest.mark.slow
def test_effects_that_are_constant_on_the_log_scale_are_seldom_called_modified(model, dispersion):
    tables = [cohort(seed, dispersion=dispersion)[0] for seed in range(200)]
    tests = pd.concat([modifier_tests(model, each, each[["visits"]], np.arange(ROWS)) for each in tables])
    assert 0.01 < (tests["p"] < 0.05).mean() < 0.07


def test_explain_finds_a_modifier_of_a_rate_ratio(model):
    found = explain(model, cohort(modifier=0.3)[0])
    first = found.modifiers.iloc[0]
    assert (first.predictor, first.context) == ("x1", "c2") and first.lower < 0.3 < first.upper
    assert found.effects["visits"].unit == "log rate of visits" and "negative binomial" in found.workings


@pytest.mark.parametrize("value", [-2, 2.5, 1000000.5])
def test_what_is_no_count_is_refused(model, value):
    table = with_value(cohort()[0], value)
    for use in (lambda: fitted(table, real="*"), lambda: model.score(table, table["visits"])):
        with pytest.raises(InputError, match=f"'visits' has {value} in data row 1, but a count"):
            use()


def test_a_classifier_and_a_change_refuse_counts():
    table = cohort()[0]
    with pytest.raises(InputError, match="count has no effect in a classifier"):
        CTLClassifier(predictors="x*", count="visits").fit(table, table["visits"])
    with pytest.raises(InputError, match="count has no effect with outcome='change'"):
        ZeroShotRegressor(count="visits", outcome="change").fit(table, table["visits"])


def test_a_missing_code_is_refused_until_declared(model):
    table = with_value(cohort()[0], 999, rows=6)
    for use in (lambda: fitted(table), lambda: model.score(table, table["visits"])):
        with pytest.raises(InputError, match="'visits' has 999"):
            use()
    blank = fitted(with_value(table, np.nan, rows=6))
    np.testing.assert_allclose(fitted(table, missing={"visits": 999}).predict(table), blank.predict(table))


@pytest.mark.parametrize("value", [0, 5])
def test_a_constant_count_is_predicted_as_it_is(value):
    table = cohort()[0].assign(visits=value)
    with pytest.warns(DataWarning, match=f"is {value} in every row"):
        model = fitted(table)
    assert (model.predict_table(table) == value).all(axis=None)
    assert abs(model.coefficients(table).to_numpy()[:, 1:]).max() < 0.01


def test_one_extreme_count_neither_sways_the_fit_nor_enters_its_file(model, tmp_path):
    table = cohort()[0]
    for value in (123_456, 654_321):
        with pytest.warns(DataWarning, match="far from all others"):
            fitted(with_value(table, value)).save(tmp_path / f"{value}.ctlm")
    first, second = (load(path) for path in tmp_path.glob("*.ctlm"))
    jax.tree.map(np.testing.assert_array_equal, first.model_, second.model_)
    assert repr(first.targets_) == repr(second.targets_)
    np.testing.assert_allclose(first.predict(table), model.predict(table), rtol=0.35)


def test_files_and_pure_functions_give_the_log_linear_model(model, tmp_path):
    table = cohort(1)[0]
    model.save(tmp_path / "model.ctlm")
    pd.testing.assert_frame_equal(load(tmp_path / "model.ctlm").predict_table(table), model.predict_table(table))
    theta, (params, apply) = model.coefficients(table), model.to_jax()
    scores = theta["intercept"] + (theta.drop(columns="intercept") * model.design(table)).sum(axis=1)
    np.testing.assert_allclose(np.exp(scores), model.predict(table))
    np.testing.assert_allclose(jax.jit(apply)(params, model.inputs(table))[:, 0], scores, atol=1e-4)


def test_the_paper_recipe_finds_rate_ratios_at_a_large_rate():
    table, truth = cohort(rate=1e6, dispersion=0.05)
    model = fitted(table, recipe="paper")
    np.testing.assert_allclose(model.coefficients(table).mean()[1:], LOG_RATIOS, atol=0.06)
    assert model.predict(table).mean() == pytest.approx(truth.mean().mean(), rel=0.06)


def test_zero_shot_fills_in_an_unmeasured_groups_counts():
    table, truth = cohort()
    hidden = table.index % 4 == 3
    table = table.assign(arm=table.index % 4, visits=table["visits"].mask(hidden))
    model = ZeroShotRegressor(group="arm", pre="c*", post="x*", count="visits").fit(table, table["visits"])
    (lower, upper), group = model.predict_interval(table).T, model.group_means(table, table["visits"]).iloc[3]
    assert np.sqrt(np.mean(np.log(model.predict(table) / truth.mean())[hidden] ** 2)) < 0.25
    assert 0.9 < (truth.cdf(upper) - truth.cdf(lower - 1))[hidden].mean() < 0.98
    assert group.lower < truth.mean()[hidden].mean() < group.upper


def test_evaluate_gives_scikit_learns_poisson_deviance(model):
    train, test = cohort()[0], cohort(1)[0]
    found = evaluate(model, train, train["visits"], test=(test, test["visits"]))
    own = found.scores.query("metric == 'poisson_deviance' and model == @found.verdict.model")
    assert own["estimate"].item() == pytest.approx(mean_poisson_deviance(test["visits"], model.predict(test)))


def test_folds_balance_classes_before_counts():
    y = np.array([[7.0, 0], [0, 1], [3, 0]])
    assert strata(heads_of([NegativeBinomial(), Bernoulli()]), y, np.ones((3, 2))).tolist() == [0, 1, 0]


def test_the_flag_and_the_study_key_give_the_same_model(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (table := cohort()[0]).to_csv("data.csv", index=False)
    (tmp_path / "study.toml").write_text('count = ["visits"]')
    for number, words in enumerate(["--count visits", "--study study.toml"]):
        line = f"train ctl data.csv --target visits --predictors x* --context c=c* {words} -o {number}.ctlm"
        assert CliRunner().invoke(app, line.split()).exit_code == 0
        np.testing.assert_allclose(load(f"{number}.ctlm").predict(table), model.predict(table), rtol=1e-3)
