import numpy as np
import pytest

from ctlmeta import ZeroShotRegressor
from ctlmeta.data.simulation import simulate_trial
from ctlmeta.estimators.zeroshot import tuning

TABLE, STUDY, TRUTH = simulate_trial()
# Every task rises with the target, as the published method assumes.
ROLES = {"group": "arm", "pre": STUDY["pre"], "post": ["grip_post", "step_test_post", "lung_volume_post"]}
HIDDEN, Y = (TABLE["arm"] == "diet").to_numpy(), TABLE["endurance"]


def level_error(model):
    return abs((model.predict_under(TABLE, "diet") - TRUTH["endurance"])[HIDDEN].mean())


@pytest.mark.slow
def test_reptile_learns_the_level_that_the_base_learner_alone_cannot():
    alone = ZeroShotRegressor(**ROLES, recipe="paper", meta_iterations=0).fit(TABLE, Y)
    paper = ZeroShotRegressor(**ROLES, recipe="paper").fit(TABLE, Y)
    assert level_error(paper) < 0.5 * level_error(alone)
    assert 0 < alone.embeddings_.loc["diet"].abs().max() < 0.1
    np.testing.assert_allclose(paper.predict(TABLE)[HIDDEN], paper.predict_under(TABLE, "diet")[HIDDEN])


@pytest.mark.slow
def test_the_settings_of_the_appendix_reach_the_learner():
    settings = {"width": [12, 6, 4], "embedding_size": 16, "activation": "relu", "optimizer": "adam", "l1": 1e-4}
    settings |= {"scaling": "normalize", "tasks_per_iteration": 2, "shots": 5, "inner_steps": 2, "dropout": 0.05}
    model = ZeroShotRegressor(**ROLES, recipe="paper", **settings).fit(TABLE, Y)
    layers = model.model_.meta.params["params"]
    assert [layers[f"NormalizedDense_{n}"]["kernel"].shape[2:] for n in range(4)] == [(6, 12), (12, 6), (6, 4), (20, 1)]
    assert level_error(model) < 0.6 * (Y.mean() - TRUTH["endurance"][HIDDEN].mean())


def test_the_ctl_learner_gives_coefficients_that_reproduce_its_predictions():
    model = ZeroShotRegressor(**ROLES, learner="ctl").fit(TABLE, Y)
    theta = model.coefficients(TABLE, "diet")
    x = TABLE.assign(**{"sex=male": TABLE["sex"] == "male", "intercept": 1})[theta.columns].astype(float)
    np.testing.assert_allclose((theta * x).sum(axis=1), model.predict_under(TABLE, "diet"), rtol=1e-6)
    assert theta["grip_pre"].mean() > 0 > theta["resting_pulse_pre"].mean()
    assert level_error(model) < 2.5


def test_tuning_hides_measured_groups_and_keeps_the_best(monkeypatch):
    monkeypatch.setattr(tuning, "SPACE", {"l2": [30.0], "epsilon": [0.25, 0.75]})
    lessons, fit_meta = [], tuning.fit_meta
    monkeypatch.setattr(tuning, "fit_meta", lambda *given: lessons.append(given[2]) or fit_meta(*given))
    model = ZeroShotRegressor(**ROLES, recipe="paper", tune=2).fit(TABLE, Y)
    assert model.tuning_["l2"].tolist() == [pytest.approx(0.001), 30, 30]
    assert model.tuning_["score"].is_monotonic_increasing
    groups = np.array(model.groups_)[lessons[0].people.group]
    seen = sorted(sorted(set(groups[known])) for known in lessons[0].weights.T > 0)
    assert seen == [["both", "control"], ["both", "exercise"], ["control", "exercise"]]
    assert not lessons[0].y[lessons[0].weights == 0].any()


@pytest.mark.filterwarnings("ignore:.*(training mean|missing)")
def test_the_tuned_threshold_and_tasks_are_those_of_the_final_fit(monkeypatch):
    monkeypatch.setattr(tuning, "SPACE", {})
    monkeypatch.setattr(tuning, "PAPER_SPACE", {"tasks": ["pearson"], "task_share": [0.5], "max_missing": [0.1]})
    monkeypatch.setattr(tuning, "_score", lambda draws, options, plan, lessons, splits: lessons.people.pre.shape[1])
    table = TABLE.assign(gappy=np.where(np.arange(len(TABLE)) % 2, np.cos(np.arange(len(TABLE))), np.nan))
    model = ZeroShotRegressor(**ROLES | {"pre": [*ROLES["pre"], "gappy"]}, recipe="paper", tune=1).fit(table, Y)
    assert model.tuning_[["tasks", "score"]].to_numpy().tolist() == [["pearson", 6], ["all", 7]]
    assert "gappy" not in model.input_columns_
    assert len(model.tasks_["endurance"]) == 2
