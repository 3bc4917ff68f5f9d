"""How times, events, scales and exposures are read, and what is refused. Nothing here gets as far as a fit."""

import numpy as np
import pandas as pd
import pytest

from ctlmeta import CTLModel, CTLSurvival, DataWarning, InputError, ZeroShotModel, ZeroShotSurvival

RNG, LABELS = np.random.default_rng(0), ["poor", "fair", "good"]
TABLE = pd.DataFrame(
    {
        "x1": RNG.normal(size=120),
        "x2": RNG.normal(size=120),
        "arm": np.arange(120) % 3,
        "days": RNG.exponential(100, 120),
        "died": np.arange(120) % 2,
        "rating": RNG.choice(LABELS, 120),
        "years": RNG.uniform(0.5, 3, 120),
        "visits": RNG.poisson(3, 120),
    }
)
KINDS = {"event": {"days": "died"}, "ordinal": {"rating": LABELS}, "count": "visits", "exposure": "years"}
OUTCOMES = ["days", "died", "rating", "visits"]


def changed(**cells):
    return TABLE.assign(**{name: TABLE[name].mask(TABLE.index == 6, value) for name, value in cells.items()})


def read(model, table, y):
    """The fitted targets, and their encoded columns."""
    return model._fit_targets(*model.read_training(table, y), np.arange(len(table)))


@pytest.mark.parametrize("model", [CTLModel(predictors="x*"), ZeroShotModel(group="arm", pre="x1", post="x2")], ids=str)
@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (changed(days=-3), {}, "'days' has -3 in data row 7, but a time cannot be negative"),
        (TABLE.assign(days=pd.to_timedelta(TABLE["days"], unit="D")), {}, "'days' holds dates or durations"),
        (TABLE.assign(days=TABLE["days"] * (1 - TABLE["died"])), {}, "'days' is zero for nearly every event"),
        (TABLE.assign(died=0), {}, "In 'died', no row has the event"),
        (TABLE.assign(died=TABLE.index < 2), {}, "only 2 of the people have the event"),
        (TABLE.assign(died=TABLE["died"] + 1), {}, "'1', '2', and data row 2 has '2'.*days=died=2"),
        (changed(died=2), {}, "data row 7 has '2'.*cause-specific hazards"),
        (TABLE.assign(died=TABLE["died"].replace(0, np.nan)), {}, "otherwise empty, as in data row 1"),
        (TABLE.assign(died=np.array(["ended", "left"])[TABLE["died"]]), {}, "days=died=VALUE"),
        *(
            (TABLE, {"bounds": {name: [0, 1e4]}}, f"bounds has no effect on '{name}'")
            for name in ("days", "rating", "visits")
        ),
        (TABLE, {"horizon": 5000}, "horizon 5000 lies past the follow-up of 'days'"),
        (TABLE, {"horizon": [30, -1]}, "horizon takes up to"),
        (changed(rating="god"), {}, "'god' in data row 7, which is not on its scale.*Did you mean 'good'"),
        (TABLE, {"ordinal": ["rating"]}, "Give the labels of 'rating' in order"),
        (TABLE, {"ordinal": {"rating": set(LABELS)}}, "A set has no order"),
        (TABLE, {"ordinal": {"rating": [*LABELS, "poor"]}}, "each once"),
        (changed(visits=1.5), {}, "'visits' has 1.5 in data row 7, but a count"),
        (changed(years=-0.3), {}, "exposure 'years' has -0.3 in data row 7"),
        (changed(years=0, visits=2), {}, "In data row 7, 'visits' has events but the exposure 'years' is zero"),
        (TABLE.assign(years=TABLE["years"].mask(TABLE.index < 4, 999)), {}, "'years' has 999, which looks like a code"),
        (TABLE, {"exposure": "visits"}, "cannot be its own exposure"),
        (TABLE, {"count": None}, "exposure has no effect without a count"),
        (TABLE.assign(x2=TABLE["days"] / 365), {}, "'x2' is a copy of the target 'days'"),
        (TABLE.assign(x2=1 - TABLE["died"]), {}, "'x2' is a copy of the target 'died'"),
        (TABLE.assign(x2=TABLE["rating"].map(LABELS.index)), {}, "'x2' is a copy of the target 'rating'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_cannot_be_fitted_is_refused_by_row_or_label(model, table, settings, message):
    with pytest.raises(InputError, match=message):
        type(model)(**model.get_params() | KINDS | settings).fit(table, table[OUTCOMES])


def test_an_event_is_no_target_without_its_time():
    with pytest.raises(InputError, match="'died' is the event of 'days', which is no target"):
        CTLModel(event={"days": "died"}).fit(TABLE, TABLE["died"])


def test_an_events_value_that_no_row_has_is_pointed_out():
    with pytest.warns(DataWarning, match="No row of 'died' has '3'"):
        read(CTLModel(predictors="x*", event={"days": "died=1,3"}), TABLE, TABLE["days"])


def test_a_time_has_no_change_from_baseline():
    with pytest.raises(InputError, match="outcome has no effect in a survival estimator"):
        ZeroShotSurvival(group="arm", outcome="change").fit(TABLE, TABLE[["days", "died"]])


def test_a_nameless_y_is_not_silently_read_without_its_order():
    with pytest.warns(DataWarning, match="y has no name, so it is not taken for 'rating' in ordinal"):
        CTLModel(predictors="x*", ordinal={"rating": LABELS}).read_training(TABLE, TABLE["rating"].to_numpy())


@pytest.mark.parametrize(
    ("codes", "event"),
    [
        ([False, True], "died"),
        (["no", "Yes"], "died"),
        (["Alive", "Dead"], "died"),
        (["censored", "relapse"], "died"),
        ([1, 2], "died=2"),
        (["transplant", "death"], "died=death"),
    ],
)
def test_codings_that_can_be_read_one_way_only_give_the_same_events(codes, event):
    table = TABLE.assign(died=np.array(codes)[TABLE["died"]])
    _, y = read(CTLModel(predictors="x*", event={"days": event}), table, table["days"])
    np.testing.assert_array_equal(y[:, 1], TABLE["died"])


@pytest.mark.parametrize("name", ["cens", "isCensored", "alive", "event_free"])
def test_a_name_that_may_reverse_the_event_is_trusted_only_in_scikit_survivals_array(name):
    y = pd.DataFrame({name: TABLE["died"] == 1, "t": TABLE["days"]})
    with pytest.raises(InputError, match="by its name either value could mean the event"):
        CTLSurvival(predictors="x*").fit(TABLE, y)
    np.testing.assert_array_equal(
        read(CTLSurvival(predictors="x*"), TABLE, y.to_records(index=False))[1][:, 1], y[name]
    )


@pytest.mark.parametrize("unit", [1e-9, 1 / 12, 365.25, 1e12])
def test_default_horizons_are_the_visits_themselves_in_any_unit(unit):
    table = TABLE.assign(days=unit * (1 + TABLE["arm"]))
    (target,), y = read(CTLSurvival(predictors="x*"), table, table[["died", "days"]].to_numpy())
    assert target.horizons == (unit, 2 * unit, 3 * unit)
    np.testing.assert_allclose(y[:, 0], 1 + TABLE["arm"], atol=1e-6)


def test_an_event_at_zero_counts_and_someone_censored_at_zero_does_not():
    table = TABLE.assign(days=TABLE["days"].mask(TABLE.index < 2, 0))
    np.testing.assert_array_equal(read(CTLSurvival(predictors="x*"), table, table[OUTCOMES[:2]])[1][:2, 1], [np.nan, 1])


@pytest.mark.parametrize(
    ("values", "ordinal", "labels"),
    [
        ([2, 10, 30], "rating", (2, 10, 30)),
        ([30, 10, 2], {"rating": "30, 10, 2"}, (30, 10, 2)),
        ([2.0, 10.0, 30.0], {"rating": np.array([2, 10, 30])}, (2, 10, 30)),
        (["-", "+", "++"], {"rating": pd.Index(["-", "+", "++"])}, ("-", "+", "++")),
        (pd.Categorical(LABELS, LABELS, ordered=True), ["rating"], tuple(LABELS)),
    ],
)
def test_a_scale_keeps_the_order_that_it_was_given(values, ordinal, labels):
    table = TABLE.assign(rating=pd.Series(values).array[TABLE["arm"].to_numpy()])
    (target,), y = read(CTLModel(predictors="x*", ordinal=ordinal), table, table["rating"])
    assert target.labels == labels
    np.testing.assert_array_equal(y[:, 0], TABLE["arm"])


def counts(table):
    return read(CTLModel(predictors="x*", count="visits", exposure="years"), table, table["visits"])[1][:, 0]


def test_a_count_without_its_exposure_is_left_out_with_a_warning():
    with pytest.warns(DataWarning, match="1 values of 'visits' are left out, as their rows have no 'years'"):
        assert np.isnan(counts(changed(years=np.nan))).nonzero()[0].tolist() == [6]


@pytest.mark.filterwarnings("error")
def test_an_extreme_count_is_pulled_in_unless_its_exposure_explains_it():
    with pytest.warns(DataWarning, match="far from all others"):
        assert counts(changed(visits=2345))[6] < 50
    assert counts(changed(visits=2345, years=1234))[6] == 2345


def test_a_declared_outcome_that_is_no_target_does_not_become_a_predictor():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=40), "days": rng.exponential(size=40), "died": np.arange(40) % 2})
    table = table.assign(visits=rng.poisson(3, 40))
    model = CTLModel(event={"days": "died"}, count="visits")
    assert model._read_columns(model.read_training(table, table["visits"])[0], ["visits"]) == ["age"]
