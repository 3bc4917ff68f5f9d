"""Model files of every released format open and answer as they did. The fixtures are never regenerated."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

from ctlmeta import load

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures"
FREEZE = runpy.run_path(str(FIXTURES / "freeze.py"))
FORMAT_1 = FIXTURES / "format-1"


@pytest.mark.parametrize("name", ["zeroshot", "zeroshot-paper", "ctl", "ctl-paper", "transfer", "network"])
def test_a_format_1_file_predicts_the_same(name):
    model, table = load(FORMAT_1 / f"{name}.ctlm"), pd.read_csv(FORMAT_1 / "simulated.csv")
    expected = pd.read_csv(FORMAT_1 / f"{name}.csv")
    pd.testing.assert_frame_equal(model.predict_table(table), expected, check_dtype=False, rtol=1e-4, atol=1e-5)
    assert model.summary()["rows"] == 240


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("release-*/*.ctlm")), ids=lambda file: file.stem)
def test_every_sort_of_released_model_keeps_its_answers(file):
    found = FREEZE["answers"](load(file, FREEZE["FOREIGN"]), pd.read_csv(file.with_name("questions.csv")))
    expected = pd.read_csv(file.with_suffix(".csv"))
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("release-*/*.ctlm")), ids=lambda file: file.stem)
def test_a_released_model_saved_again_is_whole(file, tmp_path):
    model, questions = load(file, FREEZE["FOREIGN"]), pd.read_csv(file.with_name("questions.csv"))
    model.save(tmp_path / "again.ctlm")
    again = load(tmp_path / "again.ctlm", FREEZE["FOREIGN"])
    assert FREEZE["answers"](again, questions).equals(FREEZE["answers"](model, questions))
    assert repr(again.summary()) == repr(model.summary())
