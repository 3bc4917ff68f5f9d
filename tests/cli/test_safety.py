"""Nothing is lost, whatever happens around a command."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ctlmeta.data.simulation import simulate_trial
from ctlmeta.estimators import studies
from ctlmeta_cli.main import app

TABLE = simulate_trial(60).table
TRAIN = "train ctl data.csv --id id --target endurance --predictors age,sex,*_pre --context later=*_post"
MAIN = "from ctlmeta_cli.main import main; main()"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("data.csv", index=False)
    TABLE[["id"]].assign(gene=range(60)).to_csv("genes.csv", index=False)
    Path("study.toml").write_text('join = ["genes.csv"]')
    Path("m.ctlm").write_text("old")


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def start(line, before="", **details):
    """In a process of its own, with a cache of its own."""
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name} | {"CTLMETA_CACHE": "cache"}
    command = [sys.executable, "-c", f"{before}\n{MAIN}", *line.split()]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **details)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        f"{TRAIN} -o ./data.csv",
        f"{TRAIN} --study study.toml -o study.toml",
        f"{TRAIN} --study study.toml -o genes.csv",
        f"{TRAIN} --upstream other=m.ctlm -o m.ctlm",
        "predict m.ctlm data.csv -o m.ctlm",
        "predict m.ctlm data.csv -o data.csv",
        "predict m.ctlm data.csv --join genes.csv -o genes.csv",
        "init data.csv -o data.csv",
    ],
)
def test_an_output_never_replaces_an_input(line):
    before, result = files(), run(line)
    assert result.exit_code == 2 and "would replace" in result.stderr
    assert files() == before


def test_nor_the_file_on_standard_input():
    with open("data.csv") as data:
        assert "would replace" in start("predict m.ctlm - -o data.csv", stdin=data).communicate()[1]


def test_an_unwritable_output_fails_before_the_fit(monkeypatch):
    monkeypatch.delattr(studies, "open_study")
    assert "Cannot write absent/m.ctlm" in run(f"{TRAIN} -o absent/m.ctlm").stderr


def test_a_full_disk_leaves_the_old_model_whole(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = files()
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left on device. Any earlier file is unchanged" in run(f"{TRAIN} -o m.ctlm").stderr
    assert files() == before


# Each says when it is under way. The first never returns to Python, as a long compilation or fit does not.
BUSY = "print('now', flush=True); hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"
WRITING = "os.fsync = lambda _: (print('now', flush=True), time.sleep(60)); write_bytes('m.ctlm', b'new')"


@pytest.mark.parametrize("work", [BUSY, WRITING], ids=["computing", "writing"])
def test_ctrl_c_stops_at_once_and_leaves_everything_as_it_was(work):
    stand_in = (
        "import hashlib, os, signal, sys, time, types; from ctlmeta.data.output.writing import write_bytes\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"def open_study(*_): {work}\n"
        "sys.modules['ctlmeta.estimators.studies'] = types.SimpleNamespace(open_study=open_study)"
    )
    before, process = files(), start(f"{TRAIN} -o m.ctlm", stand_in)
    try:
        assert process.stdout.readline() == "now\n"
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=5) == ("", "Stopped.\n")
    finally:
        process.kill()
    assert process.returncode == 130
    assert files() == before


def test_two_commands_at_once_do_no_harm():
    run("train zeroshot data.csv --target endurance --group arm --pre age,sex,*_pre --post *_post -o m.ctlm")
    line, expected = "predict m.ctlm data.csv -o out.csv", run("predict m.ctlm data.csv").stdout
    for process in [start(line), start(line)]:
        assert (process.communicate()[1], process.returncode) == ("", 0)
    assert Path("out.csv").read_text() == expected
    assert not list(Path().glob(".ctlmeta-*"))
