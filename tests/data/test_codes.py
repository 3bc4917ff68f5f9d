"""Undeclared codes are told from real values, in training rows and in new ones."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

from ctlmeta import InputError
from ctlmeta.data.checks.code_patterns import new_codes, training_codes
from ctlmeta.data.checks.codes import Suspect, filled_groups, labelled_suspects, outcome_suspects, refuse_suspects
from ctlmeta.data.columns.missing import blank_codes
from ctlmeta.data.columns.roles import VALUE_LABELS
from ctlmeta.data.columns.scaling import Scaling

RNG, PEOPLE = np.random.default_rng(0), np.arange(300)
COLUMNS = {
    "yes or no": RNG.integers(0, 2, 300),
    "one or two": RNG.integers(1, 3, 300),
    "five points": RNG.integers(1, 6, 300),
    "pain": RNG.integers(0, 11, 300),
    "visits": RNG.poisson(1.2, 300),
    "age": RNG.integers(30, 80, 300),
    "bmi": RNG.normal(27, 4, 300).round(1),
    "crp": RNG.lognormal(0, 1, 300).round(2),
    "change": RNG.normal(0, 3, 300).round(),
    "weight": RNG.normal(82, 12, 300).round(),
    "oxygen": 100 - RNG.poisson(2.5, 300),
    "percentile": RNG.normal(70, 25, 300).round().clip(1, 99),
    "dose": RNG.choice([0, 1, 2, 4, 8], 300),
    "copies": RNG.choice([-1, 0, 1], 300, p=[0.15, 0.7, 0.15]),
    "log ratio": RNG.normal(0, 0.9, 300).round(2).clip(-2, 2),
    "cost": RNG.lognormal(5, 1, 300).round() * (RNG.random(300) < 0.9),
}


def planted(name, codes, rows):
    column = COLUMNS[name].astype(float)
    column[:rows] = np.resize(codes, rows)
    return column[:, None]


@pytest.mark.parametrize(
    ("name", "codes", "rows"),
    [
        *(("yes or no", [code], rows) for code in (9, 8, -1, -9, 99) for rows in (1, 20)),
        ("one or two", [7, 9], 12),
        ("five points", [7, 9], 20),
        ("five points", [8, 9], 20),
        ("pain", [77, 99], 6),
        ("pain", [-1], 20),
        ("visits", [-1], 3),
        ("age", [88], 15),
        ("age", [77], 40),
        ("age", [-9, -8, 999], 9),
        ("bmi", [0], 10),
        ("bmi", [77], 1),
        ("bmi", [float(np.float32(99.9))], 5),
        ("crp", [-1], 1),
        ("crp", [888], 1),
        ("change", [-99], 1),
        ("weight", [99], 30),
        ("yes or no", [9], 120),
        ("pain", [555], 16),
        ("bmi", [-100], 16),
        ("bmi", [0], 80),
    ],
)
def test_a_planted_code_is_found(name, codes, rows):
    assert training_codes(planted(name, codes, rows), PEOPLE) == {0: sorted(codes)}


@pytest.mark.parametrize("rows", [30, 100, 300])
def test_ordinary_columns_have_no_codes(rows):
    values = np.column_stack(list(COLUMNS.values())).astype(float)
    assert training_codes(values[:rows], PEOPLE[:rows]) == {}
    assert new_codes(values, Scaling.fit(values[:rows], PEOPLE[:rows]), PEOPLE) == {}


def test_one_persons_repeated_value_is_no_pile():
    age = np.repeat(np.append(COLUMNS["age"][:49], 88.0), 6)[:, None]
    assert training_codes(age, PEOPLE) == {0: [88]}
    assert training_codes(age, PEOPLE // 6) == {}


def test_a_scale_that_skips_numbers_is_told_by_the_other_columns():
    mood = RNG.normal(size=300)
    rating = np.array([1.0, 2, 3, 4, 5, 8, 9])[np.digitize(mood, [-1.2, -0.6, 0, 0.5, 1.1, 1.7])]
    other = mood + 0.7 * RNG.normal(size=300)
    assert training_codes(np.column_stack([rating, other]), PEOPLE) == {}
    assert training_codes(np.column_stack([rating, np.where(rating > 5, 0, other)]), PEOPLE) == {0: [8, 9]}


@pytest.mark.parametrize(
    ("name", "code"), [("yes or no", 9), ("five points", 9), ("bmi", -1), ("crp", -9), ("age", 999), ("change", -99)]
)
@pytest.mark.parametrize("rows", [1, 300])
def test_a_code_in_new_rows_is_found(name, code, rows):
    trained = Scaling.fit(COLUMNS[name][:, None].astype(float), PEOPLE)
    assert new_codes(planted(name, [code], 10)[:rows], trained, PEOPLE[:rows]) == {0: [code]}


@pytest.mark.parametrize("filler", [0, -1, 50, "skip"])
def test_a_value_that_fills_a_group_is_suspected(filler):
    arm = pd.Series(np.resize(["a", "b", "c"], 300))
    outcome = pd.DataFrame({"y": COLUMNS["age"]}).astype(object).mask(arm == "c", filler, axis=0).infer_objects()
    assert [(each.value, each.reason) for each in filled_groups(outcome, arm)] == [(filler, "fills the group 'c'")]


def test_a_value_that_nearly_fills_two_groups_is_suspected():
    arm = pd.Series(np.resize(["a", "b", "c"], 300))
    outcome = pd.DataFrame({"y": COLUMNS["age"]}).mask((arm != "a") & (PEOPLE > 2), 0, axis=0)
    assert [each.value for each in filled_groups(outcome, arm)] == [0, 0]


@pytest.mark.parametrize("label", ["Refusal", "9 - Refused", "N/A", "Not reported", "Can't say", "Unknown/missing"])
def test_ways_to_label_no_answer(label):
    table = pd.DataFrame({"pain": [1.0, 5, 6]})
    table.attrs[VALUE_LABELS] = {"pain": {1.0: "Refused surgery", 5.0: "Not sure", 6.0: label}}
    assert [each.value for each in labelled_suspects(table, ["pain"])] == [6]


def test_a_remedy_keeps_the_declared_codes_and_suits_a_name_with_a_comma():
    with pytest.raises(InputError) as raised:
        refuse_suspects([Suspect("Smoker, now", 9, "is odd")], None, {"age": [999]})
    line, python = str(raised.value).splitlines()[1].split("in the study file ")[1].split(", or in Python missing=")
    assert tomllib.loads(line)["missing"] == json.loads(python) == {"age": [999], "Smoker, now": [9]}


def test_a_group_without_events_is_real():
    arm = pd.Series(np.resize(["a", "b", "c"], 300))
    outcomes = pd.DataFrame({name: COLUMNS[name] for name in ("yes or no", "visits")}).mask(arm == "c", 0, axis=0)
    assert not list(filled_groups(outcomes, arm))


def test_a_value_labelled_as_no_answer_is_suspected():
    table = pd.DataFrame({"pain": [0.0, 5, 6], "smokes": ["No", "Refused", "Missing"], "ward": [1, 2, 3]})
    labels = {"pain": {0.0: "None", 6.0: "Don’t know"}, "smokes": {0: "No", 8: "Refused", 9: "Missing"}}
    table.attrs[VALUE_LABELS] = labels | {"ward": {1: "Known allergy", 4: "Not applicable"}}
    assert [each[:2] for each in labelled_suspects(table, list(table))] == [("pain", 6), ("smokes", "Refused")]
    assert [each[:2] for each in outcome_suspects(table)] == [("smokes", "Refused")]


def test_the_refusal_has_a_line_for_either_answer():
    found = [Suspect("smoker", 9, "is odd"), Suspect("bmi", -99.9, "is odd")]
    with pytest.raises(InputError) as raised:
        refuse_suspects(found, None)
    assert str(raised.value).splitlines()[1:] == [
        '  missing: --missing "smoker=9,bmi=-99.9", or in Python missing={"smoker": [9], "bmi": [-99.9]}',
        '  real:    --real "smoker=9,bmi=-99.9", or in Python real={"smoker": [9], "bmi": [-99.9]}',
    ]
    with pytest.raises(InputError, match=r"^'bmi' has -99\.9"):
        refuse_suspects(found, {"Smoker": ["9"], "bmi": [9]})
    for real in ("*", [9, -99.9], {"smoker": 9, "b*": "*"}):
        refuse_suspects(found, real)


@pytest.mark.parametrize("dtype", ["float32", "float64", "Float32"])
def test_a_declared_code_matches_after_single_precision(dtype):
    table = pd.DataFrame({"bmi": np.float32([-99.9, 27.5, 99999999])}).astype(dtype)
    assert blank_codes(table, [-99.9, 99999999])["bmi"].isna().tolist() == [True, False, True]
    assert blank_codes(pd.DataFrame({"cost": [1e8, 0.1]}), [99999999])["cost"].notna().all()
