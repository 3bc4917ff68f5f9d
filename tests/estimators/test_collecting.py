"""Which post measures are worth collecting."""

import numpy as np
import pytest

from ctlmeta import InputError, ZeroShotRegressor, explain
from ctlmeta.data.simulation import simulate_trial
from ctlmeta.report.text.groups import collecting_tables

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")


def planted(rows, seed):
    """Two real measures, a copy of one in other units, and noise."""
    table, study, truth = simulate_trial(rows, seed=seed)
    noise = np.random.default_rng(seed).normal(size=rows)
    return table.assign(resting_pulse_post=2.2 * table["grip_post"], lung_volume_post=noise), study, truth


TABLE, STUDY, _ = planted(240, 0)
ROLES = {name: STUDY[name] for name in ("id", "group", "pre", "post", "baseline")}


@pytest.fixture(scope="module")
def model():
    return ZeroShotRegressor(**ROLES).fit(TABLE, TABLE["endurance"])


def test_a_copy_and_noise_add_nothing(model):
    steps = model.worth_collecting(TABLE)
    assert "step_test_post" in set(steps["measure"][1:3]) and "lung_volume_post" in set(steps["measure"][3:])
    assert steps["clear"].tolist() == [False, True, True, False, False]
    assert steps["error"][0] > 1.15 * steps["error"][2] and steps["error"][2] < 1.01 * steps["error"][4]
    row = model.group_means(TABLE).set_index("group").loc["diet"]
    assert np.isnan(steps["width"][0]) and steps["width"][4] == pytest.approx(row.upper - row.lower, rel=1e-3)


def test_the_steps_are_what_refits_give_on_new_people(model):
    steps, (new, _, truth) = model.worth_collecting(TABLE), planted(8000, 1)
    for count in (1, 2):
        refit = ZeroShotRegressor(**ROLES, tasks=list(steps["measure"][1 : count + 1])).fit(TABLE, TABLE["endurance"])
        row = refit.group_means(TABLE).set_index("group").loc["diet"]
        error = (refit.predict(new) - truth["endurance"])[new["arm"] == "diet"].std()
        assert steps["error"][count] == pytest.approx(error, rel=0.12)
        assert steps["width"][count] == pytest.approx(row.upper - row.lower, rel=0.2)


def test_the_rest_are_lumped_and_explain_shows_the_steps(model):
    steps, result = model.worth_collecting(TABLE, most=1), explain(model, TABLE)
    listed = result.to_dict()["groups"]["collecting"]
    assert steps["count"].tolist() == [0, 1, 4] and steps["error"][2] == listed[-1]["error"]
    (table,) = collecting_tables(result.groups.collecting)
    assert [row[1].endswith("(no clear gain)") for row in table.rows] == [False, False, False, True, True]
    with pytest.raises(InputError, match="1 or more"):
        model.worth_collecting(TABLE, most=0)
