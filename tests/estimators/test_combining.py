"""`combine`, against pooled rows, least squares and planted truth. Most sites share one shape, and so a compilation."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from ctlmeta import CTLModel, InputError, Upstream, combine, compare_sites, explain, load
from ctlmeta.core.linear.laplace import Likelihood
from ctlmeta.core.sites.information import discreet, summarise
from ctlmeta.estimators.storage.contents import contents
from ctlmeta.report import render
from ctlmeta_cli.main import app

pytestmark = pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")

TRUTH = {"x1": 0.6, "x2": -0.5, "x3": 0.4, "x4": 0.0, "c1": 0.4}
KINDS = {
    "binary": (["died"], {}),
    "classes": (["type"], {}),
    "count": (["visits"], {"count": ["visits"]}),
    "scale": (["grade"], {"ordinal": {"grade": ["low", "mid", "high"]}}),
    "time": (["days", "event"], {"event": {"days": "event"}, "horizon": [1.0]}),
}


def site(seed, rows=190, drug=0.5, level=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list(TRUTH))
    table["x3"] += 0.7 * table["x1"]
    table["x2"] = table["x2"] * (1 + seed % 3 / 4) + seed % 2 / 2
    table["drug"] = rng.choice(["no", "yes"], rows)
    score = level + table[list(TRUTH)] @ pd.Series(TRUTH) + drug * (table["drug"] == "yes")
    time, end = rng.exponential(size=rows) / np.exp(score), rng.uniform(0.5, 3 + seed % 3, rows)
    return table.assign(
        score=score,
        y=score + rng.normal(size=rows),
        died=1 * (score + rng.logistic(size=rows) > 0),
        type=np.array(list("abc"))[(np.outer(score, [0, 1, -1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)],
        visits=rng.poisson(np.exp(score / 2)),
        grade=np.array(["low", "mid", "high"])[np.digitize(score + rng.logistic(size=rows), [-1, 1])],
        days=np.minimum(time, end),
        event=1 * (time < end),
    )


def fit(table, y=("y",), **settings):
    settings = {"predictors": ["x*", "drug"], "context": ["c1"], "n_archetypes": 1} | settings
    return CTLModel(**settings).fit(table, table[list(y)])


TABLES, NEW = {name: site(seed) for seed, name in enumerate("abc")}, site(9, 2000)


@cache
def model(name):
    return fit(TABLES[name])


@pytest.fixture(scope="module")
def combined():
    return combine({name: model(name) for name in TABLES})


def predicted(fitted, table=NEW):
    return fitted.predict_table(table).filter(regex="_(pred|risk_1|prob_[a-z0-9]+)$").select_dtypes(float).to_numpy()


def test_it_has_the_slopes_and_errors_of_least_squares_on_the_pooled_rows(combined):
    rows = pd.concat(TABLES.values())
    x = rows[list(TRUTH)].assign(drug=1.0 * (rows["drug"] == "yes"))
    reference = LinearRegression().fit(x, rows["y"])
    errors = np.sqrt(np.diag(np.linalg.inv(np.cov(x.T) * len(x)))) * (rows["y"] - reference.predict(x)).std()
    found = combined.site_effects().query("site == 'combined'").set_index("term").loc[[*TRUTH, "drug=yes"]]
    assert (abs(found["estimate"] - reference.coef_) < errors).all()
    np.testing.assert_allclose((found["upper"] - found["estimate"]) / 1.96, errors, rtol=0.45)
    covered = combined.predict_table(NEW).eval("y_lower < @NEW.y < y_upper").mean()
    assert 0.87 < covered < 0.94
    assert "no clear difference" in combined.summary()["notes"][0]


@pytest.mark.parametrize(
    "kind", ["binary", "time", *(pytest.param(each, marks=pytest.mark.slow) for each in ("classes", "count", "scale"))]
)
def test_each_kind_predicts_as_the_pooled_rows_do(kind, tmp_path):
    y, settings = KINDS[kind]
    both = [fit(TABLES[name], y, **settings) for name in "ab"]
    combine(both).save(tmp_path / "all.ctlm")
    pooled = predicted(fit(pd.concat([TABLES["a"], TABLES["b"]]), y, **settings))
    gaps = [np.sqrt(np.mean((predicted(each) - pooled) ** 2)) for each in (load(tmp_path / "all.ctlm"), *both)]
    assert gaps[0] < 0.6 * np.mean(gaps[1:])


def test_the_order_and_the_grouping_of_files_do_not_matter(combined):
    np.testing.assert_array_equal(predicted(combine([model(name) for name in "cab"])), predicted(combined))
    nested = combine({"ab": combine({name: model(name) for name in "ab"}), "c": model("c")})
    assert abs(predicted(nested) - predicted(combined)).mean() < 0.03
    assert sorted(each.name for each in nested.sites_) == ["ab: a", "ab: b", "c"]


def test_a_site_counts_once(combined):
    for twice in ([model("a"), model("a")], [combined, model("b")], [model("a"), fit(TABLES["a"][1:])]):
        with pytest.raises(InputError, match=r"same rows|share many rows"):
            combine(twice)


def test_a_column_that_one_site_lacks_is_not_mistaken_for_its_correlate():
    sites = [fit(site(3, 1500)), fit(site(4, 1500).drop(columns="x3"))]
    assert sites[1].coefficients(NEW)["x1"].mean() == pytest.approx(0.6 + 0.7 * 0.4, abs=0.08)
    slopes = combine(sites).coefficients(NEW).mean()
    np.testing.assert_allclose(slopes[["x1", "x3"]], [0.6, 0.4], atol=0.08)


def test_other_names_and_labels_are_mapped_and_other_units_refused():
    table = TABLES["b"].rename(columns={"y": "outcome"}).replace({"drug": {"no": "placebo", "yes": "active"}})
    other = fit(table, ["outcome"])
    mapping = {"columns": {"outcome": "y"}, "labels": {"drug": {"placebo": "no", "active": "yes"}}}
    found = combine([model("a"), Upstream(other, **mapping)])
    np.testing.assert_allclose(predicted(found), predicted(combine([model("a"), model("b")])), atol=0.05)
    with pytest.raises(InputError, match="share no label of 'drug'"):
        combine([model("a"), Upstream(other, columns=mapping["columns"])])
    with pytest.raises(InputError, match="'x1'"):
        combine([model("a"), fit(TABLES["b"].assign(x1=TABLES["b"]["x1"] * 100 + 500))])


def test_a_site_with_another_effect_is_named_and_widens_that_interval_most(combined):
    found = combine({"a": model("a"), "b": model("b"), "odd": fit(site(2, drug=-1.0))})
    assert "in the effect of 'drug=yes'." in found.summary()["notes"][0]
    tables = [each.site_effects().set_index(["site", "term"]) for each in (found, combined)]
    assert tables[0].loc[("odd", "drug=yes"), "lower"] < -1 < tables[0].loc[("odd", "drug=yes"), "upper"]
    wider = (tables[0].eval("upper - lower") / tables[1].eval("upper - lower"))["combined"]
    assert wider["drug=yes"] > 3 and wider["x1"] < 1.5
    sites = compare_sites(found)
    assert not sites.cautions and 'alt="sites: ' in render(sites) and "<table>" in sites._repr_html_()
    own = sites.sites.effects
    twice = own.assign(term=own["term"].mask((own["site"] == "odd") & (own["term"] == "x1"), "X one"))
    assert all(name in replace(sites.sites, effects=twice).cautions[0] for name in ("'x1'", "'X one'"))
    assert "how effects differ between sites" in render(explain(found, NEW[:200]))


def test_a_combined_treatment_gives_benefits():
    settings = {"treatment": "drug", "control": "no"}
    benefit = combine([fit(TABLES[name], **settings) for name in "ab"]).benefit(NEW[:5], level=0.95)
    assert (benefit["lower"] < 0.5).all() and (benefit["upper"] > 0.5).all() and (benefit["lower"] > 0).all()


def test_borrowing_yields_on_the_one_effect_that_differs_and_explain_names_it():
    local = site(7, drug=-1.0)
    own = fit(local, upstream={name: model(name) for name in TABLES})
    assert "were combined" in " ".join(own.summary()["notes"])
    slope, error = (each(local)["drug=yes"].mean() for each in (own.coefficients, own.coefficient_errors))
    assert abs(slope + 1) < 1.96 * error < 0.45
    assert "These rows disagree with the upstream on the effect of 'drug=yes'." in explain(own, local).findings


def test_the_sums_in_a_file_do_not_give_back_a_person_who_is_left_out(tmp_path):
    """Whoever knows all rows but one subtracts their cross-products, and what is left would be that row's."""
    table, guessed = TABLES["a"], []
    model("a").save(tmp_path / "a.ctlm")
    products = contents(tmp_path / "a.ctlm")["state"]["summary"]["information"]["products"][0]
    x = model("a").inputs(table).x[:, :4]
    stored = (products / products[0, 0] * len(x))[1:5, 1:5]
    for row in range(len(x)):
        left = stored - (x.T @ x - np.outer(x[row], x[row]))
        guessed.append(np.c_[left[np.triu_indices(4, 1)], np.outer(x[row], x[row])[np.triu_indices(4, 1)]])
    guess, truth = np.vstack(guessed).T
    assert np.mean((guess - truth) ** 2) > truth.var()


def test_chance_correlations_are_not_kept_as_they_would_show_who_took_part():
    rows = np.random.default_rng(0).normal(size=(400, 60))
    design, places = np.c_[np.ones(200), rows[:200]], (np.arange(61), np.arange(0))
    fitted = [Likelihood(np.zeros(200), np.ones(200))]
    exact = summarise(design, places, np.zeros((1, 61)), np.zeros((200, 1)), fitted, np.arange(200))
    aucs = [
        roc_auc_score(np.arange(400) < 200, (rows @ np.triu(each.products[0, 1:, 1:], 1) * rows).sum(axis=1))
        for each in (exact, discreet(exact, design, fitted, np.arange(200)))
    ]
    assert aucs[0] > 0.95 and aucs[1] < 0.75


def test_the_command_combines_files_and_inspect_accounts_for_every_number(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in TABLES:
        model(name).save(f"{name}.ctlm")

    def run(line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False)

    assert "how effects differ" in run("combine a.ctlm b.ctlm c.ctlm -o all.ctlm --differences d.csv").stdout
    assert set(pd.read_csv("d.csv")["site"]) == {"combined", *TABLES}
    assert "given twice" in run("combine a.ctlm ./a.ctlm -o twice.ctlm").stderr
    assert "would replace" in run("combine a.ctlm b.ctlm -o a.ctlm").stderr

    def count(node):
        inside = node.values() if isinstance(node, dict) else node if isinstance(node, list) else None
        return isinstance(node, int | float) if inside is None else sum(map(count, inside))

    listed = sum(each["numbers"] for each in json.loads(run("inspect a.ctlm --json").stdout)["contents"])
    assert listed == count(json.loads(run("inspect a.ctlm --everything").stdout)) > 200
