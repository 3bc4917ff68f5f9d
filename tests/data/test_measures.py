import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ctlmeta import DataWarning, InputError
from ctlmeta.core.folds import deal_with
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.targets.number import Number
from ctlmeta.data.trials.measures import Groups, Measures, compare_levels
from ctlmeta.data.trials.roles import find_roles
from ctlmeta.data.trials.tasks import task_names
from ctlmeta.estimators.zeroshot.planning import plan_of, with_ranking
from ctlmeta.options import ZeroShotOptions

RNG = np.random.default_rng(0)
Y, HEIGHT, MALE = RNG.normal(size=300), RNG.normal(170, 9, 300), np.arange(300) // 2 % 2
TABLE = pd.DataFrame(
    {
        "arm": np.arange(300) % 2,
        "sex": MALE,
        "height": HEIGHT,
        "weight": RNG.normal(size=300) + 2 * MALE,
        "falls": -Y + 0.5 * RNG.normal(size=300),
        "curves": Y**2 + 0.1 * RNG.normal(size=300),
        "faint": 0.4 * Y + RNG.normal(size=300),
        "height_after": HEIGHT + RNG.normal(0, 0.3, 300),
    }
)


def prepared(table=TABLE, **settings):
    options = ZeroShotOptions(
        **{"group": "arm", "pre": ["sex", "height", "weight"], "post": ["falls", "curves", "faint"]} | settings
    )
    roles, groups = find_roles(options, table, ["y"]), Groups.of(table["arm"], exact=False)
    measures = Measures.fit(table, roles, groups, [], options.max_missing, np.arange(300), Y[:, None])
    return options, measures, measures.people(table)


def tasks_of(**settings):
    options, measures, people = prepared(**settings)
    rows = np.arange(300)
    plan = plan_of(options, measures, people, (Number("y"),), Y[:, None], Persons(rows, rows))
    tasks = with_ranking(plan, options, people, Y[:, None]).tasks
    values = tasks.values(people)
    return task_names(measures, tasks), values, tasks.choose(values, Y[:, None], np.ones((300, 1)))


def chosen(**settings):
    names, _, found = tasks_of(**settings)
    return np.array(names)[found.used[0]].tolist()


def test_task_selection():
    assert chosen() == ["falls", "curves", "faint"]
    assert chosen(tasks="pearson", task_share=0.6) == ["falls", "faint"]
    assert chosen(tasks="mutual_information", task_share=0.6) == ["falls", "curves"]
    assert chosen(tasks=["faint"]) == ["faint"]
    with pytest.warns(DataWarning, match="unchanged by treatment: 'height_after'"):
        assert chosen(post=["falls", "height_after"]) == ["falls"]


def test_a_small_shift_in_a_stable_measure_keeps_it_as_a_task():
    table = TABLE.assign(height_after=TABLE["height_after"] + 0.5 * TABLE["arm"])
    assert chosen(table=table, post=["falls", "height_after"]) == ["falls", "height_after"]


def test_change_scores_are_post_minus_baseline():
    names, values, found = tasks_of(baseline={"faint": "weight"})
    assert names[-1] == "faint (change)"
    np.testing.assert_allclose(values[:, -1], stats.zscore(TABLE["faint"] - TABLE["weight"]), atol=1e-9)
    assert found.correlation[0, 0] == pytest.approx(stats.pearsonr(Y, TABLE["falls"])[0])


def test_residuals_remove_only_differences_that_a_t_test_finds():
    plain, adjusted = prepared()[2].pre, prepared(residualize=["sex"])[2].pre
    p_values = compare_levels(MALE, 2, plain[:, 1:])[1]
    np.testing.assert_allclose(p_values, stats.ttest_ind(plain[MALE == 0, 1:], plain[MALE == 1, 1:]).pvalue)
    assert p_values[1] < 0.05 < p_values[0]
    np.testing.assert_array_equal(adjusted[:, :2], plain[:, :2])
    np.testing.assert_allclose([adjusted[sex == MALE, 2].mean() for sex in (0, 1)], 0, atol=1e-9)


def test_the_missingness_threshold_drops_and_the_mean_fills():
    table = TABLE.assign(
        height=TABLE["height"].mask(np.arange(300) < 200), weight=TABLE["weight"].mask(np.arange(300) < 30)
    )
    with pytest.warns(DataWarning, match="50% missing: 'height'"):
        _, measures, people = prepared(table, max_missing=0.5)
    assert measures.pre.columns == ("sex", "weight")
    assert not people.pre[:30, 1].any()


@pytest.mark.parametrize("days", [[3, 1, 2, 1, 2, 4], [f"2024-02-0{day}" for day in (3, 1, 2, 1, 2, 4)]])
def test_diary_features_stay_within_a_subject_and_never_bring_in_the_target(days):
    steps = np.array([35.0, 10, 20, 100, 220, 400])
    table = pd.DataFrame(
        {"who": list("aaabbb"), "day": days, "arm": [0, 1] * 3, "steps": steps, "mood": steps % 7, "y0": steps % 9}
    )
    options = ZeroShotOptions(
        group="arm", pre=["steps"], post=["mood"], baseline={"y": "y0"}, subject="who", time="day"
    )
    roles = find_roles(options, table, ["y"])
    extended = roles.diary.extend(table)
    np.testing.assert_array_equal(extended["steps (previous day)"], [20, np.nan, 10, np.nan, 100, np.nan])
    np.testing.assert_array_equal(extended["steps (less next day)"], [np.nan, -10, -15, -120, np.nan, np.nan])
    assert roles.post == ["mood", "mood (less previous day)"]
    assert [name for name in roles.pre if "next" in name] == ["steps (next day)", "steps (less next day)"]
    with pytest.raises(InputError, match="one row for each subject and time"):
        roles.diary.extend(table.assign(who="a"))


def test_folds_keep_subjects_whole_and_spread_a_rare_class():
    subjects, rare = np.arange(120) // 3, np.arange(120) < 15
    fold = deal_with(RNG, subjects, rare)
    assert (pd.Series(fold).groupby(subjects).nunique() == 1).all()
    assert np.bincount(fold[rare]).tolist() == [3] * 5
    assert np.bincount(fold).tolist() == [24] * 5
