import re

import pytest
from typer.testing import CliRunner

from ctlmeta import __version__
from ctlmeta_cli.main import app

COMMANDS = [
    *(f"{verb} {method}" for verb in ("train", "evaluate") for method in ("zeroshot", "ctl", "network")),
    *("demo", "init", "predict", "effects", "explain", "combine", "validate", "archetypes", "inspect", "simulate"),
    *("impute", "equation"),
]


def run(line, **options):
    result = CliRunner().invoke(app, line.split(), prog_name="ctlmeta", catch_exceptions=False, **options)
    assert result.exit_code == 0
    return result.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_short_has_an_example_and_names_every_flag(command):
    short, full = run(f"{command} --help"), run(f"{command} --help-all")
    assert len(short.splitlines()) <= 45
    assert max(map(len, full.splitlines())) <= 100
    assert f"Example: ctlmeta {command} " in short
    described = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", full, re.M))
    assert {"--quiet", *["--json"] * (command != "impute")} <= described <= set(short.replace(",", " ").split())


def test_every_command_stands_under_a_question():
    groups = re.findall(r"^\S.*\?\n((?:  .*\n)+)", run("--help"), re.M)
    assert set(re.findall(r"^  (\w+)", "".join(groups), re.M)) == {command.split()[0] for command in COMMANDS}


def test_version_and_completion():
    assert run("--version") == f"ctlmeta {__version__}\n"
    typed = {"_CTLMETA_COMPLETE": "complete_bash", "COMP_WORDS": "ctlmeta train ctl --pred", "COMP_CWORD": "3"}
    assert run("", env=typed).split() == ["--predictors"]
