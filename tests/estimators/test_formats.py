"""Model files of every released format open and predict as they did. The fixtures are never regenerated."""

from pathlib import Path

import pandas as pd
import pytest

from ctlmeta import load

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")
@pytest.mark.parametrize("name", ["zeroshot", "zeroshot-paper", "ctl", "ctl-paper", "transfer", "network"])
def test_a_format_1_file_predicts_the_same(name):
    model, table = load(FORMAT_1 / f"{name}.ctlm"), pd.read_csv(FORMAT_1 / "simulated.csv")
    expected = pd.read_csv(FORMAT_1 / f"{name}.csv")
    pd.testing.assert_frame_equal(model.predict_table(table), expected, check_dtype=False, rtol=1e-4, atol=1e-5)
    assert model.summary()["rows"] == 240
