"""The walk-throughs and examples run as they are written."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ctlmeta_cli.main import app

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/zeroshot.md",
        "docs/effects.md",
        "docs/ctl.md",
        "docs/benefit.md",
        "docs/outcomes.md",
        "docs/sites.md",
        "docs/jax.md",
        "docs/scikit-learn.md",
    ],
)
def test_the_commands_and_code_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S), {}
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
            continue
        # The demo has a test of its own.
        for line in re.findall(r"^ctlmeta (?!demo)(.*)", code, re.M):
            result = CliRunner().invoke(app, shlex.split(line, comments=True))
            assert result.exit_code == 0, (line, result.output)


def test_every_link_leads_to_a_file_and_heading():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_reptile_beats_joint_training_on_sine_waves():
    errors = runpy.run_path(str(ROOT / "examples/sine_waves.py"))["errors"]
    assert errors["Reptile"] < 0.7 * errors["joint training"]


def test_phi_trains_as_a_layer():
    assert runpy.run_path(str(ROOT / "examples/phi_as_a_layer.py"))["explained"] > 0.9
