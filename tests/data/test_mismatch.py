import numpy as np
import pytest

from ctlmeta import InputError
from ctlmeta.data.checks.mismatch import refuse_other_units
from ctlmeta.data.columns.scaling import Scaling

RNG = np.random.default_rng(0)
DRAW = {
    "glucose": lambda rows: RNG.lognormal(np.log(110), 0.25, rows),
    "age": lambda rows: RNG.uniform(30, 80, rows),
    "weight": lambda rows: RNG.normal(78, 15, rows),
    "height": lambda rows: RNG.normal(170, 9, rows),
    "temperature": lambda rows: RNG.normal(37.2, 0.7, rows),
    "duration": lambda rows: RNG.exponential(5, rows),
    "troponin": lambda rows: RNG.lognormal(-4, 1.3, rows),
    "male": lambda rows: 1.0 * RNG.integers(0, 2, rows),
    "change": lambda rows: RNG.normal(0, 1, rows),
}


def check(name, values, vouched=None):
    refuse_other_units([name], values[:, None], Scaling.fit(DRAW[name](200)[:, None], np.arange(200)), vouched)


@pytest.mark.parametrize(
    ("name", "factor", "origin", "rows"),
    [
        *(("glucose", factor, 0, rows) for factor in (18, 1 / 18) for rows in (1, 100)),
        *((name, factor, 0, 100) for name in ("age", "duration") for factor in (12, 1 / 12, 365)),
        *(("weight", factor, 0, 100) for factor in (2.2046, 1 / 2.2046, 1000)),
        *(("height", factor, 0, 100) for factor in (0.01, 1 / 2.54)),
        ("temperature", 1.8, 32, 1),
        ("troponin", 1000, 0, 100),
        ("male", 1, 1, 100),
        ("change", 15, 100, 100),
    ],
)
def test_other_units_are_refused_unless_vouched_for(name, factor, origin, rows):
    values = origin + factor * DRAW[name](rows)
    with pytest.raises(InputError, match=f"'{name}' seems to be in other units.*--same-units \"{name}\""):
        check(name, values)
    check(name, values, [name.upper()])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", RNG.uniform(18, 25, 100)),
        ("age", RNG.uniform(2, 17, 100)),
        ("age", RNG.uniform(85, 100, 100)),
        ("glucose", RNG.lognormal(np.log(400), 0.25, 100)),
        ("glucose", np.array([1100.0])),
        ("glucose", np.array([12.0])),
        ("male", np.array([2.0])),
        ("weight", RNG.normal(130, 20, 100)),
        ("weight", RNG.normal(33, 12, 100).clip(10)),
        ("troponin", RNG.lognormal(-2, 1.3, 100)),
        ("troponin", np.append(DRAW["troponin"](96), [2, 5, 9, 14])),
        ("duration", np.zeros(50)),
        ("duration", np.array([0.05])),
        ("male", np.ones(50)),
        ("change", RNG.normal(3, 4, 100)),
    ],
)
def test_another_population_passes(name, values):
    assert check(name, values) is None
