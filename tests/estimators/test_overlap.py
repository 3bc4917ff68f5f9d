"""Shared rows, as the means and spreads of columns show them. Only encodings are fitted."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import f, kstest

from ctlmeta.core.moments import distance
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.estimators.upstream.overlap import Footprint, Overlap

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(3000, 12)) + 0.7 * RNG.normal(size=(3000, 1))
PEOPLE = (
    pd.DataFrame(VALUES).add_prefix("x").assign(x0=np.exp(VALUES[:, 0] / 2), x1=np.where(VALUES[:, 1] > 0, "m", "f"))
)
PEOPLE["x2"] = PEOPLE["x2"].mask(RNG.random(3000) < 0.2)
LOCAL = PEOPLE[:150]


def footprint(rows):
    return Footprint(len(rows), (Encoding.fit(rows, list(rows)),))


@pytest.mark.parametrize(
    ("rows", "found"),
    [
        (LOCAL[::-1], Overlap.WHOLE),
        (LOCAL[1:], Overlap.LARGE),
        (PEOPLE[:151], Overlap.LARGE),
        (PEOPLE[10:160], Overlap.LARGE),
        (LOCAL[1:].assign(x5=18 * LOCAL["x5"]), Overlap.LARGE),
        *((PEOPLE[start : start + 150], Overlap.NONE) for start in range(150, 900, 150)),
    ],
)
def test_shared_rows_show_in_a_table_and_in_a_model_of_it(rows, found):
    assert footprint(rows).in_table(LOCAL) == found
    assert footprint(rows).beside(footprint(LOCAL)) == footprint(LOCAL).beside(footprint(rows)) == found


def test_columns_that_only_one_side_has_are_passed_over():
    far = footprint(LOCAL[1:].drop(columns="x3"))
    assert far.in_table(LOCAL.drop(columns="x4")) == far.beside(footprint(LOCAL.drop(columns="x4"))) == Overlap.LARGE
    assert far.in_table(LOCAL[["x3"]]) == far.beside(footprint(LOCAL[["x3"]])) == Overlap.NONE


def test_sites_that_each_standardised_their_columns_are_not_taken_for_one():
    first, second = ((rows - rows.mean()) / rows.std() for rows in (PEOPLE.iloc[:150, 3:], PEOPLE.iloc[150:250, 3:]))
    assert footprint(first).in_table(second) == footprint(first).beside(footprint(second)) == Overlap.NONE


def test_trials_with_equal_arms_are_not_taken_for_one():
    first, second = (PEOPLE[start : start + 150].assign(arm=np.arange(150) % 2) for start in (0, 150))
    for context in ([], ["x3"]):
        fits = [
            Footprint(150, tuple(Encoding.fit(rows, [name]) for name in ["arm", *context])) for rows in (first, second)
        ]
        assert fits[0].in_table(second) == fits[0].beside(fits[1]) == Overlap.NONE
    assert fits[0].in_table(first) == Overlap.WHOLE


def test_the_distance_of_independent_samples_is_f_and_falls_with_the_shared_rows():
    def distances(shared):
        rng = np.random.default_rng(1)
        for _ in range(200):
            rows = rng.normal(size=(800 - shared, 3)) + rng.normal(size=(800 - shared, 1))
            own, other = rows[:400], rows[-400:]
            center, scale = own.mean(axis=0), own.std(axis=0)
            shifts, stretches = (other.mean(axis=0) - center) / scale, 2 * np.log(other.std(axis=0) / scale)
            yield distance(shifts, stretches, (own - center) / scale, 400)

    assert kstest([f.cdf(*each) for each in distances(0)], "uniform").pvalue > 0.01
    assert np.mean([each.ratio for each in distances(300)]) == pytest.approx(1 - 300 / 400, rel=0.15)
