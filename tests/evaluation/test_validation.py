"""`validate` on published scores, which need no fit, beside scikit-learn and the planted truth."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import brier_score_loss, log_loss, mean_poisson_deviance, roc_auc_score
from typer.testing import CliRunner

from ctlmeta import CTLModel, DataWarning, InputError, RiskScore, Upstream, load, validate
from ctlmeta.data.simulated_outcomes import censored_time, exposed_count
from ctlmeta.data.simulation import simulate_trial
from ctlmeta.evaluation.splits.baselines import LINE, fit_baseline
from ctlmeta_cli.main import app

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)
TABLE = pd.DataFrame({"x": X, "ldl": 2 + X + RNG.normal(size=300), "sex": RNG.choice(["<f>", "m"], 300)})
TABLE = TABLE.assign(death=np.where(RNG.random(300) < expit(X - 1), "dead", "alive"))
for drawn in (censored_time(X, RNG), exposed_count(X, RNG)):
    TABLE = TABLE.assign(**drawn.outcomes, **drawn.inputs)
DEAD, BOLD = TABLE["death"] == "dead", RiskScore({"x": 2.5}, 0.5, "logit", "death")


def row(result, metric, model="unchanged"):
    return result.scores.set_index(["by", "metric", "model"]).sort_index().loc["", metric, model]


def covers(result, metric, truth, model="unchanged"):
    found = row(result, metric, model)
    return found["lower"] < truth < found["upper"]


@pytest.fixture(scope="module")
def bold():
    return validate(BOLD, TABLE)


def test_an_overconfident_score_ranks_well_and_is_mended_by_recalibration(bold):
    risk, line = expit(2.5 * X + 0.5), LogisticRegression(alpha=0.0, tol=1e-9).fit(2.5 * X[:, None], DEAD)
    assert row(bold, "auc")["estimate"] == pytest.approx(roc_auc_score(DEAD, risk))
    assert row(bold, "brier")["estimate"] == pytest.approx(brier_score_loss(DEAD, risk))
    assert row(bold, "total_ratio")["estimate"] == pytest.approx(DEAD.sum() / risk.sum())
    assert row(bold, "calibration_slope")["estimate"] == pytest.approx(line.coef_.item(), rel=1e-3)
    assert covers(bold, "calibration_slope", 0.4) and not covers(bold, "calibration_slope", 1)
    assert bold.verdict.result == "worse" and "Recalibration improves it" in str(bold.verdict)


def test_no_row_helps_with_its_own_recalibration(bold):
    tested = np.zeros(300, int)
    for split in bold.protocol.splits:
        line = LogisticRegression(alpha=0.0).fit(X[split.train, None], DEAD[split.train])
        found = bold.predictions["death"]["recalibrated"].values[0, split.test]
        np.testing.assert_allclose(found, line.predict_proba(X[split.test, None]), atol=1e-3)
        tested += split.test & ~split.train
    assert (tested == 1).all()


def test_a_number_and_a_count_get_the_slopes_of_their_own_regressions():
    number = validate(RiskScore({"x": 2}, 2), TABLE[["x"]], TABLE["ldl"].to_numpy())
    assert row(number, "calibration_slope")["estimate"] == pytest.approx(np.polyfit(2 * X, TABLE["ldl"], 1)[0])
    assert row(number, "mse")["estimate"] == pytest.approx(np.mean((2 + 2 * X - TABLE["ldl"]) ** 2))
    count, years = (
        validate(RiskScore({"x": 1}, 0, "log", "visits", exposure="person_years"), TABLE),
        TABLE["person_years"],
    )
    line = PoissonRegressor(alpha=0, tol=1e-9).fit(X[:, None], TABLE["visits"] / years, years)
    assert row(count, "calibration_slope")["estimate"] == pytest.approx(line.coef_.item(), rel=1e-4)
    deviance = mean_poisson_deviance(TABLE["visits"], np.exp(X) * years)
    assert row(count, "poisson_deviance")["estimate"] == pytest.approx(deviance)
    assert covers(count, "total_ratio", 1.5) and count.verdict.result == "worse"


def test_a_cox_score_is_scored_at_its_own_times_or_without_a_baseline():
    survival = {365: np.exp(-((365 / 900) ** 1.3)), 5000: 0.01}
    with pytest.raises(InputError, match="at '365', '5000' only"):
        validate(RiskScore({"x": 1}, 0, "cox", "time", event="event", survival=survival), TABLE, horizon=730)
    with pytest.warns(DataWarning, match="ends here before the horizon 5000"):
        right = validate(RiskScore({"x": 1}, 0, "cox", survival=survival), TABLE[["x"]], TABLE[["event", "time"]])
    assert covers(right, "observed_expected_at_365", 1) and covers(right, "calibration_slope_at_365", 1)
    assert right.verdict.result != "worse"
    with pytest.warns(DataWarning, match="no baseline `survival`"):
        steep = validate(RiskScore({"x": 3}, 0, "cox", "time", event="event"), TABLE, horizon=365)
    assert row(steep, "concordance")["estimate"] == pytest.approx(row(right, "concordance")["estimate"], abs=0.01)
    assert row(steep, "calibration_slope_at_365")["upper"] < 0.6 and steep.verdict.result == "worse"


def test_several_classes_share_one_slope_of_greatest_likelihood():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(500, 3))
    codes = (0.5 * scores + [0.5, 0, -0.5] + rng.gumbel(size=scores.shape)).argmax(axis=1)
    best = minimize(lambda b: log_loss(codes, softmax(b[0] * scores + [0, *b[1:]], axis=1)), np.zeros(3)).x
    wanted = softmax(best[0] * scores + [0, *best[1:]], axis=1)
    np.testing.assert_allclose(fit_baseline(LINE, scores, codes, 3)(scores), wanted, atol=1e-3)


@pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")
def test_a_released_zero_shot_model_is_validated_on_another_trial():
    model, table = load(Path(__file__).parents[1] / "fixtures/format-1/zeroshot.ctlm"), simulate_trial(seed=5).table
    errors = model.predict_table(table)["endurance_pred"] - table["endurance"]
    assert validate(model, table).table("mse").at["endurance", "unchanged"] == pytest.approx((errors**2).mean())


def test_names_and_labels_can_be_mapped(bold):
    table = TABLE.rename(columns={"x": "marker", "death": "end"})
    upstream = Upstream(BOLD, columns={"x": "marker", "death": "end"})
    mapped = validate(upstream, table.assign(end=table["end"].to_numpy()[::-1]), table["end"])
    pd.testing.assert_frame_equal(mapped.scores, bold.scores)


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (CTLModel(), TABLE, "takes a fitted ctlmeta model"),
        (BOLD, TABLE.drop(columns="x"), "needs 'x'"),
        (BOLD, TABLE.drop(columns="death"), "needs 'death'"),
        (BOLD, TABLE[:15], "20 values"),
        (BOLD, TABLE.assign(x=TABLE["x"].mask(TABLE.index < 9, -999)), "-999"),
        (RiskScore({"x": 1}, 0, "logit", "visits"), TABLE, "of a binary outcome"),
        (RiskScore({"x": 1}, 0, "cox", "time"), TABLE, "which column marks the event"),
    ],
)
@pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")
def test_a_mistake_is_named(model, table, message):
    with pytest.raises(InputError, match=message):
        validate(model, table)


def test_the_command_prints_what_the_library_gives_and_writes_a_page(bold, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("new.csv", index=False)
    (tmp_path / "bold.toml").write_text('link = "logit"\ntarget = "death"\nintercept = 0.5\ncoefficients = { x = 2.5 }')
    text = CliRunner().invoke(app, "validate bold.toml new.csv --by sex --report page.html").stdout
    assert text.startswith("Verdict: ") and max(map(len, text.splitlines())) <= 100
    assert "exclude the ideal: Calibration slope; Calibration intercept" in " ".join(text.split())
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;f&gt;" in page and "<f>" not in page and "calibration: death=dead" in page
    found = json.loads(CliRunner().invoke(app, "validate bold.toml new.csv --json").stdout)
    assert found["verdict"]["text"] == str(bold.verdict) and len(found["calibration"]) == 10
