"""`evaluate` from end to end on times, counts and scales."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import mean_poisson_deviance

from ctlmeta import CTLModel, CTLSurvival, InputError, ZeroShotSurvival
from ctlmeta.core.censoring import KaplanMeier
from ctlmeta.evaluation import evaluate, validate
from ctlmeta.evaluation.splits import upstreams
from ctlmeta.evaluation.splits.contenders import choose_contenders
from ctlmeta.evaluation.splits.predicting import upstream_predictions
from ctlmeta.evaluation.splits.problem import Problem
from ctlmeta.evaluation.splits.protocols import choose_protocol
from ctlmeta.report import figures, plot_calibration, plot_decision_curve, plot_risk_groups, plot_survival, render

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")

ORDER, TARGETS = ["poor", "fair", "good"], ["time", "visits", "rating"]
ROWS = 400
TEST = np.arange(ROWS) >= 300


def cohort(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(ROWS, 6)), columns=["x1", "x2", "x3", "x4", "c1", "c2"])
    score, years = (0.8 * table["x1"] - 0.5 * table["x2"]).to_numpy(), rng.uniform(0.5, 3, ROWS)
    real, end = rng.exponential(4 / np.exp(score)), rng.uniform(1, 12, ROWS)
    return table.assign(
        time=np.minimum(real, end),
        died=real <= end,
        years=years,
        visits=rng.poisson(years * np.exp(score / 2)),
        rating=np.array(ORDER)[np.digitize(2 * score + rng.logistic(size=ROWS), [-1, 1])],
        part=np.where(TEST, "test", "train"),
    )


TABLE = cohort()
ALTERED = TABLE.assign(**{name: TABLE[name].mask(TEST, cohort(1)[name]) for name in [*TARGETS, "died"]})


def mixed(**settings):
    declared = {"event": {"time": "died"}, "count": "visits", "exposure": "years", "ordinal": {"rating": ORDER}}
    return CTLModel(predictors="x*", context="c*", **declared | {"horizon": [1, 3]} | settings)


def run(table, **settings):
    return evaluate(mixed(**settings), table, table[TARGETS], split="part", baselines=["population", "per-cluster"])


def assert_same_predictions(first, second):
    for target, results in first.predictions.items():
        for name, result in results.items():
            assert np.isfinite(result.values[:, TEST]).all()
            np.testing.assert_array_equal(result.values, second.predictions[target][name].values, err_msg=name)


@pytest.fixture(scope="module")
def result():
    return run(TABLE)


def test_predictions_are_those_of_a_model_fitted_by_hand(result):
    train, test = TABLE[~TEST], TABLE[TEST]
    own = mixed().fit(train, train[TARGETS]).predict_table(test)
    found = {name: result.predictions[name]["contextualized"].values[0, TEST] for name in TARGETS}
    np.testing.assert_allclose(found["time"], own[["time_risk_1", "time_risk_3"]])
    np.testing.assert_allclose(found["rating"], own[[f"rating_prob_{label}" for label in ORDER]])
    deviance = result.table("poisson_deviance").loc["visits"]
    assert deviance["contextualized"] == pytest.approx(mean_poisson_deviance(test["visits"], own["visits_pred"]))
    overall = test["years"] * train["visits"].sum() / train["years"].sum()
    assert deviance["mean"] == pytest.approx(mean_poisson_deviance(test["visits"], overall))
    assert all(verdict.errors["contextualized"].value < 0.9 for verdict in result.verdicts.values())


def test_a_frozen_model_of_each_kind_is_validated_as_a_held_out_one_is_scored(result):
    found = validate(mixed().fit(TABLE[~TEST], TABLE[~TEST][TARGETS]), TABLE[TEST])
    for target, metric in zip(TARGETS, ("brier", "poisson_deviance", "rps"), strict=True):
        losses = found.table(metric).loc[target]
        assert losses["unchanged"] == pytest.approx(result.table(metric).loc[target, "contextualized"])
        assert losses["recalibrated"] == pytest.approx(losses["unchanged"], rel=0.1)
    slopes = found.scores[found.scores["metric"].str.startswith("calibration_slope")].query("model == 'unchanged'")
    assert len(slopes) == 4 and (abs(slopes["estimate"] - 1) < slopes["upper"] - slopes["lower"]).all()


def test_held_out_times_and_events_change_no_prediction(result):
    train, test = TABLE[~TEST], ALTERED[TEST]
    other = evaluate(
        mixed(), train, train[TARGETS], test=(test, test[TARGETS]), baselines=["population", "per-cluster"]
    )
    assert_same_predictions(result, other)


def test_the_report_names_cox_and_draws_each_kind(result):
    names = {
        "risk groups: time",
        "calibration: died by time 3",
        "calibration: visits",
        "calibration: rating above fair",
    }
    assert names <= set(figures(result))
    for draw in (plot_survival, plot_risk_groups, plot_calibration, plot_decision_curve):
        assert draw(result, ax=Figure().subplots()).has_data()
    facts = result.participants.table.query("group == ''").set_index(["column", "label"])["value"]
    assert facts["time", "events"] == np.nansum(result.outcomes[0].event)
    assert "Each target" in result._repr_html_()
    page = render(result)
    assert all(text in page for text in ("population, Cox", "mean, Kaplan–Meier", "at each horizon", "cause-specific"))
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["targets"]["time"]["horizons"] == [1, 3]


def test_a_refitted_upstream_with_its_scale_reversed_is_a_baseline_as_it_is():
    def fitted(rows):
        return mixed(ordinal={"rating": ORDER[::-1]}).fit(rows, rows[TARGETS])

    problem = Problem.of(mixed(upstream={"own": fitted(cohort(2)[~TEST])}), TABLE, TABLE[TARGETS])
    table, y = problem.hidden(~TEST)
    assert table.loc[TEST, [*TARGETS, "died"]].isna().all(axis=None)
    upstream = upstreams.refitted(problem.model, {"own": {}}, table[~TEST], y[~TEST])["own"]
    contender = choose_contenders(problem.model, "own, unchanged", problem.outcomes)[0][-1]
    own = fitted(TABLE[~TEST]).predict_table(TABLE)
    columns = [["time_risk_1", "time_risk_3"], ["visits_pred"], [f"rating_prob_{label}" for label in ORDER]]
    for found, wanted in zip(upstream_predictions(contender, upstream, table, problem.outcomes), columns, strict=True):
        np.testing.assert_allclose(found.values, own[wanted])


def test_an_upstream_that_ends_before_a_horizon_is_no_baseline():
    other = cohort(2)[~TEST].assign(time=lambda rows: rows["time"] / 365)
    model = mixed(upstream={"far": mixed(horizon=None).fit(other, other[TARGETS])})
    with pytest.raises(InputError, match="before the horizon 3"):
        evaluate(model, TABLE, TABLE[TARGETS], baselines="far, unchanged")


def test_folds_share_out_rare_events():
    table = TABLE.assign(died=np.arange(ROWS) < 15)
    ways = dict.fromkeys(("folds", "repeats", "split", "site", "never_hold_out"))
    problem = Problem.of(CTLSurvival(), table, table[["time", "died"]])
    splits = choose_protocol(problem, np.random.default_rng(0), **ways).splits
    assert {table["died"][split.test].sum() for split in splits} == {3}


def test_an_arm_with_short_follow_up_is_scored_only_as_far_as_it_goes():
    arm = np.array(["long", "longer", "short", "none"])[np.arange(ROWS) % 4]
    cut = (arm == "short") & (TABLE["time"] > 2)
    table = TABLE.assign(arm=arm, time=TABLE["time"].mask(cut, 2).mask(arm == "none"), died=TABLE["died"] & ~cut)
    model = ZeroShotSurvival(group="arm", pre=["x2", "x3"], post=["x1", "x4"], horizon=[1, 3])
    found = evaluate(model, table, table[["time", "died"]], never_hold_out="longer")
    means = found.hidden_means.set_index(["group", "target"])
    assert means.index.tolist() == [("long", "died by time 1"), ("long", "died by time 3"), ("short", "died by time 1")]
    long = table[arm == "long"]
    real = 1 - KaplanMeier.of(long["time"].to_numpy(), long["died"].to_numpy()).at([1, 3])
    np.testing.assert_allclose(means.loc["long", "actual"], real)
    assert found.table("brier_at_3", "arm").index.tolist() == [("time", "long")]
    assert any(line.startswith("In 'short', 'time' was not scored at 3") for line in found.assumptions)
    assert found.verdict.baseline == "surrogate index"
    with pytest.raises(InputError, match="Give an earlier horizon"):
        evaluate(model.set_params(horizon=3), table, table[["time", "died"]], never_hold_out=["long", "longer"])
    with pytest.raises(InputError, match="cannot allow for censoring"):
        evaluate(model, table, table[["time", "died"]], baselines="k-nearest neighbours")
