"""Completed tables, pooled by Rubin's rules as an analyst would pool them."""

import io
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

from ctlmeta import InputError, ZeroShotModel, load
from ctlmeta.core.zeroshot.imputation import balanced
from ctlmeta.data.simulation import simulate_trial
from ctlmeta_cli.main import app

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")

TABLE, STUDY, TRUTH = simulate_trial()
ROLES = {name: STUDY[name] for name in ("id", "group", "pre", "post", "baseline")} | {"control": "control"}
DIET = TABLE["arm"] == "diet"


def fitted(table):
    return ZeroShotModel(**ROLES).fit(table, table["endurance"])


def pooled(long, values, arm="diet", control="control"):
    """The difference of two means, and its 95% limits."""
    each = (1.0 * values)[long[".imp"] > 0].groupby([long["arm"], long[".imp"]]).agg(["mean", "sem", "size"])
    own, other = each.loc[arm], each.loc[control]
    estimates, m, freedom = own["mean"] - other["mean"], len(own), (own["size"] + other["size"]).iloc[0] - 2
    between = (1 + 1 / m) * estimates.var()
    total = (own["sem"] ** 2 + other["sem"] ** 2).mean() + between
    observed = (freedom + 1) / (freedom + 3) * freedom * (1 - between / total)
    freedom = 1 / ((between / total) ** 2 / (m - 1) + 1 / observed)
    return np.array([estimates.mean(), *stats.t.interval(0.95, freedom, estimates.mean(), total**0.5)])


def assert_close(found, row, share):
    ours = row.filter(like="difference").to_numpy(float)
    np.testing.assert_allclose(found, ours, atol=share * (ours[2] - ours[1]))


@pytest.fixture(scope="module")
def model():
    return fitted(TABLE)


def test_the_layout_is_that_of_mice_and_measured_values_stay(model):
    table = TABLE.set_axis(TABLE["id"].to_numpy()).rename(columns={"endurance": "Endurance"})
    long = model.impute(table, m=3)
    assert list(long) == [".imp", ".id", *table]
    assert long[".imp"].tolist() == np.repeat(range(4), 240).tolist() and long[".id"].tolist() == [*range(1, 241)] * 4
    for number, part in long.groupby(".imp"):
        part = part.iloc[:, 2:].set_axis(table.index)
        assert part["Endurance"].notna().all() == (number > 0)
        pd.testing.assert_frame_equal(part.assign(Endurance=part["Endurance"].mask(DIET.to_numpy())), table)
    assert long.equals(model.impute(table, table["Endurance"], 3))
    assert not long.equals(copy(model).set_params(random_state=1).impute(table, m=3))


@pytest.mark.parametrize("m", [5, 20])
def test_rubins_interval_is_the_models(model, m):
    long = model.impute(TABLE, m=m)
    assert_close(pooled(long, long["endurance"]), model.group_means(TABLE, TABLE["endurance"], 0.95).iloc[2], 0.02)


def test_draws_spread_as_people_do_and_follow_their_measures(model):
    drawn = model.impute(TABLE).query("`.imp` > 0")["endurance"].to_numpy().reshape(20, -1)[:, DIET]
    actual, measure = TRUTH["endurance"][DIET], TABLE["step_test_post"][DIET]
    assert drawn.std(axis=1).mean() == pytest.approx(actual.std(), rel=0.12)
    assert np.corrcoef(measure, drawn)[0, 1:].mean() == pytest.approx(actual.corr(measure), abs=0.1)


def test_a_floor_holds_without_raising_the_mean_and_dropouts_are_filled():
    table = TABLE.assign(endurance=(TABLE["endurance"] - 26).clip(0).mask(TABLE.index % 7 == 0))
    long = (model := fitted(table)).impute(table)
    assert long["endurance"][240:].min(skipna=False) == 0
    for place, arm in ((2, "diet"), (3, "exercise")):
        row = model.group_means(table, table["endurance"], 0.95).iloc[place]
        assert_close(pooled(long, long["endurance"], arm), row, 0.05)


def test_labels_keep_their_type_and_rubins_interval_for_a_share_is_the_models():
    table = TABLE.assign(endurance=pd.cut(TABLE["endurance"], [0, 29, 99], labels=["low", "high"]))
    long = (model := fitted(table)).impute(table)
    assert long["endurance"].dtype == table["endurance"].dtype
    row = model.group_means(table, table["endurance"], 0.95).iloc[2]
    assert_close(pooled(long, long["endurance"] == row["target"].split("=")[1]), row, 0.05)


def test_a_change_gets_a_column_of_its_own():
    table = TABLE.assign(before=TABLE["grip_pre"] * 0.5 + 16 + TABLE["age"] % 3)
    roles = ROLES | {"baseline": ROLES["baseline"] | {"endurance": "before"}, "outcome": "change"}
    last = ZeroShotModel(**roles).fit(table, table["endurance"]).impute(table, m=2)[-240:].reset_index()
    assert last["endurance"].equals(table["endurance"]) and last["endurance_change"].notna().all()
    assert last["endurance_change"].mask(DIET).equals(table["endurance"] - table["before"])


def test_a_model_of_format_1_imputes_and_asks_for_a_refit_to_rank_measures():
    folder = Path(__file__).parents[1] / "fixtures/format-1"
    model = load(folder / "zeroshot.ctlm")
    assert model.impute(TABLE.assign(fit=np.nan), m=2)[["endurance", "fit"]][240:].notna().all(axis=None)
    with pytest.raises(InputError, match="Train it again"):
        model.worth_collecting(TABLE)


def test_a_new_study_needs_no_outcome_column(model):
    new = simulate_trial(seed=1).table.drop(columns="endurance").replace({"arm": {"both": "drug"}})
    long = model.impute(new, new_study=True)
    row = model.for_new_study(new).group_means(new, level=0.95).set_index("group").loc["drug"]
    assert long["endurance"].isna().tolist() == (long[".imp"] == 0).tolist()
    assert_close(pooled(long, long["endurance"], "drug"), row, 0.1)


def test_shared_draws_have_exact_moments():
    drawn = balanced(np.random.default_rng(0).normal(size=(5, 7)))
    np.testing.assert_allclose([drawn.mean(axis=0), drawn.var(axis=0, ddof=1)], [[0] * 7, [1] * 7], atol=1e-12)
    np.testing.assert_allclose(np.cov(drawn[:, :4].T), np.eye(4), atol=1e-12)


@pytest.mark.parametrize(
    ("table", "settings", "reason"),
    [
        (TABLE, {"m": 1}, "from 2 to 1,000"),
        (TABLE, {"m": 2.5}, "not 2.5"),
        (TABLE, {"control": "placebo"}, "Unknown group 'placebo'"),
        (TABLE, {"new_study": True}, "no measured arm"),
        (TABLE.drop(columns="endurance"), {}, "lacks 'endurance'"),
        (TABLE.assign(**{".imp": 0}), {}, "already has '.imp'"),
    ],
)
def test_mistakes_are_named(model, table, settings, reason):
    with pytest.raises(InputError, match=reason):
        model.impute(table, **settings)


def test_the_command_writes_what_python_gives_and_overwrites_no_input(model, tmp_path):
    model.save(file := tmp_path / "model.ctlm")
    TABLE.assign(note="=1+1").to_csv(data := tmp_path / "data.csv", index=False)
    written = pd.read_csv(io.StringIO(CliRunner().invoke(app, ["impute", str(file), str(data), "-m", "3"]).stdout))
    assert set(written.pop("note")) == {"'=1+1"}
    pd.testing.assert_frame_equal(written, model.impute(TABLE, m=3), check_dtype=False)
    assert CliRunner().invoke(app, ["impute", str(file), str(data), "-o", str(data)]).exit_code == 2
