"""Which rows are held out. No model is fitted here."""

import numpy as np
import pandas as pd
import pytest

from ctlmeta import CTLModel, DataWarning, InputError, ZeroShotModel
from ctlmeta.data.simulation import simulate_cohort, simulate_trial
from ctlmeta.data.targets.number import Number
from ctlmeta.evaluation import evaluate
from ctlmeta.evaluation.splits.problem import Problem
from ctlmeta.evaluation.splits.protocols import choose_protocol

COHORT = simulate_cohort(120).table.assign(person=np.arange(120) // 3, site=np.arange(120) // 40)
TRIAL = simulate_trial(120).table


def ctl(**settings):
    return CTLModel(predictors="x*", context="c*", **settings)


def zero_shot(**settings):
    return ZeroShotModel(group="arm", pre="*_pre", post="*_post", **settings)


def protocol(model, table, y, **given):
    ways = dict.fromkeys(("folds", "repeats", "split", "site", "never_hold_out")) | given
    return choose_protocol(Problem.of(model, table, y), np.random.default_rng(0), **ways)


def test_folds_keep_subjects_whole_and_share_out_a_rare_class():
    rare = COHORT["person"] < 5
    splits = protocol(ctl(subject="person"), COHORT, rare).splits
    assert (sum(split.test for split in splits) == 2).all()
    assert not np.array_equal(splits[0].test, splits[5].test)
    for split in splits:
        assert not set(COHORT["person"][split.train]) & set(COHORT["person"][split.test])
        assert rare[split.test].sum() == 3


def test_a_share_is_stratified():
    y = np.arange(120) < 20
    (split,) = protocol(ctl(), COHORT, y, split=0.25).splits
    assert (split.test.sum(), y[split.test].sum()) == (30, 5)


def test_a_subject_seen_at_two_sites_is_not_trained_on():
    with pytest.warns(DataWarning, match="both sides"):
        splits = protocol(ctl(subject="person"), COHORT, COHORT["y"], site="site", never_hold_out=2).splits
    assert [split.name for split in splits] == ["0", "1"]
    assert np.flatnonzero(splits[0].train).min() == 42


def test_unmeasured_kept_and_reference_groups_are_not_held_out():
    def names(model, **given):
        return [split.name for split in protocol(model, TRIAL, TRIAL["endurance"], **given).splits]

    assert names(zero_shot()) == ["both", "control", "exercise"]
    assert names(zero_shot(reference_group="control"), never_hold_out=["both"]) == ["exercise"]


def test_outcomes_are_scored_as_the_model_defines_them():
    table = TRIAL.assign(endurance=TRIAL["endurance"].fillna(-99))
    model = zero_shot(baseline={"endurance": "grip_pre"}, outcome="change", missing=[-99])
    change = (TRIAL["endurance"] - TRIAL["grip_pre"]).to_numpy()
    np.testing.assert_array_equal(Problem.of(model, table, table["endurance"]).outcomes[0].values, change)
    (increased,) = Problem.of(model.set_params(outcome="increased"), table, table["endurance"]).outcomes
    assert increased.kind == "binary"
    np.testing.assert_array_equal(increased.values, np.where(np.isnan(change), np.nan, change > 0))


def test_a_target_keeps_its_kind_in_a_fold_that_lacks_a_value():
    y = pd.DataFrame({"count": [2, *[0, 1] * 59, 0]})
    problem = Problem.of(ctl(), COHORT, y)
    assert problem.fresh(list(problem.outcomes)).plain_targets(COHORT[1:], y[1:]) == (Number("count"),)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"folds": 1}, "folds must be"),
        ({"folds": 3, "site": "site"}, "Choose one"),
        ({"split": "site"}, "train or test"),
        ({"split": 1.5}, "between 0 and 1"),
        ({"site": "site", "never_hold_out": [0, 1, 2]}, "can be held out"),
        ({"site": "site", "never_hold_out": "Leeds"}, "no 'Leeds'"),
        ({"baselines": "random forrest"}, "Did you mean 'random forest'"),
        ({"by": "id"}, "120 levels"),
        ({"level": 90}, "between 0 and 1"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(InputError, match=message):
        evaluate(ctl(), COHORT, COHORT["y"], **given)


def test_one_measured_group_cannot_be_evaluated():
    with pytest.raises(InputError, match="measured in 'both' only"):
        evaluate(zero_shot(), TRIAL, TRIAL["endurance"].where(TRIAL["arm"] == "both"))
