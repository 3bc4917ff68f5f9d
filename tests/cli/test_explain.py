"""`ctlmeta explain`."""

import json

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from ctlmeta import CTLModel
from ctlmeta.data.simulation import simulate_cohort
from ctlmeta_cli.main import app


def test_coefficients_are_written_for_every_row_and_ids_shown_only_if_asked(tmp_path):
    table = simulate_cohort(442, predictors=8, contexts=4).table.rename(columns={"x1": "=1+1"})
    model = CTLModel(id="id", context={"a": ["c1", "c2"], "b": ["c3", "c4"]}).fit(table, table["y"])
    model.save(tmp_path / "model.ctlm")
    table.to_csv(tmp_path / "data.csv", index=False)

    def run(*flags):
        return CliRunner().invoke(app, ["explain", *map(str, [tmp_path / "model.ctlm", tmp_path / "data.csv", *flags])])

    text = run("--coefficients", tmp_path / "out.csv", "--row", 3).stdout
    assert "data row 3" in text
    assert "S0-" not in text
    written = pd.read_csv(tmp_path / "out.csv", index_col="id")
    assert list(written.columns[:2]) == ["intercept", "'=1+1"]
    predicted = written["intercept"] + (written.iloc[:, 1:] * table.iloc[:, 1:9].to_numpy()).sum(axis=1)
    np.testing.assert_allclose(predicted, model.predict(table), atol=1e-4)
    assert json.loads(run("--row", 3, "--show-ids", "--json").stdout)["patient"] == "id S0-3"
    assert run("--report", tmp_path / "model.ctlm").exit_code == 2
