from copy import copy

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

from ctlmeta import InputError, ZeroShotClassifier, ZeroShotModel, ZeroShotRegressor, load
from ctlmeta.core import members
from ctlmeta.data.simulation import simulate_trial

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")

TABLE, STUDY, TRUTH = simulate_trial()
ROLES = {name: STUDY[name] for name in ("id", "group", "pre", "post", "baseline")}
HIDDEN, Y, ACTUAL = (TABLE["arm"] == "diet").to_numpy(), TABLE["endurance"], TRUTH["endurance"]


def error(predicted, rows=HIDDEN):
    return np.mean((predicted - ACTUAL)[rows] ** 2)


def diet(model, table=TABLE, y=Y):
    return model.group_means(table, y).set_index("group").loc["diet"]


@pytest.fixture(scope="module")
def model():
    return ZeroShotRegressor(**ROLES).fit(TABLE, Y)


def test_the_planted_group_effect_is_recovered(model):
    gap = Y.mean() - ACTUAL[HIDDEN].mean()
    assert gap > 6
    assert abs(model.predict(TABLE)[HIDDEN].mean() - ACTUAL[HIDDEN].mean()) < 0.2 * gap
    assert error(model.predict(TABLE)) < error(model.predict_under(TABLE, "diet")) < 0.35 * error(Y.mean())


def test_under_reads_only_pre_columns_and_orders_the_arms_as_planted(model):
    pre = TABLE[ROLES["pre"]]
    means = [model.predict_under(pre, arm).mean() for arm in ("diet", "control", "exercise", "both")]
    assert means == sorted(means)
    table = model.predict_table(TABLE, under="all")
    assert list(table)[:2] == ["id", "endurance_pred_under_both"]
    np.testing.assert_allclose(table["endurance_pred_under_diet"], model.predict_under(pre, "diet"))
    with pytest.raises(InputError, match=r"'dite'.*Did you mean 'diet'"):
        model.predict_under(pre, "dite")


def test_losing_post_measures_degrades_smoothly_to_the_prediction_without_them(model):
    tables = [TABLE.assign(**dict.fromkeys(ROLES["post"][:count], np.nan)) for count in (0, 2, 4)]
    errors = [error(model.predict(table), slice(None)) for table in tables]
    widths = [np.diff(model.predict_interval(table)).mean() for table in tables]
    assert errors == sorted(errors)
    assert widths == sorted(widths)
    np.testing.assert_allclose(model.predict(tables[-1])[HIDDEN], model.predict_under(TABLE, "diet")[HIDDEN])


def test_intervals_cover_people_and_group_means_and_include_transfer_error(model):
    people, means = [], []
    for seed in range(1, 9):
        table, _, truth = simulate_trial(seed=seed)
        fitted, hidden = clone(model).fit(table, table["endurance"]), table["endurance"].isna()
        actual, (lower, upper) = truth["endurance"][hidden], fitted.predict_interval(table[hidden]).T
        people.append(np.mean((lower <= actual) & (actual <= upper)))
        row, difference = diet(fitted, table, table["endurance"]), actual.mean() - table["endurance"].mean()
        means.append(
            row.lower <= actual.mean() <= row.upper and row.difference_lower <= difference <= row.difference_upper
        )
    assert 0.86 <= np.mean(people) <= 0.96
    assert sum(means) >= 7
    assert row.upper - row.lower > 1.5 * 2 * 1.645 * actual.sem()


def test_a_measured_groups_interval_is_the_usual_one(model):
    row, values = model.group_means(TABLE, Y).set_index("group").loc["control"], Y[TABLE["arm"] == "control"]
    assert row["mean"] == pytest.approx(values.mean())
    assert row.upper - row["mean"] == pytest.approx(1.671 * values.sem(), rel=0.03)


def test_a_few_labels_correct_an_effect_that_no_post_measure_shows(model):
    table, _, truth = simulate_trial(direct_effect=-1.5)
    actual = truth["endurance"]
    few = table["endurance"].fillna(actual.where(HIDDEN & (HIDDEN.cumsum() <= 8)))
    blind, told = (diet(clone(model).fit(table, y), table, y) for y in (table["endurance"], few))
    assert abs(told["mean"] - actual[HIDDEN].mean()) < 0.4 * abs(blind["mean"] - actual[HIDDEN].mean())


def test_the_target_column_in_the_table_is_never_read(model):
    leaky = TABLE.assign(endurance=ACTUAL)
    again = clone(model).fit(leaky, Y)
    np.testing.assert_array_equal(again.predict(leaky), model.predict(TABLE))


def test_a_saved_model_predicts_identically_and_a_refit_does_not_compile(model, tmp_path):
    model.save(tmp_path / "model.ctlm")
    loaded = load(tmp_path / "model.ctlm")
    for under in (None, "all"):
        pd.testing.assert_frame_equal(loaded.predict_table(TABLE, under=under), model.predict_table(TABLE, under=under))
    assert loaded.summary() == model.summary()
    compiled = members.compiled.cache_info().misses
    clone(model).set_params(epsilon=0.3, random_state=5).fit(TABLE[:-5], Y[:-5])
    assert members.compiled.cache_info().misses == compiled


def test_checks_pass_a_sound_study_and_flag_an_unlike_group(model):
    (check,) = model.checks_
    assert (check.group, check.inside, check.unlike) == ("diet", 4, ())
    for each in check.hidden:
        assert each.actual == pytest.approx(TABLE[each.measure][HIDDEN].mean())
        assert abs(each.error) < 0.5 * abs(each.naive_error)
    odd = TABLE.assign(age=TABLE["age"] + 30 * HIDDEN, grip_post=TABLE["grip_post"] + 40 * HIDDEN)
    (check,) = clone(model).fit(odd, Y).checks_
    assert check.unlike == ("age",)
    assert all("Be careful" in sentence for sentence in check.sentences())


def test_mixed_targets_with_other_groups_missing_for_each():
    grade = pd.cut(ACTUAL, [0, 29, 36, 99], labels=["low", "fair", "high"]).astype(object)
    truth = pd.DataFrame({"endurance": ACTUAL, "fit": np.where(ACTUAL > 33, "yes", "no"), "grade": grade})
    gaps = {"endurance": ["diet"], "fit": ["both", "diet"], "grade": ["exercise"]}
    y = pd.DataFrame({name: truth[name].mask(TABLE["arm"].isin(arms)) for name, arms in gaps.items()})
    model = ZeroShotModel(**ROLES).fit(TABLE, y)
    table = model.predict_table(TABLE)
    assert model.unmeasured_ == gaps
    assert error(table["endurance_pred"]) < 0.25 * error(Y.mean())
    for name, least in (("fit", 0.8), ("grade", 0.55)):
        assert (table[f"{name}_pred"] == truth[name])[y[name].isna()].mean() > least
        np.testing.assert_allclose(table.filter(like=f"{name}_prob").sum(axis=1), 1)
    shares = model.group_means(TABLE, y).set_index(["target", "group"]).loc["fit=yes"]
    for arm in gaps["fit"]:
        assert shares.lower[arm] <= (truth["fit"][TABLE["arm"] == arm] == "yes").mean() <= shares.upper[arm]
    grades = model.group_means(TABLE, y).query("group == 'exercise' and target.str.startswith('grade')")
    assert (grades["lower"] > 0).all() and (grades["upper"] < 0.9).all()
    found = model.effects(TABLE, y).query("group == 'diet' and target == 'fit=yes'")
    assert found["measure"].tolist() == ["difference", "risk ratio", "odds ratio"]
    assert (found["upper_if_valid"] < [0, 1, 1]).all() and (found["lower"] > [-1, 0, 0]).all()


def test_two_groups_are_enough(model):
    table = TABLE.assign(arm=np.where(HIDDEN, "diet", "other"))
    row = diet(clone(model).fit(table, Y), table)
    assert row.lower < ACTUAL[HIDDEN].mean() < row.upper < Y.mean()


def test_change_and_increase_from_baseline():
    roles = ROLES | {"baseline": ROLES["baseline"] | {"endurance": "before"}}
    table = TABLE.assign(before=TABLE["grip_pre"] * 0.5 + 16 + TABLE["age"] % 3)
    change = ZeroShotRegressor(**roles, outcome="change").fit(table, Y)
    assert abs(change.predict(table)[HIDDEN].mean() - (ACTUAL - table["before"])[HIDDEN].mean()) < 2
    increased = ZeroShotClassifier(**roles, outcome="increased").fit(table, Y)
    assert increased.classes_.tolist() == [0, 1]
    assert (increased.predict(table) == (table["before"] < ACTUAL))[HIDDEN].mean() > 0.75


def test_a_reference_group_sets_the_scale_and_not_the_answer(model):
    scaled = clone(model).set_params(reference_group="control").fit(TABLE, Y)
    control = Y[TABLE["arm"] == "control"]
    assert (scaled.targets_[0].center, scaled.targets_[0].scale) == pytest.approx((control.mean(), control.std(ddof=0)))
    np.testing.assert_allclose(scaled.predict(TABLE), model.predict(TABLE), atol=0.5)


@pytest.mark.parametrize(
    ("table", "roles", "reason"),
    [
        (TABLE.assign(arm="diet"), {}, "one group only"),
        (TABLE.assign(**{name: TABLE[name].mask(HIDDEN) for name in ROLES["post"]}), {}, "No post measure.*'diet'"),
        (TABLE, {"post": [*ROLES["post"], "endurance"]}, "'endurance' is a target and also an input"),
        (TABLE, {"tasks": ["age"]}, "no column 'age'"),
    ],
)
def test_impossible_studies_are_refused_with_the_reason(table, roles, reason):
    with pytest.raises(InputError, match=reason):
        ZeroShotRegressor(**ROLES | roles).fit(table, Y)


def test_differences_are_from_the_control_where_one_is_named(model):
    pooled = model.group_means(TABLE, Y).set_index("group")
    means = copy(model).set_params(control="control").group_means(TABLE, Y, level=0.95).set_index("group")
    np.testing.assert_allclose(
        means["difference"].drop("control"), (means["mean"] - means["mean"]["control"]).drop("control")
    )
    assert np.isnan(means["difference"]["control"]) and np.isnan(means["measured_mean"]["diet"])
    assert pooled["measured_mean"]["both"] == pytest.approx(Y[TABLE["arm"] == "both"].mean())
    welch = stats.ttest_ind(
        Y[TABLE["arm"] == "both"], Y[TABLE["arm"] == "control"], equal_var=False
    ).confidence_interval()
    np.testing.assert_allclose(
        means.loc["both", ["difference_lower", "difference_upper"]].astype(float), welch, atol=0.05
    )
    women = TABLE["sex"] == "female"
    pd.testing.assert_frame_equal(model.group_means(TABLE, Y, where=women), model.group_means(TABLE[women], Y[women]))
    with pytest.raises(InputError, match="Unknown group 'placebo'"):
        clone(model).set_params(control="placebo").fit(TABLE, Y)


def test_weights_are_relative_and_a_row_of_weight_zero_has_no_influence(model):
    junk = TABLE[:9].assign(id=list("abcdefghi"), arm="stray", sex="other", age=999, grip_post=-1e6, endurance=1e4)
    table, weights = pd.concat([junk, TABLE], ignore_index=True), np.repeat([0, 7], [9, len(TABLE)])
    weighted = clone(model).fit(table, table["endurance"], sample_weight=weights)
    pd.testing.assert_frame_equal(weighted.predict_table(TABLE), model.predict_table(TABLE))
    with pytest.raises(InputError, match="sample_weight must be 240 finite numbers"):
        clone(model).fit(TABLE, Y, sample_weight=-np.ones(240))


def test_weights_move_the_fit_as_they_move_least_squares(model):
    heavy, x = TABLE.index % 2 == 0, TABLE.filter(regex="_p|age").assign(constant=1).to_numpy()
    y, weights = Y + np.where(heavy, 5, -5), np.where(heavy, 4.0, 1.0)
    slopes = np.linalg.lstsq((x * weights[:, None] ** 0.5)[~HIDDEN], (y * weights**0.5)[~HIDDEN])[0]
    found = clone(model).fit(TABLE, y, sample_weight=weights).predict(TABLE)
    assert abs(found - x @ slopes)[~HIDDEN].mean() < 1 < 2.5 < (found - model.predict(TABLE)).mean()
