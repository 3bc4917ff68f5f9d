"""Censored times, ordered scales and rates against planted truth. The tables share one shape, and so compilations."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
import safetensors
from scipy.special import expit
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ctlmeta import (
    CTLClassifier,
    CTLModel,
    CTLSurvival,
    DataWarning,
    InputError,
    Upstream,
    ZeroShotModel,
    explain,
    load,
)
from ctlmeta.core import ctl, zeroshot
from ctlmeta.estimators.upstream.outcomes import check_outcomes, matches

ROWS, EFFECTS, CUTS, LABELS = 400, np.array([0.7, -0.4, 0.2, 0.0]), [-1, 0.2, 1.5], ["poor", "fair", "good", "best"]
INPUTS, TIME, HORIZONS = ["x1", "x2", "x3", "x4", "c1", "c2"], ["days", "died"], np.array([20, 100])
OUTCOMES, RATE = [*TIME, "rating", "visits"], 1 / 200
KINDS = {"event": {"days": "died"}, "ordinal": {"rating": LABELS}, "count": "visits", "exposure": "followed"}
ROLES = {"predictors": "x*", "context": "c*"}


def cohort(seed=0, direct=0.0):
    """Arm 3 has lower scores through x1 and x2, and `direct` beyond those."""
    rng, arm = np.random.default_rng(seed), np.arange(ROWS) % 4
    inputs = rng.normal(size=(ROWS, 6)) + np.outer([0, 0.3, 0.5, -0.8], [1, -1, 0, 0, 0, 0])[arm]
    score = inputs[:, :4] @ EFFECTS + direct * (arm == 3)
    ended, left, followed = rng.exponential(100 / np.exp(score)), *rng.uniform([[30], [70]], [[300], [900]], (2, ROWS))
    return pd.DataFrame(inputs, columns=INPUTS).assign(
        arm=arm,
        score=score,
        days=np.minimum(ended, left),
        died=1 * (ended < left),
        rating=np.array(LABELS)[np.searchsorted(CUTS, rng.logistic(score))],
        followed=followed,
        visits=rng.negative_binomial(3, 3 / (3 + RATE * followed * np.exp(score))),
    )


def truth(table):
    """Each row's risks, label probabilities and rate."""
    score = table[["score"]].to_numpy()
    labels = np.diff(expit(CUTS - score), prepend=0, append=1)
    return np.hstack([-np.expm1(-HORIZONS / 100 * np.exp(score)), labels, RATE * np.exp(score)])


def reported(model, table):
    return model.predict_table(table).filter(regex=r"risk_\d+$|prob|rate").to_numpy()


def contextual(table, weights=None, **settings):
    return CTLModel(**ROLES | KINDS | {"horizon": HORIZONS} | settings).fit(table, table[OUTCOMES], weights)


def survival(table):
    return CTLSurvival(**ROLES).fit(table, table[TIME])


def zero_shot(table, **settings):
    return ZeroShotModel(group="arm", pre="c*", post="x*", horizon=HORIZONS, **KINDS | settings).fit(
        table, table[OUTCOMES]
    )


def slopes(model):
    """Averaged over people, (targets, predictors)."""
    return model.coefficients(NEW).mean().to_numpy().reshape(-1, 5)[:, 1:]


TABLE, NEW = cohort(), cohort(1)
HIDDEN = TABLE.assign(**{name: TABLE[name].mask(TABLE["arm"] == 3) for name in OUTCOMES})


@pytest.fixture(scope="module")
def models():
    return {"ctl": contextual(TABLE), "zeroshot": zero_shot(HIDDEN)}


each_method = pytest.mark.parametrize("method", ["ctl", "zeroshot"])


def test_coefficients_are_the_planted_log_ratios(models):
    errors = models["ctl"].coefficient_errors(NEW).mean().to_numpy().reshape(3, 4)
    assert (abs(slopes(models["ctl"]) - EFFECTS) < 2.5 * errors).all() and errors.max() < 0.13


@each_method
def test_risks_rates_and_probabilities_in_the_users_order_are_the_planted_ones(models, method):
    found, expected = reported(models[method], NEW), truth(NEW)
    assert abs(found - expected)[:, :-1].mean(axis=0).max() < 0.09
    assert abs(np.log(found / expected))[:, -1].mean() < 0.2
    np.testing.assert_allclose(found[:, 2:-1].sum(axis=1), 1)
    np.testing.assert_allclose(1 - models[method].predict_survival(NEW), found[:, :2])


@each_method
def test_intervals_hold_the_true_risks_and_new_counts(models, method):
    found = models[method].predict_table(NEW)
    lower, upper = (found.filter(regex=rf"risk_[\d.]+_{end}").to_numpy() for end in ("lower", "upper"))
    assert ((lower < truth(NEW)[:, :2]) & (truth(NEW)[:, :2] < upper)).mean() > 0.7 and (upper - lower).mean() < 0.3
    assert 0.88 < NEW["visits"].between(found["visits_lower"], found["visits_upper"]).mean() < 0.97


@each_method
def test_a_file_predicts_the_same_and_holds_nobodys_time(models, method, tmp_path):
    models[method].save(path := tmp_path / "model.ctlm")
    pd.testing.assert_frame_equal(load(path).predict_table(NEW), models[method].predict_table(NEW))
    written = []
    with safetensors.safe_open(path, "np") as file:
        json.loads(file.metadata()["model"], parse_float=lambda text: written.append(float(text)))
        held = np.concatenate([written, *(file.get_tensor(name).ravel() for name in file.keys())])  # noqa: SIM118
    assert set(models[method].targets_[0].ends) <= set(held)
    # Thousands of weights below one would match an early time by chance.
    assert not np.isclose(held[held > 2, None], TABLE["days"].to_numpy(), rtol=1e-6, atol=0).any()


@each_method
def test_the_pure_functions_give_what_the_estimator_does(models, method):
    model, rows = models[method], NEW[:5]
    (params, apply), inputs, expected = model.to_jax(), model.inputs(rows), reported(model, rows)
    found, points = jax.jit(apply)(params, inputs), model.targets_[0].points
    np.testing.assert_allclose(found[:, 0], model.predict_table(rows)["days_pred"], atol=1e-4)
    np.testing.assert_allclose(np.exp(found[:, 2]) if method == "ctl" else found[:, 2], expected[:, -1], rtol=1e-4)
    pure, given = (ctl, inputs[:2]) if method == "ctl" else (zeroshot, (inputs.pre, inputs.post, inputs.group))
    chances = pure.chances(model.model_, *given, points), pure.chances(model.model_, *given, outcome=1)
    np.testing.assert_allclose(np.hstack(chances), expected[:, :-1], atol=1e-4)


@each_method
def test_a_count_follows_its_exposure_and_the_rate_needs_none(models, method):
    found = models[method].predict_table(NEW.iloc[[0] * 4].assign(followed=[100, 300, 0, np.nan]))
    np.testing.assert_allclose(found["visits_pred"], found["visits_rate"].mean() * np.array([100, 300, 0, np.nan]))
    np.testing.assert_array_equal(found["visits_upper"][2:], [0, np.nan])
    with pytest.raises(InputError, match="needs 'followed'"):
        models[method].predict_table(NEW.drop(columns="followed"))


def test_units_and_a_reversed_scale_change_only_how_results_read(models):
    other = TABLE.assign(days=TABLE["days"] * 2.0**40, followed=TABLE["followed"] / 512)
    model = contextual(other, ordinal={"rating": LABELS[::-1]}, horizon=HORIZONS * 2.0**40)
    found = model.predict_table(NEW).filter(regex=r"risk_[^_]+$|prob|rate").to_numpy()[:, [0, 1, 5, 4, 3, 2, 6]]
    np.testing.assert_allclose(found / np.append(np.ones(6), 512), reported(models["ctl"], NEW), rtol=0.15, atol=1e-3)
    np.testing.assert_allclose(slopes(model) * [[1], [-1], [1]], slopes(models["ctl"]), atol=0.03)


def test_weights_decide_whose_outcomes_are_learned():
    table = TABLE.assign(x1=TABLE["x1"] * np.where(TABLE.index < 300, 1, -1))
    np.testing.assert_allclose(slopes(contextual(table, np.where(table.index < 300, 1, 1e-3)))[:, 0], 0.7, atol=0.15)


@pytest.mark.parametrize("people", [0, 1])
@pytest.mark.parametrize("label", ["fair", "best"])
def test_a_label_that_hardly_anyone_has_keeps_its_place_and_a_small_chance(label, people):
    held = TABLE["rating"] == label
    model = contextual(TABLE.assign(rating=TABLE["rating"].mask(held & (held.cumsum() > people), "good")))
    assert 0 < model.predict_table(NEW)[f"rating_prob_{label}"].mean() < 0.01
    assert slopes(model)[1, 0] == pytest.approx(0.7, abs=0.2)


def test_a_classifier_gives_a_scale_in_order(models):
    model = CTLClassifier(**ROLES, ordinal=KINDS["ordinal"]).fit(TABLE, TABLE["rating"])
    assert model.classes_.tolist() == LABELS
    np.testing.assert_allclose(model.predict_proba(NEW), reported(models["ctl"], NEW)[:, 2:-1], atol=0.03)
    assert model.score(NEW, NEW["rating"]) == (model.predict(NEW) == NEW["rating"]).mean()


def test_a_label_off_the_scale_is_refused_after_the_fit_too(models):
    with pytest.raises(InputError, match="'god' in data row 1, which is not on its scale"):
        models["ctl"].read_outcomes(NEW, NEW[OUTCOMES].assign(rating=NEW["rating"].mask(NEW.index == 0, "god")))


@pytest.mark.parametrize("times", ["three visits", "zeros", "no censoring"])
def test_ties_zeros_and_complete_follow_up_give_the_planted_risks(times):
    ended = np.random.default_rng(2).exponential(100 / np.exp(TABLE["score"]))
    days = {"three visits": np.ceil(ended / 50).clip(1, 3) * 50, "zeros": ended * (ended > 10)}.get(times, ended)
    model = survival(TABLE.assign(days=days, died=ended <= (150 if times == "three visits" else np.inf)))
    assert abs(1 - model.predict_survival(NEW, [100]) - truth(NEW)[:, 1:2]).mean() < 0.05
    np.testing.assert_allclose(slopes(model)[0], EFFECTS, atol=0.15)


@pytest.mark.parametrize("events", [5, 10])
def test_few_events_give_small_effects_and_the_overall_risk(events):
    table = TABLE.assign(died=TABLE.index < events, days=TABLE["days"].clip(upper=99).where(TABLE.index < events, 100))
    model = survival(table)
    assert 1 - model.predict_survival(NEW, [100]).mean() == pytest.approx(events / ROWS, rel=0.3)
    assert abs(slopes(model)).max() < 0.5


def test_crossing_hazards_are_found_and_the_curves_cross(models):
    treated, at = 1.0 * (TABLE["x4"] > 0), np.array([20, 50, 150, 200])
    ended = 100 * np.random.default_rng(0).weibull(np.where(treated, 2.5, 0.7))
    model = survival(TABLE.assign(x4=treated, days=ended.clip(max=250), died=ended < 250))
    curves = model.predict_survival(pd.DataFrame(0.0, [0, 1], INPUTS).assign(x4=[0, 1]), at)
    np.testing.assert_allclose(curves, np.exp(-((at / 100) ** np.array([[0.7], [2.5]]))), atol=0.08)
    assert model.summary()["drifting"]["days"]["x4"] > 5 and "not proportional" in model.summary()["notes"][-1]
    assert models["ctl"].summary()["drifting"] == {"days": {}}


def test_survival_is_held_past_the_follow_up_and_times_must_be_possible(models):
    with pytest.warns(DataWarning, match="survival is held"):
        start, late, later = models["ctl"].predict_survival(NEW, [0, 1000, np.inf]).T
    assert (start == 1).all() and (late == later).all()
    for wrong in (-1, "soon", np.nan):
        with pytest.raises(InputError, match=f"zero or more; not {wrong}"):
            models["ctl"].predict_survival(NEW, [wrong])


def records(table, event, time):
    return np.array(list(zip(table["died"], table["days"], strict=True)), [(event, bool), (time, float)])


def test_scikit_survivals_arrays_work_under_any_names_in_scikit_learns_tools():
    expected, y = survival(TABLE).score(NEW, NEW[TIME]), records(TABLE, "cens", "time")
    pipeline = make_pipeline(StandardScaler(), CTLSurvival(predictors=[0, 1, 2, 3], context=[4, 5]))
    found = pipeline.fit(TABLE[INPUTS], y).score(NEW[INPUTS], records(NEW, "status", "time"))
    assert found == pytest.approx(expected, abs=0.005) and expected > 0.68
    both, split = pd.concat([TABLE, NEW], ignore_index=True), [np.split(np.arange(2 * ROWS), 2)]
    given = both[INPUTS], records(both, "a", "b")
    assert cross_val_score(CTLSurvival(**ROLES), *given, cv=split) == pytest.approx([expected])
    search = GridSearchCV(CTLSurvival(**ROLES), {"random_state": [0, 1]}, cv=split, refit=False)
    assert search.fit(*given).best_score_ == pytest.approx(expected, abs=0.005)


def test_curves_can_be_called_as_scikit_survivals_scorers_call_them():
    model, rows, at = survival(TABLE), NEW[:3], [0, 7.5, 100]
    expected = model.predict_survival(rows, at)
    np.testing.assert_allclose([curve(at) for curve in model.predict_survival_function(rows)], expected)
    np.testing.assert_allclose([own(at) for own in model.predict_cumulative_hazard_function(rows)], -np.log(expected))
    whole = model.predict_survival_function(rows, return_array=True)
    np.testing.assert_allclose(whole, model.predict_survival(rows, model.unique_times_))


def test_an_upstream_in_other_units_and_order_lends_its_effects_to_a_few_outcomes(models):
    table = NEW.assign(days=NEW["days"] / 365, years=NEW["followed"] / 365).drop(columns="followed")[:30]
    settings = {"ordinal": {"rating": LABELS[::-1]}, "exposure": "years", "horizon": None}
    model = contextual(table, upstream={"site": models["ctl"]}, **settings)
    assert "counts as a model of 'days', 'rating', 'visits'" in " ".join(model.summary()["notes"])
    np.testing.assert_allclose(slopes(model) * [[1], [-1], [1]], [EFFECTS] * 3, atol=0.3)
    rates = model.predict_table(TABLE.assign(years=1))["visits_rate"] / 365
    assert abs(np.log(rates / truth(TABLE)[:, -1])).mean() < 0.35


@each_method
def test_an_upstream_needs_no_exposure_and_gives_a_reversed_scale_the_other_sign(models, method):
    local, upstream = CTLModel(**ROLES | KINDS | {"ordinal": {"rating": LABELS[::-1]}}), Upstream(models[method])
    maps = np.vstack([matches(upstream, target) for target in local.plain_targets(NEW, NEW[OUTCOMES])])
    np.testing.assert_array_equal(maps, np.diag([1, -1, 1]))
    scores = upstream.signals("site", NEW.drop(columns="followed")).scores
    np.testing.assert_allclose(np.exp(scores[:, 2]), reported(models[method], NEW)[:, -1])


@pytest.mark.parametrize(
    ("settings", "name", "message"),
    [
        ({"event": {"days": "relapse"}}, "days", "has another event than 'relapse'"),
        ({}, "rating", "does not order the labels of 'rating' as this model does"),
        ({"ordinal": {"rating": ["fair", "poor", "good", "best"]}}, "rating", "does not order the labels"),
    ],
)
def test_an_upstream_of_another_event_or_order_is_of_another_outcome(models, settings, name, message):
    local, upstream = CTLModel(**ROLES | settings), Upstream(models["ctl"])
    (target,) = local.plain_targets(*local.read_training(NEW.assign(relapse=NEW["died"]), NEW[name]))
    assert matches(upstream, target) is None
    with pytest.warns(DataWarning, match=message):
        check_outcomes(upstream, "site", [target], NEW)


def test_zero_shot_gives_the_unmeasured_arm_its_risks_shares_and_rate(models):
    model, arm = models["zeroshot"], TABLE["arm"] == 3
    found, expected = model.group_means(HIDDEN, HIDDEN[OUTCOMES]).query("group == 3"), truth(TABLE)[arm].mean(axis=0)
    assert model.unmeasured_ == {"days": [3], "rating": [3], "visits": [3]}
    assert ((found["lower"] < expected) & (expected < found["upper"])).all()
    np.testing.assert_allclose(found["mean"], expected, rtol=0.4)
    np.testing.assert_allclose(1 - model.predict_survival(TABLE, under=3).mean(axis=0), expected[:2], atol=0.12)
    np.testing.assert_allclose(model.group_means(HIDDEN.drop(columns="followed"))["mean"][3::4], found["mean"])


def test_a_measured_arm_has_its_own_events_over_its_own_exposure(models):
    found, arm = models["zeroshot"].group_means(HIDDEN, HIDDEN[OUTCOMES]).query("group == 0"), TABLE.query("arm == 0")
    shares = arm["rating"].value_counts(normalize=True)[LABELS]
    expected = [(arm["days"] <= 20).mean(), *shares, arm["visits"].sum() / arm["followed"].sum()]
    np.testing.assert_allclose(found["mean"].drop(found.index[1]), expected)


@pytest.mark.slow
def test_short_follow_up_shows_an_effect_that_no_post_measure_does():
    errors = []
    for table in (cohort(seed, direct=2.5) for seed in range(3)):
        cut = (table["arm"] == 3) & (table["days"] > 15)
        table = table.assign(days=table["days"].mask(cut, 15), died=table["died"].mask(cut, 0))
        found = zero_shot(table).group_means(table, table[OUTCOMES]).query("group == 3")["mean"][:2]
        errors.append(found - truth(table)[table["arm"] == 3, :2].mean(axis=0))
    # The post measures alone would miss both risks by a half.
    assert abs(np.mean(errors, axis=0)).max() < 0.06


def test_the_ctl_learners_coefficients_give_its_scores_and_its_rate():
    model = zero_shot(HIDDEN, learner="ctl")
    theta, found = model.coefficients(NEW, 1).to_numpy().reshape(ROWS, 3, 3), model.predict_table(NEW, under=1)
    summed = theta[..., 0] + (theta[..., 1:] * NEW[["c1", "c2"]].to_numpy()[:, None]).sum(axis=2)
    np.testing.assert_allclose(summed[:, [0, 2]], found[["days_pred", "visits_rate"]], rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_the_paper_recipe_finds_the_log_ratios():
    np.testing.assert_allclose(slopes(contextual(TABLE, recipe="paper")), [EFFECTS] * 3, atol=0.25)


def test_explain_gives_ratios_and_a_survival_curve_that_agree_with_the_predictions(models):
    model, effects = models["ctl"], explain(models["ctl"], NEW, row=0).effects
    assert [each.ratio for each in effects.values()] == ["hazard ratio", "cumulative odds ratio", "rate ratio"]
    first, curve = model.predict_table(NEW).iloc[0], effects["days"].survival
    scores = {name: each.start + each.breakdown["contribution"].sum() for name, each in effects.items()}
    np.testing.assert_allclose([scores["days"], np.exp(scores["visits"])], [first["days_pred"], first["visits_rate"]])
    assert effects["rating"].prediction.iloc[0] == pytest.approx(first["rating_prob_best"])
    np.testing.assert_allclose(curve["survival"], model.predict_survival(NEW[:1], curve["time"])[0])
    assert curve["survival"].between(curve["lower"], curve["upper"]).all()


def test_explain_gives_people_their_own_rates_and_the_unmeasured_arm_its_survival_curve(models):
    groups = explain(models["zeroshot"], HIDDEN).groups
    rates = groups.values.query("measured and output == 'visits per unit of followed'")["value"]
    np.testing.assert_allclose(rates, (HIDDEN["visits"] / HIDDEN["followed"]).dropna())
    curve = groups.survival.query("group == '3'")
    planted = np.exp(-np.outer(np.exp(TABLE.query("arm == 3")["score"]), curve["time"]) / 100).mean(axis=0)
    assert abs(curve["survival"] - planted).max() < 0.1 and not curve["measured"].any()


def test_effects_on_times_scales_and_rates_are_the_planted_ones(models):
    found = models["zeroshot"].effects(HIDDEN, HIDDEN[OUTCOMES], control=0).query("group == 3")
    assert found["measure"].tolist() == [
        *["difference", "risk ratio"] * 2,
        "hazard ratio",
        *["difference"] * 4,
        "cumulative odds ratio",
        *["difference", "rate ratio"],
    ]
    score = np.random.default_rng(0).normal(size=100_000) * np.linalg.norm(EFFECTS)
    arm, control = (truth(pd.DataFrame({"score": score + shift})).mean(axis=0) for shift in (-0.8 * 1.1, 0))
    hazards, odds = np.log1p(-arm[1]) / np.log1p(-control[1]), (1 / arm[2] - 1) / (1 / control[2] - 1)
    differences, ratios = (found[(found["measure"] == "difference") == each] for each in (True, False))
    planted = [*(arm / control)[:2], hazards, odds, arm[-1] / control[-1]]
    for rows, true in ((differences, arm - control), (ratios, planted)):
        assert ((rows["lower_if_valid"] < true) & (true < rows["upper_if_valid"])).all()
    np.testing.assert_allclose(ratios["upper_if_valid"] * ratios["tipping_point"], 1)


def test_times_scales_and_counts_are_imputed_as_planted(models):
    long, means = models["zeroshot"].impute(HIDDEN, m=5), models["zeroshot"].group_means(HIDDEN, HIDDEN[OUTCOMES])
    drawn, end = long.query("`.imp` > 0 and arm == 3"), HIDDEN["days"].max()
    assert set(drawn["rating"]) == set(LABELS) and not (drawn["visits"] % 1).any()
    assert set(drawn["days"][drawn["died"] == 0]) == {end} and drawn["days"].between(0, end, "right").all()
    risks = [(drawn["days"] <= day).mean() for day in (20, 100)]
    shares = [(drawn["rating"] == label).mean() for label in LABELS]
    planted = truth(HIDDEN)[HIDDEN["arm"] == 3].mean(axis=0)
    np.testing.assert_allclose([*risks, *shares], planted[:-1], atol=0.08)
    assert drawn["visits"].sum() / drawn["followed"].sum() == pytest.approx(means["mean"].iloc[-1], rel=0.02)
    assert drawn["visits"].corr(drawn["followed"]) > 0.2


def test_imputed_events_are_written_as_the_table_writes_them_and_half_known_rows_stay(models):
    table = HIDDEN.assign(died=HIDDEN["died"].map({0: "alive", 1: "dead"}), days=np.ceil(HIDDEN["days"]))
    table.loc[3, ["died", "followed"]] = "alive", np.nan
    with pytest.warns(DataWarning) as notes:
        last = models["zeroshot"].impute(table, m=2)[-400:].reset_index()
    assert any("only one of 'days', 'died'" in str(each.message) for each in notes)
    assert any("lack 'followed'" in str(each.message) for each in notes)
    assert set(last["died"]) == {"alive", "dead"} and not (last["days"].dropna() % 1).any()
    assert last[OUTCOMES].isna().sum().tolist() == [1, 0, 0, 1]
