"""What differs on Windows, as far as stand-ins can show it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ctlmeta.data.simulation import simulate_trial
from ctlmeta_cli.main import app

ROOT = Path(__file__).parents[2]
# Only Typer is told that this is Windows, since pathlib would believe it too.
AS_WINDOWS = """
import os, types, typer.core
typer.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
from ctlmeta_cli.main import main; main()
"""


def run_as_windows(line, folder):
    """A redirected stream there has the encoding of the locale."""
    command, env = [sys.executable, "-c", AS_WINDOWS, *line.split()], os.environ | {"PYTHONIOENCODING": "cp1252"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True)


def test_a_glob_names_columns_even_where_a_file_matches_it(tmp_path):
    simulate_trial(60).table.rename(columns={"age": "Δ"}).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "endurance notes.txt").touch()
    done = run_as_windows("init data.csv --target endur*", tmp_path)
    assert done.returncode == 0, done.stderr
    assert 'targets = ["endurance"]' in done.stdout.decode() and '"Δ"' in done.stdout.decode()


@pytest.mark.parametrize("command", ["train zeroshot", "train ctl", "train network", "evaluate ctl", "archetypes"])
def test_help_suits_any_shell_and_any_code_page(command):
    page = CliRunner().invoke(app, [*command.split(), "--help-all"]).stdout
    assert page.isascii() and "'" not in page.partition("Example:")[2]


def test_the_manual_has_no_single_quotes_in_commands():
    """cmd.exe would pass them on as part of the name."""
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        assert not re.findall(r"(?:--[a-z-]+|pip install) (?:\S+=)?'.*", page.read_text(encoding="utf-8")), page
