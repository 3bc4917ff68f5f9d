"""Awkward tables give a right answer, a stated fallback or a refusal, from both methods."""

import numpy as np
import pandas as pd
import pytest

from ctlmeta import CTLModel, ZeroShotModel, load
from ctlmeta.core.folds import deal_with
from ctlmeta.data.simulation import simulate_trial
from ctlmeta.errors import DataWarning, InputError

TABLE = simulate_trial(60).table
Y = TABLE["endurance"]
HIGH = (Y.median() < Y).astype(float).mask(Y.isna())
INPUTS = ["age", "sex", "*_pre"]

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")


@pytest.fixture(scope="module", params=["zeroshot", "ctl"])
def make(request):
    def make(inputs=INPUTS, **options):
        if request.param == "zeroshot":
            return ZeroShotModel(id="id", group="arm", pre=inputs, post=["*_post"], **options)
        return CTLModel(id="id", predictors=inputs, context=["*_post"], **options)

    return make


@pytest.fixture(scope="module")
def model(make):
    return make().fit(TABLE, Y)


def changed(name, value, rows=(2,)):
    column = TABLE[name].astype(object) if isinstance(value, str) else TABLE[name]
    return TABLE.assign(**{name: column.mask(TABLE.index.isin(rows), value)})


def test_columns_are_matched_by_name(model):
    other = TABLE.iloc[:, ::-1].rename(columns=str.upper).assign(remarks="seen")
    np.testing.assert_array_equal(model.predict(other), model.predict(TABLE))


def test_absent_and_duplicate_columns_are_refused(model):
    with pytest.raises(InputError, match=r"needs 'grip_pre'.*Did you mean 'grip_pr'"):
        model.predict(TABLE.rename(columns={"grip_pre": "grip_pr"}))
    with pytest.raises(InputError, match="More than one column is named 'age'"):
        model.predict(pd.concat([TABLE, TABLE["age"]], axis=1))


def test_constant_and_empty_columns_are_dropped_and_named(make, model):
    with pytest.warns(DataWarning) as raised:
        fitted = make([*INPUTS, "same", "void"]).fit(TABLE.assign(same=7, void=np.nan), Y)
    assert {"Left out as constant: 'same'.", "Left out as empty: 'void'."} <= {str(each.message) for each in raised}
    np.testing.assert_allclose(fitted.predict(TABLE), model.predict(TABLE))


@pytest.mark.parametrize("constant", [4.5, "well"])
def test_a_constant_outcome_predicts_the_constant(make, constant):
    with pytest.warns(DataWarning, match=f"is {constant} in every row"):
        fitted = make().fit(TABLE, Y.map(lambda _: constant, na_action="ignore"))
    assert set(fitted.predict(TABLE)) == {constant}


def test_a_missing_value_gets_the_training_mean(model):
    with pytest.warns(DataWarning, match="training mean stands in for missing values of 'age'"):
        predicted = model.predict(changed("age", np.nan))
    at_mean = model.predict(changed("age", TABLE["age"][Y.notna() | (model.method == "zeroshot")].mean()))
    np.testing.assert_allclose(predicted, at_mean, rtol=1e-4)


def test_a_missing_post_measure_or_context_is_named(model):
    with pytest.warns(DataWarning, match="'grip_post'"):
        assert np.isfinite(model.predict(changed("grip_post", np.nan))).all()


def test_an_unseen_category_counts_as_missing(model):
    with pytest.warns(DataWarning, match="'sex' has 'other', not seen in training and so treated as missing"):
        predicted = model.predict(changed("sex", "other"))
    np.testing.assert_array_equal(predicted, model.predict(changed("sex", np.nan)))


@pytest.mark.parametrize("make", ["zeroshot"], indirect=True)
def test_an_unseen_group_is_an_error(model):
    with pytest.raises(InputError, match=r"Unknown group 'deit'.*Did you mean 'diet'"):
        model.predict(changed("arm", "deit"))


@pytest.mark.parametrize("make", ["zeroshot"], indirect=True)
def test_groups_called_none_or_na_and_a_group_of_one(make):
    arms = changed("arm", "alone", [Y.first_valid_index()])["arm"].replace({"control": "None", "both": "NA"})
    table = TABLE.assign(arm=arms.replace("exercise", "NA"))
    fitted = make().fit(table, Y)
    assert fitted.groups_ == ("NA", "None", "alone", "diet")
    assert np.isfinite(fitted.predict(table)).all()


@pytest.mark.parametrize("labels", [(1, 2), ("no", "yes"), (False, True), (0.5, 1.5)])
def test_labels_come_back_as_given(make, labels):
    fitted = make().fit(TABLE, HIGH.map(dict(enumerate(labels))))
    predicted = fitted.predict(TABLE).tolist()
    assert {(type(label), label) for label in predicted} == {(type(label), label) for label in labels}
    assert np.mean([label == labels[int(high)] for label, high in zip(predicted, HIGH.fillna(0), strict=True)]) > 0.6
    bounds = [f"endurance_risk_{label}_{end}" for label in labels for end in ("lower", "upper")]
    expected = [f"endurance_prob_{label}" for label in labels] + bounds * (fitted.method == "ctl")
    assert list(fitted.predict_table(TABLE))[2:] == expected


@pytest.mark.parametrize("cases", [1, 2])
def test_a_rare_class_gets_a_small_probability(make, cases):
    rare = (Y.rank(ascending=False) <= cases).astype(float).mask(Y.isna())
    risks = make().fit(TABLE, rare).predict_table(TABLE)["endurance_prob_1"]
    assert risks.between(0, 1, inclusive="neither").all()
    assert risks.mean() < 0.2


@pytest.mark.parametrize("seed", range(10))
def test_a_class_of_two_is_in_every_training_fold(seed):
    classes = (np.arange(40) < 2).astype(float)
    folds = deal_with(np.random.default_rng(seed), np.arange(40), classes)
    assert all(set(classes[folds != fold]) == {0, 1} for fold in range(5))


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e300, "<5"])
def test_infinite_values_and_strays_are_refused_by_name(make, model, value):
    row = Y.last_valid_index()
    for attempt in (model.predict, lambda table: make().fit(table, Y)):
        with pytest.raises(InputError, match=f"'age' holds numbers, but data row {row + 1} has"):
            attempt(changed("age", value, [row]))
    with pytest.raises(InputError, match="'endurance' holds numbers, but data row 3 has"):
        make().fit(TABLE, changed("endurance", value)["endurance"])


@pytest.mark.parametrize("target", [Y, HIGH])
def test_a_copy_of_the_target_is_caught(make, target):
    with pytest.raises(InputError, match="'leak' is a copy of the target 'endurance'"):
        make([*INPUTS, "leak"]).fit(TABLE.assign(leak=3 - 2 * target), target)


def test_a_target_is_never_an_input(make, model):
    with pytest.raises(InputError, match="'endurance' is a target and also an input"):
        make([*INPUTS, "Endurance"]).fit(TABLE, Y)
    table = TABLE.rename(columns={"endurance": "endurance_pre"})
    np.testing.assert_array_equal(make().fit(table, table["endurance_pre"]).predict(TABLE), model.predict(TABLE))


@pytest.mark.parametrize("name", ["id", "patient_id", "Unnamed: 0"])
def test_an_id_used_as_a_predictor_is_caught(make, name):
    with pytest.raises(InputError, match=f"'{name}' .* id"):
        make([*INPUTS, name]).fit(TABLE.assign(**{name: np.arange(60)}), Y)


@pytest.mark.parametrize("missing", [[-99], {"age": -99, "endur*": ["-99"]}])
def test_missing_codes_reach_targets_and_travel_with_the_model(make, missing, tmp_path):
    coded, blank = changed("age", -99).fillna(-99), changed("age", np.nan)
    make(missing=missing).fit(coded, coded["endurance"]).save(tmp_path / "model.ctlm")
    loaded, expected = load(tmp_path / "model.ctlm"), make().fit(blank, Y).predict(blank)
    np.testing.assert_array_equal(loaded.predict(coded), expected)


def test_missing_codes_for_a_misspelt_column_are_refused(make):
    with pytest.raises(InputError, match="Did you mean 'endurance'"):
        make(missing={"endurence": -99}).fit(TABLE, Y)
