"""Study files and data files that declare times, scales and counts. Nothing here is fitted."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from ctlmeta import DataWarning, InputError, open_study
from ctlmeta.data.simulation import simulate_cohort
from ctlmeta.data.study import read_study

ROWS = np.arange(60)
TABLE = pd.DataFrame({"id": ROWS, "x": np.sin(ROWS), "days": 5.0 + 7 * ROWS, "status": 1 + ROWS % 2, "pain": ROWS % 3})
LABELS = {"status": {1: "In remission", 2: "Relapsed, local"}, "pain": {2: "Bad", 0: "None", 1: "Some"}}


def observed(data, **study):
    model, table, y = open_study("ctl", data, {"id": "id", "predictors": ["x"]} | study)
    table, outcomes = model.read_training(table, y)
    return np.hstack([target.observed(outcomes) for target in model.plain_targets(table, outcomes)])


@pytest.mark.parametrize("targets", [None, ["days"], ["status"], ["status", "DAYS"]], ids=str)
def test_y_holds_the_time_and_its_event(targets):
    y = open_study("ctl", TABLE, {"event": {"days": "Status=2"}, "targets": targets}).y
    assert [name.lower() for name in y] == ["days", "status"]


def test_declared_columns_are_the_targets_unless_some_are_named():
    study = {"event": {"days": "status=2"}, "ordinal": ["pain"]}
    assert list(open_study("ctl", TABLE, study).y) == ["days", "status", "pain"]
    with pytest.warns(DataWarning, match="ordinal names 'pain', but acts only on targets"):
        assert list(open_study("ctl", TABLE, study | {"targets": "days"}).y) == ["days", "status"]


@pytest.mark.filterwarnings("ignore:.*acts only on targets")
def test_horizons_and_exposures_do_not_stop_a_study_that_is_narrowed_to_another_kind():
    study = {"event": {"days": "status=2"}, "horizon": 90, "count": ["status"], "exposure": "days", "ordinal": ["pain"]}
    np.testing.assert_array_equal(observed(TABLE, **study, targets="pain")[:, 0], ROWS % 3)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
@pytest.mark.parametrize(
    ("event", "order", "codes"),
    [("2", [], None), ("relapsed,local", ["0", "1", "2"], None), ("2", ["none", "some", "bad"], ["status", "pain"])],
)
def test_labelled_values_are_named_by_number_or_label(tmp_path, suffix, event, order, codes):
    getattr(pyreadstat, f"write_{suffix}")(TABLE, path := tmp_path / f"a.{suffix}", variable_value_labels=LABELS)
    found = observed(path, event={"days": f"status={event}"}, ordinal={"pain": order}, codes=codes)
    np.testing.assert_array_equal(found, np.column_stack([TABLE["days"], ROWS % 2, ROWS % 3]))


def test_a_labelled_count_is_its_numbers(tmp_path):
    pyreadstat.write_sav(TABLE, tmp_path / "a.sav", variable_value_labels=LABELS)
    np.testing.assert_array_equal(observed(tmp_path / "a.sav", count=["pain"])[:, 0], ROWS % 3)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("order", [["None", "mild", "severe"], ["NA", "1", "2"], ["-", "+", "++"]], ids=str)
def test_a_scales_labels_are_never_missing_but_a_blank_is(tmp_path, suffix, order):
    table = TABLE.assign(pain=["", *(label.upper() for label in np.resize(order, 60)[1:])])
    (table.to_csv if suffix == "csv" else table.to_excel)(path := tmp_path / f"a.{suffix}", index=False)
    np.testing.assert_array_equal(observed(path, ordinal={"pain": order})[:, 0], [np.nan, *ROWS[1:] % 3])


def test_a_long_table_has_one_time_for_each_person():
    study = {"visit": "visit", "event": {"days": "status=2"}}
    first, last = TABLE.assign(visit=1), TABLE.assign(visit=2)
    for earlier in (first, first.assign(days=np.nan, status=np.nan)):
        np.testing.assert_array_equal(observed(pd.concat([earlier, last]), **study)[:, 1], ROWS % 2)
    with pytest.raises(InputError, match="'status' changes between a person's visits"):
        observed(pd.concat([first.assign(status=1), last]), **study)


@pytest.mark.parametrize(
    "table", ['[event]\ntime = "died"', '[ordinal]\noutcome = ["a", "b"]', '[exposure]\ncount = "years"']
)
@pytest.mark.parametrize("line", ["horizon = [365]", "horizon = 365", 'targets = ["time"]', "seed = 1"])
def test_a_key_under_an_outcomes_table_is_refused(tmp_path, table, line):
    (path := tmp_path / "study.toml").write_text(table)
    assert read_study(path)
    path.write_text(f"{table}\n{line}")
    with pytest.raises(InputError, match=f"'{line.split()[0]}' is inside"):
        read_study(path)


def test_simulated_outcomes_follow_their_truth():
    table, _, truth = simulate_cohort(20_000, target_kind="count")
    assert table["visits"].sum() == pytest.approx(truth["visits_rate"] @ table["person_years"], rel=0.03)
    table, _, truth = simulate_cohort(20_000, target_kind="ordinal")
    for label, share in table["rating"].value_counts(normalize=True).items():
        assert share == pytest.approx(truth[f"rating_prob_{label}"].mean(), abs=0.01)
    table, _, truth = simulate_cohort(20_000, target_kind="time")
    days = table.groupby("time")["event"].agg(["sum", "size"])
    survival = (1 - days["sum"] / days["size"][::-1].cumsum()).cumprod()
    assert 1 - survival[:365.0].iloc[-1] == pytest.approx(truth["time_risk_365"].mean(), abs=0.01)
