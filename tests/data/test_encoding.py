import numpy as np
import pandas as pd
import pytest

from ctlmeta.data.checks.copies import refuse_copies
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.targets.classes import Classes
from ctlmeta.data.targets.number import Number
from ctlmeta.data.targets.target import Sample
from ctlmeta.errors import InputError
from ctlmeta.options import SupervisedOptions

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"age": RNG.normal(50, 9, 40), "site": np.resize(["a", "b", "c"], 40), "race": [1, 2, 3, 4] * 10})


def test_declared_categories_get_an_indicator_each():
    names = Encoding.fit(TABLE, ["age", "race"], categorical=["race"]).names
    assert names == ["age", "race=1", "race=2", "race=3", "race=4"]


def test_free_text_is_refused():
    with pytest.raises(InputError, match="'note' has other text in almost every row"):
        Encoding.fit(TABLE.assign(note=[f"seen by doctor number {n} today" for n in range(40)]), ["note"])


def check_copies(target, other, categorical):
    outcomes, table = pd.DataFrame({"y": target}), pd.DataFrame({"x": other})
    target = (Classes if categorical else Number).plain(outcomes, "y", SupervisedOptions(), ["x", "y"])
    target = target.fitted(outcomes, Sample(table, np.arange(len(table)), None))
    encoding = Encoding.fit(table, ["x"])
    refuse_copies((target,), outcomes, encoding.standardize(table), encoding.names)


@pytest.mark.parametrize(
    ("target", "copy", "categorical"),
    [
        (TABLE["age"], (-2.2046 * TABLE["age"]).round(1), False),
        (TABLE["age"][:12], TABLE["age"][:12], False),
        (TABLE["age"], TABLE["age"].mask(TABLE.index % 4 == 0), False),
        (TABLE["race"] > 2, np.where(TABLE["race"] > 2, "dead", "alive"), True),
        (TABLE["site"], TABLE["site"].str.upper(), True),
        (TABLE["site"], TABLE["site"].map({"a": 3, "b": 1, "c": 2}), True),
    ],
)
def test_a_copy_of_the_target_is_caught_in_any_units_or_codes(target, copy, categorical):
    with pytest.raises(InputError, match="is a copy of the target 'y'"):
        check_copies(target, copy, categorical)


def test_a_strong_predictor_is_no_copy():
    assert check_copies(TABLE["age"], TABLE["age"] + RNG.normal(size=40), False) is None
    assert check_copies(TABLE["site"], TABLE["site"] == "a", True) is None
    assert check_copies(TABLE.index == 3, TABLE.index == 3, True) is None
