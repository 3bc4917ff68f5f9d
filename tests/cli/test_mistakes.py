"""A user's mistake exits 2, with a message that names it and no traceback."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from ctlmeta.data.simulation import simulate_trial
from ctlmeta_cli.main import app

TRAIN = "train zeroshot data.csv -o m.ctlm --group arm --post *_post --target endurance"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = simulate_trial(60).table
    table.assign(crp=[1, 2, "<5"] * 20, seen="2024-01-31", leak=2 * table["endurance"]).to_csv("data.csv", index=False)
    (tmp_path / "typo.toml").write_text('gruop = "arm"')
    (tmp_path / "form.toml").write_text("pre = 1.5")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (TRAIN.replace("data.csv", "absent.csv"), "Cannot read absent.csv: No such file"),
        (TRAIN.replace("data.csv", "."), "Cannot read .: Is a directory"),
        (TRAIN.replace(" --target endurance", ""), "No target is named"),
        (f"{TRAIN} --pre agee", "Did you mean 'age'?"),
        (f"{TRAIN} --study typo.toml", "Did you mean 'group'?"),
        (f"{TRAIN} --study form.toml", "pre takes a list"),
        (f"{TRAIN} --pre crp", "'crp' holds numbers, but data row 3 has '<5'"),
        (f"{TRAIN} --pre seen", "'seen' holds dates"),
        (f"{TRAIN} --pre leak", "'leak' is a copy of the target"),
        (f"{TRAIN} --pre endurance", "'endurance' is a target and also an input"),
        (f"{TRAIN} --pre id", "'id' looks like an id"),
        (f"{TRAIN} --missing agee=-99", "Did you mean 'age'?"),
        (f"{TRAIN} --encoding klingon", "klingon"),
        (f"{TRAIN} --separator ab", "one character"),
        (f"{TRAIN} --header-row 900", "no row 900"),
        (f"{TRAIN} --join data.csv", "Give --id"),
        (f"{TRAIN} --id id --join absent.csv", "Cannot read absent.csv"),
        (f"{TRAIN} --width 100000", "width must be whole numbers from 1 to 4,096"),
        ("predict data.csv data.csv", "data.csv is not a ctlmeta model file"),
        ("inspect absent.ctlm", "no such file"),
    ],
)
def test_a_mistake_is_named(line, message, tmp_path):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in " ".join(result.stderr.split()) and max(map(len, result.stderr.splitlines())) <= 100
    assert not (tmp_path / "m.ctlm").exists()


def test_training_and_predicting_do_not_wait_for_scikit_learn_or_flax():
    script = (
        "import sys, ctlmeta; from ctlmeta.data.simulation import simulate_cohort\n"
        "table, study, _ = simulate_cohort(); ctlmeta.open_study('ctl', table, study).fit().save('m.ctlm')\n"
        "ctlmeta.load('m.ctlm').predict_table(table); assert not {'flax', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("flags", ["--depth 99", "--study typo.toml", "-o absent/m.ctlm"])
def test_a_mistake_in_the_flags_is_answered_before_anything_heavy_is_imported(flags):
    script = (
        "import atexit, sys; from ctlmeta_cli.main import main\n"
        "atexit.register(lambda: print(sorted({'jax', 'pandas', 'sklearn'} & set(sys.modules)))); main()"
    )
    result = subprocess.run([sys.executable, "-c", script, *f"{TRAIN} {flags}".split()], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "[]\n")
