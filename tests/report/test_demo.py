"""The demo, and with its three results the reports, the figure functions and the notebook's display."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

from ctlmeta import CTLRegressor, InputError, report
from ctlmeta.core.zeroshot.learned import LEVEL
from ctlmeta.data.simulation import TRIAL_EFFECTS, simulate_trial
from ctlmeta.report import demo
from ctlmeta_cli.main import app


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """What the command printed, and its examples by name."""
    examples, run = {}, demo.run_demo
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(demo, "run_demo", lambda *given: (examples.setdefault(each.name, each) for each in run(*given)))
        result = CliRunner().invoke(app, ["demo", "--out", str(tmp_path_factory.mktemp("demo") / "new")])
    assert result.exit_code == 0, result.output
    return result.output, examples


@pytest.fixture(scope="module")
def results(shown):
    return {name: each.evaluation for name, each in shown[1].items()}


@pytest.fixture(scope="module")
def pages(shown):
    return {name: each.report.read_text(encoding="utf-8") for name, each in shown[1].items()}


def test_the_demo_fits_a_screen_and_shows_three_gains(shown, results):
    lines = shown[0].splitlines()
    assert len(lines) <= 50 and max(map(len, lines)) <= 100
    assert shown[0].count("(a simulated") == 2 and "real patients" in shown[0]
    diet = results["zeroshot"].explanation.arm_effects.set_index("group").loc["diet"]
    assert diet["lower"] < TRIAL_EFFECTS["diet"] < diet["upper"] < 0
    assert results["benefit"].benefit.heterogeneity["p"].item() < 0.05
    assert results["ctl"].verdict.sentences[-1].startswith("The model is better than the same one without its upstream")


@pytest.mark.parametrize(
    ("name", "finding", "figure"),
    [("zeroshot", "lowers endurance", "effects"), ("benefit", "lowers symptoms", "benefit"), ("ctl", "best", "models")],
)
def test_a_page_opens_with_its_finding_and_one_figure(pages, name, finding, figure):
    top = pages[name].partition("<h2")[0]
    assert finding in top and "<table" not in top
    assert [alt.partition(":")[0] for alt in re.findall('<img alt="(.*?)"', top)] == [figure]
    assert {"Participants", "Calibration", "Performance by subgroup", "Methods"} <= set(
        re.findall("<h2.*?>(.*?)<", pages[name])
    )
    assert "by sex" in pages[name] and "by age" in pages[name] and "Calibration slope" in pages[name]


@pytest.mark.slow
def test_the_methods_name_the_priors(pages):
    assert f"{LEVEL['direct']:.2f} residual standard deviations" in pages["zeroshot"]
    assert "half-normal" in pages["benefit"] and "spike" not in pages["benefit"] and "spike" in pages["ctl"]


def test_participants_are_counted_by_group(results):
    table, found = simulate_trial().table, results["zeroshot"].participants.table
    found = found.set_index(["column", "label", "group"])
    diet = table[table["arm"] == "diet"]
    assert found.loc[("endurance", "missing", "diet"), "value"] == len(diet)
    assert found.loc[("sex", "male", "diet"), "share"] == (diet["sex"] == "male").mean()
    assert tuple(found.loc[("age", "", ""), ["value", "sd"]]) == pytest.approx(
        (table["age"].mean(), table["age"].std())
    )


def test_a_page_saves_each_table_with_its_bounds_as_numbers(pages, results):
    saved = dict(re.findall(r'download="(table-.*?)" href="data:text/csv;base64,(.*?)"', pages["zeroshot"]))
    assert len(saved) == pages["zeroshot"].count("<table>")
    (data,) = (data for name, data in saved.items() if "differences" in name)
    found, effects = pd.read_csv(io.BytesIO(base64.b64decode(data))), results["zeroshot"].explanation.arm_effects
    np.testing.assert_allclose(found[["Estimate", "Estimate: lower"]], effects[["estimate", "lower"]])
    assert pages["zeroshot"].count('.svg" href="data:image/svg+xml') == pages["zeroshot"].count("<img ")


@pytest.mark.parametrize(
    ("example", "function", "given"),
    [
        ("zeroshot", "effects", {}),
        ("zeroshot", "groups", {}),
        ("zeroshot", "calibration", {}),
        ("benefit", "benefit", {}),
        ("benefit", "benefit", {"by": "sex", "group": "drug"}),
        ("benefit", "benefit_calibration", {}),
        ("benefit", "curve", {"predictor": "arm=drug", "context": "marker"}),
        ("benefit", "map", {}),
        ("benefit", "archetypes", {}),
        ("ctl", "coefficients", {}),
        ("ctl", "patient", {}),
        ("ctl", "scores", {}),
        ("ctl", "scores", {"by": "sex"}),
    ],
)
def test_a_figure_is_drawn_on_the_axes_given(results, example, function, given):
    left, right = Figure().subplots(1, 2)
    assert getattr(report, f"plot_{function}")(results[example], ax=right, **given) is right
    assert right.has_data() and right.get_xlabel() and not left.has_data()


@pytest.mark.slow
def test_a_figure_that_a_result_lacks_is_refused_by_name(results):
    with pytest.raises(InputError, match="Did you mean 'marker'"):
        report.plot_benefit(results["benefit"], by="markr")
    with pytest.raises(InputError, match="no effects of arms"):
        report.plot_effects(results["ctl"])
    with pytest.raises(InputError, match="not a CTLRegressor"):
        report.render(CTLRegressor())


def test_a_notebook_shows_tables(results):
    for result in (*results.values(), results["benefit"].explanation):
        assert "<table>" in result._repr_mimebundle_()["text/html"]
    assert CTLRegressor()._repr_mimebundle_() == {"text/plain": "CTLRegressor()"}
