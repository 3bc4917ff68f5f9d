"""Tables as they really come: with codes, extremes, other units, other libraries and other orders."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from typer.testing import CliRunner

from ctlmeta import CTLRegressor, InputError, ZeroShotRegressor, evaluate, explain, load
from ctlmeta.data.simulation import simulate_trial
from ctlmeta_cli.main import app

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")

SLOPES = pd.Series({"sodium": 0.5, "marker": 2.0, "statin": -3.0})
MODEL = CTLRegressor(predictors=list(SLOPES.index), context=["age"])
TRIAL = simulate_trial(60).table
ZERO_SHOT = ZeroShotRegressor(group="arm", pre=["age", "sex", "*_pre"], post=["*_post"])


def ward(seed, extremes=()):
    rng = np.random.default_rng(seed)
    marker = np.append(extremes, rng.uniform(0.01, 0.05, 160 - len(extremes)))
    table = pd.DataFrame({"sodium": rng.normal(140, 4, 160).round(), "marker": marker})
    table = table.assign(statin=rng.integers(2, size=160), age=rng.integers(40, 85, 160))
    return table.assign(y=table[SLOPES.index] @ SLOPES + 0.5 * rng.normal(size=160))


TABLE, NEW = ward(0), ward(1)


def fit(table, **settings):
    return clone(MODEL).set_params(**settings).fit(table, table["y"])


@pytest.fixture(scope="module")
def model():
    return fit(TABLE)


def coded(table, name, code):
    return table.assign(**{name: table[name].mask(table.index < 12, code)})


@pytest.mark.parametrize(("name", "code"), [("statin", 9), ("age", 888), ("y", -1)])
def test_a_code_is_refused_and_either_line_settles_it(name, code):
    table = coded(TABLE, name, code)
    for attempt in (fit, lambda rows: evaluate(MODEL, rows, rows["y"])):
        with pytest.raises(InputError, match=f"'{name}' has {code}, which looks like a code"):
            attempt(table)
    blank = fit(coded(TABLE, name, np.nan)).predict(NEW)
    np.testing.assert_array_equal(fit(table, missing={name: [code]}).predict(NEW), blank)
    assert abs(fit(table, real={name: [code]}).predict(table) - table["y"]).mean() < 12


def test_a_code_in_rows_to_predict_or_score_is_refused(model):
    with pytest.raises(InputError, match="'statin' has 9"):
        model.predict(coded(NEW, "statin", 9)[:1])
    with pytest.raises(InputError, match="'y' has 999"):
        model.score(NEW, coded(NEW, "y", 999)["y"])


def test_an_arm_filled_with_zeros_is_refused():
    with pytest.raises(InputError, match="'endurance' has 0, which fills the group 'diet'"):
        clone(ZERO_SHOT).fit(TRIAL, TRIAL["endurance"].fillna(0))


@pytest.mark.parametrize("extremes", [[3, 6, 8, 12], [7], [300, 500]])
def test_real_extremes_keep_their_slope(extremes):
    table = ward(2, extremes)
    fitted = fit(table)
    assert fitted.coefficients(table)["marker"].mean() == pytest.approx(2, rel=0.15)
    further = ward(3, 2 * np.array(extremes))[: len(extremes)]
    np.testing.assert_allclose(fitted.predict(pd.concat([further, NEW]))[: len(further)], further["y"], rtol=0.1)


@pytest.mark.parametrize("slips", [1, 4])
def test_slips_of_the_pen_do_not_flatten_a_slope(slips):
    table = TABLE.assign(sodium=TABLE["sodium"].mask(TABLE.index < slips, 10 * TABLE["sodium"]))
    assert fit(table).coefficients(table)["sodium"].mean() > 0.15 + 0.15 * (slips == 1)


def test_slips_in_the_outcome_are_pulled_in_and_extremes_that_an_input_explains_are_not():
    slips = TABLE.assign(y=TABLE["y"].mask(TABLE.index < 3, TABLE["y"] * [10, 11, 12, *[1] * 157]))
    assert fit(slips).score(NEW, NEW["y"]) > 0.8
    rare = TABLE.assign(statin=1 * (TABLE.index < 4), y=slips["y"])
    assert fit(rare).predict(rare)[:4].mean() == pytest.approx(rare["y"][:4].mean(), rel=0.2)


def test_an_interval_reaches_the_line_past_the_training_range(model):
    far = NEW[:1].assign(sodium=185.0)
    lower, upper = model.predict_interval(far)[0]
    assert model.predict(far)[0] < (far[SLOPES.index] @ SLOPES).item() - 5
    assert lower < (far[SLOPES.index] @ SLOPES).item() < upper


def test_other_units_are_refused_in_new_rows_upstreams_and_test_tables(model):
    months, mmol = NEW.assign(age=12 * NEW["age"]), NEW.assign(y=NEW["y"] / 18)
    with pytest.raises(InputError, match="'age' seems to be in other units"):
        model.predict(months)
    with pytest.raises(InputError, match=r"'age' seems .* in the upstream 'far'"):
        fit(months, upstream={"far": model})
    with pytest.raises(InputError, match=r"'y' seems .* in the upstream 'far'"):
        fit(mmol, upstream={"far": model})
    for test in (months, mmol):
        with pytest.raises(InputError, match=r"With 'test' held out: .* other units"):
            evaluate(MODEL, TABLE, TABLE["y"], test=(test, test["y"]))


def test_the_flags_that_a_refusal_names_work(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.ctlm")
    coded(NEW, "statin", 9).assign(age=12 * NEW["age"]).to_csv("new.csv", index=False)
    results = [
        CliRunner().invoke(app, f"predict model.ctlm new.csv {flags}")
        for flags in ("", '--real "statin=9"', '--real "statin=9" --same-units "age"')
    ]
    assert [each.exit_code for each in results] == [2, 2, 0]
    assert '\n  real:    --real "statin=9"' in results[0].stderr and '--same-units "age"' in results[1].stderr


def test_predictions_and_intervals_keep_to_the_possible_range():
    share = 1 / (1 + np.exp(0.9 * (70 - TABLE["y"])))
    for table, settings, most in [(TABLE.assign(y=share), {}, 1), (TABLE.assign(y=27 * share), {"y": [0, 27]}, 27)]:
        found = fit(table, bounds=settings).predict_table(NEW, level=0.99)
        assert (found.min(axis=None), found.max(axis=None)) == (0, most)


@pytest.mark.parametrize("frame", [pl.from_pandas, pa.Table.from_pandas, lambda table: table.to_records(index=False)])
def test_other_tables_are_matched_by_name(model, frame):
    given = frame(TABLE)
    fitted = clone(MODEL).fit(given, given["y"])
    np.testing.assert_array_equal(fitted.predict(frame(NEW.iloc[:, ::-1])), model.predict(NEW))


@pytest.mark.parametrize("index", [np.arange(160), np.arange(160) // 4, [f"P{n}" for n in range(160)]])
def test_values_in_another_order_are_refused(model, index):
    table = TABLE.set_axis(index)
    shuffled = table.sample(frac=1, random_state=0)["y"]
    for name, attempt in {
        "y": lambda: clone(MODEL).fit(table, shuffled),
        "sample_weight": lambda: clone(MODEL).fit(table, table["y"], shuffled),
        "y ": lambda: model.score(table, shuffled),
        "sample_weight ": lambda: model.score(table, table["y"], shuffled),
        "y  ": lambda: explain(model, table, shuffled),
        "y   ": lambda: evaluate(MODEL, table, shuffled),
    }.items():
        with pytest.raises(InputError, match=f"^{name.strip()} has the table's row labels in another order"):
            attempt()


def test_outcomes_indexed_by_an_id_column_must_follow_it():
    table = TABLE.assign(code=[f"P{n}" for n in range(160)])
    with pytest.raises(InputError, match="another order"):
        clone(MODEL).fit(table, table.set_index("code")["y"].sort_index())


@pytest.mark.parametrize("name", ["patient_id", "StudyID"])
def test_people_are_told_apart_by_a_repeating_index(name):
    table = TABLE.set_axis(pd.Index(np.arange(160) // 4, name=name))
    assert evaluate(MODEL, table, table["y"], repeats=1, baselines=[]).counts["subjects"] == 40


def test_an_array_or_a_reset_index_goes_by_position(model):
    shuffled = NEW.sample(frac=1, random_state=0)
    assert model.score(shuffled.to_numpy(), shuffled["y"]) > 0.9
    assert model.score(shuffled[:99], shuffled["y"][:99].reset_index(drop=True)) > 0.9


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_serves_as_a_seed(generator, tmp_path):
    first, again, other = (fit(TABLE, random_state=generator(seed)) for seed in (1, 1, 2))
    assert (first.predict(NEW) == again.predict(NEW)).all() and (first.predict(NEW) != other.predict(NEW)).any()
    first.save(tmp_path / "model.ctlm")
    np.testing.assert_array_equal(
        clone(load(tmp_path / "model.ctlm")).fit(TABLE, TABLE["y"]).predict(NEW), first.predict(NEW)
    )
    assert explain(first, NEW).counts["rows"] == 160


@pytest.mark.parametrize("roles", [{"id": "record"}, {}])
def test_noise_with_repeated_ids_is_no_better_than_the_mean(roles):
    table = TABLE.iloc[np.arange(160) // 4].reset_index(names="record" if roles else "patient_id")
    table["y"] = np.random.default_rng(0).normal(size=40).repeat(4)
    result = evaluate(
        clone(MODEL).set_params(**roles, random_state=np.random.RandomState(0)), table, table["y"], repeats=1
    )
    assert result.counts["subjects"] == 40 and result.verdict.result != "better"
    assert all(split.test.reshape(40, 4).std(axis=1).max() == 0 for split in result.protocol.splits)
