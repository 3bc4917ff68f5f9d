"""What must not change a prediction."""

from copy import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from ctlmeta import CTLRegressor, ZeroShotRegressor
from ctlmeta.data.simulation import simulate_trial

TABLE = simulate_trial(60).table
Y = TABLE["endurance"]
NUMERIC = [name for name in TABLE.select_dtypes("number") if name != "endurance"]
MODELS = {
    "zeroshot": ZeroShotRegressor(
        group="arm", pre=["age", "sex", "*_pre"], post=["*_post"], baseline={"grip_post": "grip_pre"}
    ),
    "ctl": CTLRegressor(predictors=["age", "sex", "*_pre"], context=["*_post"]),
}
SCALES = st.sampled_from([1e-6, 0.4536, 3.0, 1e7])
ORIGINS = st.floats(-1e4, 1e4)

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")


def examples(count):
    return settings(max_examples=count, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return clone(MODELS[request.param]).fit(TABLE, Y)


def assert_alike(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-3 * Y.std())


@examples(4)
@given(
    st.fixed_dictionaries(
        {name.removesuffix("_pre").removesuffix("_post"): st.tuples(SCALES, ORIGINS) for name in NUMERIC}
    )
)
def test_units_and_origins_of_inputs(model, units):
    # Both readings of an instrument are in the same units.
    table = TABLE.assign(
        **{
            name: scale * (TABLE[name] + origin)
            for stem, (scale, origin) in units.items()
            for name in TABLE.filter(like=stem)
        }
    )
    assert_alike(clone(model).fit(table, Y).predict_interval(table), model.predict_interval(TABLE))


@examples(3)
@given(SCALES, ORIGINS)
def test_units_and_origin_of_the_target(model, scale, origin):
    predicted = clone(model).fit(TABLE, scale * (Y + origin)).predict(TABLE)
    assert_alike(predicted / scale - origin, model.predict(TABLE))


@examples(2)
@given(st.integers(0, 2**32 - 1), st.permutations(list(TABLE)))
def test_the_same_seed_gives_the_same_result_in_any_order_of_columns(model, seed, columns):
    first, second = (clone(model).set_params(random_state=seed).fit(table, Y) for table in (TABLE, TABLE[columns]))
    np.testing.assert_array_equal(first.predict_interval(TABLE), second.predict_interval(TABLE))


@examples(15)
@given(st.lists(st.integers(0, 59), min_size=1, max_size=60))
def test_a_row_does_not_depend_on_the_other_rows(model, rows):
    table = TABLE.assign(grip_post=TABLE["grip_post"].mask(TABLE.index % 3 == 0))
    np.testing.assert_allclose(model.predict_interval(table.iloc[rows]), model.predict_interval(table)[rows], rtol=1e-5)


@examples(25)
@given(st.fixed_dictionaries({name: st.floats(-1e100, 1e100) | st.just(np.nan) for name in NUMERIC}))
def test_no_prediction_is_ever_nan(model, cells):
    model = copy(model).set_params(real="*")
    assert np.isfinite(model.predict_table(TABLE.assign(**cells, sex=None)).to_numpy(float)).all()
