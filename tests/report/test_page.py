"""The page, on a study whose names are markup, mathematics and a formula."""

import base64
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest

from ctlmeta import CTLModel
from ctlmeta.data.simulation import simulate_cohort
from ctlmeta.evaluation import evaluate
from ctlmeta.evaluation.scores.resampling import Margin
from ctlmeta.report import figures, render
from ctlmeta.report.text.scores import subgroup_tables

NAMES = {"x1": "<b>", "x2": "$x$", "x3": "=1+1", "x4": "年齢", "x5": "$\\bad{$", "c1": "_c & <i>"}
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def result():
    table = simulate_cohort(442, predictors=8, contexts=4).table.rename(columns=NAMES)
    y = (table["y"] > 0).map({True: "<u>yes", False: "$no$"}).rename("<script>")
    table["ward"] = np.where(table["y"] > 1, "cases only", "$a$")
    context = {"<a>": [NAMES["c1"], "c2"], "b": ["c3", "c4"]}
    model = CTLModel(id="id", predictors=list(table.columns[1:9]), context=context, n_archetypes=1)
    return evaluate(model, table, y, split=0.2, by="ward", explained=True)


@pytest.fixture(scope="module")
def page(result):
    return render(result, "<title>")


def test_names_stay_text_in_the_page(page):
    assert not re.search("<(b|i|u|a|script)>", page)
    assert "&lt;b&gt;" in page
    assert page.count("<title>") == 1


def test_names_stay_text_in_figures(page):
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall('src="[^"]*base64,([^"]+)"', page)]
    texts = {text.text for image in images for text in image.iter("{http://www.w3.org/2000/svg}text")}
    assert {"<b>", "$x$", "=1+1", "年齢", "$\\bad{$"} <= texts


def test_the_page_is_self_contained_and_shows_no_id(page, result):
    assert all(source.startswith(("data:", "#")) for source in re.findall('(?:src|href)="([^"]*)"', page))
    assert "S0-" not in page
    assert page.index(result.verdict.sentences[0]) < page.index("<table>")


def test_names_stay_text_in_a_notebook_and_in_saved_tables(result, page):
    assert not re.search("<(b|i|u|a|script)>", shown := result._repr_html_() + result.explanation._repr_html_())
    assert "&lt;b&gt;" in shown
    saved = b"".join(map(base64.b64decode, re.findall('csv;base64,([^"]+)"', page))).decode()
    assert "'=1+1" in saved and not re.search('(^|[,\n])"?=', saved)


def test_a_model_without_heterogeneity_gets_a_sentence_and_no_flat_figure(page):
    drawn = {name.partition(":")[0] for name in re.findall('<img alt="(.*?)"', page)}
    assert "coefficients" in drawn and not drawn & {"map", "curves", "archetypes", "modalities"}
    assert "the same coefficients for everyone" in page and "Middle 90%" not in page


def test_no_bound_is_impossible(result):
    few = Margin(draws=2, people=30, units=np.array([3, 4]), inflation=1).interval(np.array([0.2, 0.1, 0.3, 0, 0.9]))
    assert few.lower < -1 and few.within(1)[1:] == (-1, 1)
    shares = result.scores[result.scores["metric"].isin(["auc", "accuracy", "brier"])]
    assert shares["lower"].min() >= 0 and shares["upper"].max() <= 1 and shares["difference_lower"].min() >= -1


def test_an_undefined_score_says_why(result):
    by_ward = list(subgroup_tables(result))[-1]
    (row,) = (row for row in by_ward.rows if row[0] == "cases only")
    assert row[by_ward.header.index("AUC")] == "undefined"
    assert "one class" in by_ward.note


def test_figures_are_returned_and_leave_settings_alone(result):
    settings = ("text.parse_math", "font.size", "svg.fonttype")
    before = [mpl.rcParams[name] for name in settings]
    found = figures(result)
    kinds = {
        "models",
        "targets",
        "by ward",
        "gap",
        "AUC gap",
        "calibration",
        "predictors",
        "map",
        "curves",
        "patient",
        "modalities",
    }
    assert kinds <= {name.split(":")[0] for name in found}
    assert [mpl.rcParams[name] for name in settings] == before
    bars = sorted((bar.get_width() for bar in found["predictors: <script>"].axes[0].patches), reverse=True)
    assert bars == pytest.approx(list(result.explanation.effects["<script>"].importance["size"]))


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_a_browser_decodes_every_figure(page, tmp_path):
    # The page allows no script, so the probe goes into a copy without that rule.
    probe = "<script>onload = () => document.title = [...document.images].filter(i => i.naturalWidth).length</script>"
    (tmp_path / "report.html").write_text(re.sub("<meta http-equiv[^>]*>", probe, page), encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run([*command, (tmp_path / "report.html").as_uri()], capture_output=True, timeout=120).stdout
    assert f"<title>{page.count('<img ')}</title>".encode() in shown
    assert b"<td>&lt;b&gt;</td>" in shown
