import numpy as np
import pandas as pd
import pytest

from ctlmeta import InputError
from ctlmeta.data.targets.ranges import declared_ranges, possible_range

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("crp", RNG.lognormal(0, 1.5, 200), (0, None)),
        ("visits", RNG.poisson(3, 200), (0, None)),
        ("share", RNG.beta(5, 1.5, 200), (0, 1)),
        ("adherence", 100 * RNG.beta(5, 1.2, 200), (0, 100)),
        ("rating", np.arange(1, 8).repeat([8, 12, 40, 80, 40, 12, 8]), (1, 7)),
        ("pulse", RNG.normal(70, 8, 200), (0, None)),
        ("blood_loss", RNG.lognormal(5, 1, 200), (0, None)),
        ("pressure", np.arange(130, 180, 10).repeat([10, 22, 28, 16, 4]), (0, None)),
        ("score", RNG.normal(0, 8, 200), (None, None)),
        ("weight_loss", RNG.normal(6, 1, 200), (None, None)),
    ],
)
def test_the_range_that_an_outcome_shows(name, values, expected):
    assert possible_range(name, 1.0 * values, np.arange(len(values)), None) == expected


def test_one_persons_repeated_extreme_is_no_ceiling():
    values = np.repeat(np.arange(200.0, 210), 20)
    assert possible_range("y", values, np.arange(200), None) == (200, 209)
    assert possible_range("y", values, np.arange(200) // 20, None) == (0, None)


def test_declared_bounds():
    outcomes, values = pd.DataFrame({"MMSE": [], "gain": []}), np.arange(10.0, 29)
    ranges = declared_ranges({"mmse": "0,30", "gain": [-np.inf, np.inf]}, outcomes, [])
    assert [possible_range(name, values, np.arange(19), ranges[name]) for name in outcomes] == [(0, 30), (None, None)]
    with pytest.raises(InputError, match="'MMSE' has 31, outside its bounds"):
        possible_range("MMSE", values + 3, np.arange(19), ranges["MMSE"])
    with pytest.raises(InputError, match="the least and the most"):
        declared_ranges({"mmse": 30}, outcomes, [])
