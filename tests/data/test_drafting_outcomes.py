import tomllib

import numpy as np
import pytest

from ctlmeta.data.drafting import draft_study
from ctlmeta.data.drafting.scale_order import worded_order
from ctlmeta.data.simulation import simulate_cohort, simulate_trial

TIMED = simulate_cohort(80, predictors=2, contexts=4, target_kind="time").table
COUNTED = simulate_cohort(80, predictors=2, contexts=4, target_kind="count").table
PLAIN = TIMED.drop(columns=["time", "event"])


def drafted(table, **given):
    draft = draft_study(table, given)
    study = tomllib.loads(draft.text)
    inputs = {*study["predictors"], *study["context"]["clinical"]} - set(PLAIN)
    return study, inputs, draft


@pytest.mark.parametrize(
    ("time", "event"),
    [
        ("os_time", "os_event"),
        ("futime", "status"),
        ("futime", "fustat"),
        ("futime", "death"),
        ("days_to_relapse", "relapse"),
        ("Time to death (days)", "Died"),
        ("OS.time", "OS"),
        ("PFS_MONTHS", "PFS_STATUS"),
        ("survivalMonths", "vital_status"),
        ("rfstime", "status"),
        ("dtime", "death"),
        ("stime", "status"),
        ("time_mi", "mi"),
        ("followup_days", "event"),
        ("days", "dead"),
        ("os", "os_event"),
    ],
)
def test_a_time_and_its_event_are_paired(time, event):
    study, inputs, _ = drafted(TIMED.rename(columns={"time": time, "event": event}))
    assert (study["targets"], study["event"], inputs) == ([time], {time: event}, set())


@pytest.mark.parametrize(
    ("number", "mark"),
    [("smoking_years", "smoking_status"), ("diabetes_duration", "diabetes"), ("sleep_time", "marital_status")],
)
def test_other_durations_stay_inputs(number, mark):
    study, inputs, _ = drafted(TIMED.rename(columns={"time": number, "event": mark, "x1": "y"}))
    assert "event" not in study and inputs == {number, mark}


def test_other_endpoints_are_never_inputs():
    table = TIMED.rename(columns={"time": "os_time", "event": "os_event"})
    table = table.assign(pfs_time=table["os_time"] / 2, pfs_event=1 - table["os_event"], days_to_surgery=np.arange(80))
    study, inputs, draft = drafted(table, targets=["os_time", "os_event"])
    assert (study["targets"], study["event"], inputs) == (["os_time"], {"os_time": "os_event"}, set())
    assert "--target pfs_time" in draft.problems[0] and "'days_to_surgery'" in draft.problems[1]
    study, inputs, _ = drafted(table, targets=["os_event"])
    assert (study["targets"], "event" in study, inputs) == (["os_event"], False, set())


def test_initials_pair_times_with_events_and_a_calendar_year_is_no_time():
    table = PLAIN.assign(year=1980 + np.arange(80) % 9, rtime=TIMED["time"], dtime=TIMED["time"] + 1)
    study, inputs, _ = drafted(table.assign(death=TIMED["event"], recur=1 - TIMED["event"]))
    assert (study["event"], inputs) == ({"rtime": "recur", "dtime": "death"}, {"year"})


def test_a_target_beside_a_lone_event_column_may_be_its_time():
    study, inputs, draft = drafted(TIMED.rename(columns={"time": "stop"}), targets=["stop"])
    assert ("event" in study, inputs) == (False, set()) and '# [event]\n# stop = "event"' in draft.text


def test_a_group_that_lacks_only_an_input_does_not_make_a_trial():
    table = TIMED.assign(arm=["a", "b"] * 40, x1=TIMED["x1"].where(TIMED.index % 2 == 0))
    assert draft_study(table, {"targets": ["time"]}).method == "ctl"


@pytest.mark.parametrize("codes", [2, 3])
def test_a_doubtful_coding_is_left_to_the_user(codes):
    study, _, draft = drafted(TIMED.assign(event=np.arange(80) % codes + 1))
    assert study["event"] == {"time": "event"}
    assert '# time = "event=2"' in draft.text and "which is the event" in draft.problems[0]
    assert ("cause-specific" in draft.problems[0]) == (codes == 3)


def test_cdisc_marks_censoring_with_one():
    study, _, draft = drafted(TIMED.rename(columns={"time": "AVAL", "event": "CNSR"}))
    assert study["event"] == {"AVAL": "CNSR=0"} and "CDISC" in draft.problems[0]


@pytest.mark.parametrize(
    "labels",
    [
        ["None", "Mild", "Moderate", "SEVERE"],
        ["Strongly disagree", "Disagree", "Neutral", "Agree"],
        ["Stage I", "Stage IIA", "Stage III", "Stage IV"],
        ["no pain", "mild pain", "severe pain"],
        ["1 - never", "2 - sometimes", "3 - always"],
        ["Grade 1", "Grade 2", "Grade 10"],
    ],
    ids=str,
)
def test_the_words_of_a_scale_give_its_order(labels):
    assert worded_order(sorted(labels)) == labels
    assert drafted(PLAIN.assign(y=np.resize(labels, 80)))[0]["ordinal"] == {"y": labels}


@pytest.mark.parametrize("labels", [["cat", "dog", "none"], ["site 1", "site 2", "site 3"], [1, 2, 4]], ids=str)
def test_an_unknown_order_is_only_offered(labels):
    study, _, draft = drafted(PLAIN.assign(y=np.resize(labels, 80)))
    assert "ordinal" not in study
    assert "y" in tomllib.loads(draft.text.replace("# [ordinal]\n# ", "[ordinal]\n"))["ordinal"]


def test_a_count_is_drafted_if_its_name_agrees_and_else_offered():
    study, inputs, _ = drafted(COUNTED, targets=["visits"])
    assert (study["count"], study["exposure"], inputs) == (["visits"], "person_years", set())
    study, inputs, draft = drafted(COUNTED.rename(columns={"visits": "y"}))
    assert not {"count", "exposure"} & set(study)
    assert '# count = ["y"]' in draft.text and '# exposure = "person_years"' in draft.text
    assert "count" not in drafted(PLAIN.assign(cd4_count=300 + np.arange(80)), targets=["cd4_count"])[0]


@pytest.mark.parametrize("kind", ["time", "count", "ordinal"])
def test_a_trial_of_each_kind_is_drafted_as_it_was_simulated(kind):
    table, study, _ = simulate_trial(target_kind=kind)
    draft = draft_study(table)
    assert (draft.method, draft.problems) == ("zeroshot", [])
    assert tomllib.loads(draft.text) == {key: study[key] for key in study if key != "horizon"} | {"categorical": []}
