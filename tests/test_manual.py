"""The manual's examples run as they are written, and give the output, pictures and figures that it shows.

With CTLMETA_REDRAW=1, the output and pictures are written to the manual. Then mend the quoted wording by hand.
"""

import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot
from typer.testing import CliRunner

from ctlmeta_cli.main import app

ROOT = Path(__file__).parents[1]
QUESTIONS = [f"docs/{name}.md" for name in ("zeroshot", "new-trial", "ctl", "benefit", "survival", "sites")]
OTHERS = ["README.md", *(f"docs/{name}.md" for name in ("reports", "upstream"))]
OTHERS += [pytest.param(f"docs/{name}.md", marks=pytest.mark.slow) for name in ("jax", "scikit-learn")]
DECIMAL = r"\d+\.\d+"


def run_commands(code):
    """Gives the last one's output."""
    printed = ""
    for line in re.findall(r"^ctlmeta (.*)", code, re.M):
        result = CliRunner().invoke(app, shlex.split(line, comments=True))
        assert result.exit_code == 0, (line, result.output)
        assert max(map(len, result.output.splitlines()), default=0) <= 100, line
        printed = result.stdout
    return printed


def assert_alike(shown, printed):
    """Another machine rounds otherwise, so a fit's figures need only be near."""
    words, numbers = (
        [pattern(text) for text in (shown, printed)]
        for pattern in (
            lambda text: set(re.findall(r"[^\W\d]{2,}", text)),
            lambda text: [float(each) for each in re.findall(r"[-+]?" + DECIMAL, text.split("\n\n")[0])],
        )
    )
    assert words[0] <= words[1]
    assert numbers[0] == pytest.approx(numbers[1], rel=0.1, abs=0.1)


@pytest.mark.parametrize("page", QUESTIONS + OTHERS)
def test_the_commands_and_code_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names, redraw = (ROOT / page).read_text(encoding="utf-8"), {}, os.environ.get("CTLMETA_REDRAW")
    blocks = re.findall(r"```(sh|python|text)\n(.*?)```", text, re.S)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        elif language == "sh":
            printed = run_commands(code)
        elif redraw:
            start = "\n\n".join(printed.split("\n\n")[: code.count("\n\n") + 1])
            text = text.replace(f"```text\n{code}```", f"```text\n{start}\n```", 1)
            (ROOT / page).write_text(text, encoding="utf-8")
        else:
            assert_alike(code, printed)
    pyplot.close("all")
    for picture in re.findall(r"\]\(images/(.*?)\)", text):
        assert "<svg" in Path(picture).read_text(encoding="utf-8")
        if redraw:
            shutil.copy(picture, ROOT / "docs/images")


@pytest.mark.parametrize("page", QUESTIONS)
def test_a_question_has_a_picture_and_words_its_result_in_the_figures_that_it_shows(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    quoted = re.findall(DECIMAL, " ".join(re.findall("^> (.*)", text, re.M)))
    assert quoted and "](images/" in text
    assert set(quoted) <= set(re.findall(DECIMAL, " ".join(re.findall("```text(.*?)```", text, re.S))))


def test_every_link_leads_to_a_file_and_heading():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]:
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
                assert heading in anchors, (page, file, heading)


@pytest.mark.slow
def test_reptile_beats_joint_training_on_sine_waves():
    errors = runpy.run_path(str(ROOT / "examples/sine_waves.py"))["errors"]
    assert errors["Reptile"] < 0.7 * errors["joint training"]


def test_phi_trains_as_a_layer():
    assert runpy.run_path(str(ROOT / "examples/phi_as_a_layer.py"))["explained"] > 0.9
