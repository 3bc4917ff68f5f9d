"""`evaluate` from end to end. The tables share their shapes with the report and command tests."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ctlmeta import ContextualNetwork, CTLModel, InputError, Upstream, ZeroShotModel
from ctlmeta.core import members
from ctlmeta.data.simulation import simulate_cohort, simulate_trial
from ctlmeta.data.targets.number import Number
from ctlmeta.evaluation import evaluate
from ctlmeta.evaluation.kinds.numbers import Numbers
from ctlmeta.evaluation.scores.resampling import Resampling
from ctlmeta.evaluation.scores.verdicts import judge
from ctlmeta.evaluation.splits import upstreams
from ctlmeta.evaluation.splits.held_out import HeldOut
from ctlmeta.evaluation.splits.predicting import Predicted
from ctlmeta.evaluation.splits.protocols import Split

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")

TEST = np.arange(442) >= 354
COHORT = simulate_cohort(442, predictors=8, contexts=4).table.assign(part=np.where(TEST, "test", "train"))
COHORT["y"] += 1.5 * COHORT["x1"] * np.tanh(2 * COHORT["c1"])  # plain enough to show in 88 held-out rows
ALTERED = COHORT.assign(y=COHORT["y"].mask(TEST, 50 - 3 * COHORT["y"]))


def ctl(**settings):
    return CTLModel(predictors="x*", context={"a": ["c1", "c2"], "b": ["c3", "c4"]}, **settings)


def assert_same_predictions(first, second, rows):
    for target, results in first.predictions.items():
        for name, result in results.items():
            other = second.predictions[target][name]
            assert np.isfinite(result.values[:, rows]).all()
            np.testing.assert_array_equal(result.values[:, rows], other.values[:, rows], err_msg=name)
            np.testing.assert_array_equal(result.bounds[:, rows], other.bounds[:, rows], err_msg=name)


@pytest.fixture(scope="module")
def fixed():
    return evaluate(ctl(), COHORT, COHORT["y"], split="part", by="c1")


def test_planted_heterogeneity_is_better_than_every_baseline(fixed):
    assert fixed.verdict.result == "better"
    assert fixed.table("mse").loc["y"].idxmin() == "contextualized"


def test_scores_are_those_of_models_fitted_by_hand(fixed):
    train, test = COHORT[~TEST], COHORT[TEST]
    own = ctl().fit(train, train["y"]).predict_table(test)
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 5, 33))).fit(train.filter(regex="^x"), train["y"])
    by_hand = {"contextualized": own["y_pred"], "mean": train["y"].mean()}
    for name, predicted in (by_hand | {"population": ridge.predict(test.filter(regex="^x"))}).items():
        assert fixed.table("mse").loc["y", name] == pytest.approx(((predicted - test["y"]) ** 2).mean(), rel=1e-4)
    covered = test["y"].between(own["y_lower"], own["y_upper"]).mean()
    assert fixed.table("coverage").loc["y", "contextualized"] == pytest.approx(covered)
    gap = ((test["y"] - train["y"].mean()) ** 2).mean() - train["y"].var(ddof=0)
    assert fixed.table("gap").loc["y", "mean"] == pytest.approx(gap)


def test_subgroups_add_up_to_the_whole(fixed):
    own = fixed.scores.query("model == 'contextualized' and metric == 'mse'")
    whole, parts = own.iloc[0], own[own["by"] == "c1"]
    assert (len(parts), parts["rows"].sum()) == (4, TEST.sum())
    assert np.average(parts["difference"], weights=parts["rows"]) == pytest.approx(whole["difference"])


def test_json_has_no_nan_and_no_id(fixed):
    assert COHORT["id"][0] not in json.dumps(fixed.to_dict(), allow_nan=False)


def test_held_out_labels_of_a_separate_table_change_no_prediction(fixed):
    other = evaluate(ctl(), COHORT[~TEST], COHORT["y"][~TEST], test=(ALTERED[TEST], ALTERED["y"][TEST]))
    assert_same_predictions(fixed, other, TEST)
    with pytest.raises(InputError, match="needs 'c4', which the test table"):
        evaluate(ctl(), COHORT[~TEST], COHORT["y"][~TEST], test=(COHORT[TEST].drop(columns="c4"), COHORT["y"][TEST]))


def test_a_hidden_group_s_labels_change_none_of_its_predictions():
    table, study, _ = simulate_trial()
    model = ZeroShotModel(**{role: study[role] for role in ("group", "pre", "post", "baseline")})
    hidden = (table["arm"] == "both").to_numpy()
    altered = table.assign(endurance=table["endurance"].mask(hidden, 100 - table["endurance"]))
    kept = ["control", "exercise"]
    first, second = (evaluate(model, each, each["endurance"], never_hold_out=kept) for each in (table, altered))
    assert_same_predictions(first, second, hidden)
    assert first.verdict.result == "no different"
    assert "One group cannot show" in str(first.verdict)


def test_an_upstream_that_saw_the_table_is_refitted_without_the_test_rows():
    def run(table):
        model = ctl(upstream={"own": ctl().fit(table, table["y"])}, n_archetypes=1)
        return evaluate(model, table, table["y"], split="part")

    first = run(COHORT)
    assert_same_predictions(first, run(ALTERED), TEST)
    assert {"transfer", "contextualized, no transfer", "population"} <= set(first.predictions["y"])
    assert any("'own' was fitted anew" in line for line in first.assumptions)


def test_which_upstreams_are_refitted():
    others = simulate_cohort(442, predictors=8, contexts=4, draw=1).table
    given = {
        "elsewhere": ctl().fit(others, others["y"]),
        "unfitted": Upstream(Ridge(), inputs=["x1", "x2"]),
        "lost": ctl().fit(COHORT, COHORT["y"].rename("z")),
    }
    model, y = ctl(upstream=given), COHORT[["y"]]
    assert upstreams.exposed(model, [COHORT], ["y"]) == {"unfitted": {}, "lost": {}}
    refitted = upstreams.refitted(model, {"unfitted": {}}, COHORT[:50], y[:50])
    assert refitted["elsewhere"].model is given["elsewhere"]
    np.testing.assert_allclose(
        refitted["unfitted"].model.coef_, Ridge().fit(COHORT[["x1", "x2"]][:50], y["y"][:50]).coef_
    )
    with pytest.raises(InputError, match="lacks its target 'z'"):
        evaluate(model, COHORT, y)


def test_a_network_that_flips_with_context_beats_one_for_all():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 4)), columns=["a", "b", "d", "c"])
    table["c"] = np.sign(table["c"])
    table["b"] = table["c"] * table["a"] + 0.5 * table["b"]
    result = evaluate(ContextualNetwork(context=["c"]), table, split=0.4, explained=True)
    losses = result.table("loss").loc["network"]
    assert max(losses["contextualized"], losses["per-cluster"]) < 0.85 * losses["population"]
    assert result.explanation.effects["network"].importance.index[0] == "a – b"
    assert set(result.explanation.modifiers.loc[0, ["output", "predictor"]]) == {"a", "b"}


@pytest.mark.parametrize(
    ("errors", "expected"),
    [([0.2] * 4, "better"), ([2.0] * 4, "worse"), ([0.1, 0.1, 0.1, 1.3], "no different")],
)
def test_the_verdict_counts_groups_not_people(errors, expected):
    units = np.arange(400) % 4
    outcome, results = Numbers("y", "continuous", np.zeros(400), Number("y")), {}
    for name, values in {"model": np.array(errors)[units], "mean": np.full(400, 3.0), "ridge": np.ones(400)}.items():
        results[name] = HeldOut.empty(outcome, 1)
        results[name].add(Split("all", units >= 0, units >= 0), Predicted(name, outcome, values[:, None]))
    resampling = Resampling.draw(np.random.default_rng(0), np.arange(400), units)
    verdict = judge([outcome], {"y": results}, resampling, "group")
    assert (verdict.result, verdict.baseline) == (expected, "ridge")
    assert (verdict.within.upper < 0) == (expected != "worse")


@pytest.mark.slow
def test_compilations_do_not_grow_with_folds_groups_or_targets(monkeypatch):
    compiled, programs = members.compiled, set()
    monkeypatch.setattr(members, "compiled", lambda *key: programs.add(key) or compiled(*key))

    def count(*given, **options):
        programs.clear()
        evaluate(*given, baselines="mean", **options)
        return len(programs)

    two = COHORT[["y"]].assign(other=COHORT["y"] ** 2)
    assert count(ctl(), COHORT, COHORT["y"], split="part") == 0
    with jax.default_device(jax.devices()[0]):
        assert count(ctl(), COHORT, COHORT["y"], split="part") == count(ctl(), COHORT, two, folds=5, repeats=1) == 2
    table, study, _ = simulate_trial()
    model = ZeroShotModel(**{key: study[key] for key in ("group", "pre", "post")})
    one_group = count(model, table, table["endurance"], never_hold_out=["control", "both"])
    assert count(model, table, table["endurance"]) == one_group


def test_hidden_group_means_are_set_beside_the_real_ones():
    table, study, _ = simulate_trial()
    model = ZeroShotModel(**{key: study[key] for key in ("group", "pre", "post")})
    result = evaluate(model, table, table["endurance"], baselines="mean")
    means, predicted = (
        result.hidden_means.set_index("group"),
        result.predictions["endurance"]["zero-shot"].values[0, :, 0],
    )
    real = table.assign(predicted=predicted).groupby("arm")[["endurance", "predicted"]].mean().dropna()
    np.testing.assert_allclose(means[["actual", "mean"]], real, atol=1e-4)
    numbered = table.assign(arm=pd.factorize(table["arm"])[0])
    assert evaluate(model, numbered, table["endurance"], baselines="mean").hidden_means["group"].dtype.kind == "i"


def test_an_upstream_of_the_same_outcome_is_a_baseline_as_it_is():
    far = simulate_cohort(354, predictors=8, contexts=4, draw=1).table
    upstream = ctl().fit(far, far["y"])
    result = evaluate(ctl(upstream={"far": upstream}), COHORT, COHORT["y"], split="part")
    np.testing.assert_allclose(
        result.predictions["y"]["far, unchanged"].values[0, TEST, 0], upstream.predict(COHORT[TEST])
    )
    line = np.polyfit(upstream.predict(COHORT[~TEST]), COHORT["y"][~TEST], 1)
    recalibrated = result.predictions["y"]["far, recalibrated"].values[0, TEST, 0]
    np.testing.assert_allclose(recalibrated, np.polyval(line, upstream.predict(COHORT[TEST])))
    assert "the same one without its upstream" in str(result.verdict)


def test_an_upstream_that_saw_the_table_is_found_whatever_the_case_of_its_target():
    table = COHORT.assign(y=COHORT["y"].mask(COHORT.index < 10)).rename(columns={"y": "out"})
    upstream = ctl().fit(table.drop(columns="out"), table["out"].rename("OUT"))
    assert upstreams.exposed(ctl(upstream={"own": upstream}), [table], ["out"]) == {"own": {}}
