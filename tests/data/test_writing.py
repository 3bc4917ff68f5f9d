import csv
import errno
import io
import ntpath
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from ctlmeta.data.output.csv_output import csv_text, write_csv
from ctlmeta.data.output.writing import check_outputs, write_bytes
from ctlmeta.errors import InputError


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old.csv").write_text("old")
    return tmp_path / "old.csv"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_output_cannot_replace_an_input_under_another_name(old, link):
    link(old, old.with_name("alias.csv"))
    with pytest.raises(InputError, match="would replace"):
        check_outputs([old.with_name("alias.csv")], [old])


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent/out.csv", "Cannot write"), (".", "is a folder"), ("x" * 300, "Cannot write"), ("out.xlsx", "as CSV")],
    ids=["no folder", "folder", "long name", "Excel"],
)
def test_an_output_that_cannot_be_written_is_refused_beforehand(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_outputs([tmp_path / name])
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_file_whole(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        write_bytes(old, b"new")
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_a_kill_during_a_write_leaves_the_old_file_whole(old):
    script = (
        "import os, signal, sys; from ctlmeta.data.output.writing import write_bytes\n"
        "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)\n"
        "write_bytes(sys.argv[1], b'new')"
    )
    assert subprocess.run([sys.executable, "-c", script, old]).returncode == -signal.SIGKILL
    assert old.read_text() == "old"


def test_a_rewritten_file_stays_private(old):
    old.chmod(0o600)
    write_bytes(old, b"new")
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("new", 0o600)


def test_text_cannot_become_a_formula():
    cells = ["=1+1", " @SUM(A1)", "+A1", "-1+A1", "-5", "a\r=1", "ok"]
    header, *rows = csv.reader(io.StringIO(csv_text(pd.DataFrame({"=name": cells, "number": -1.5})), newline=""))
    assert header == ["'=name", "number"]
    assert [row[0] for row in rows] == ["'=1+1", "' @SUM(A1)", "'+A1", "'-1+A1", "-5", "a\n=1", "ok"]
    assert {row[1] for row in rows} == {"-1.5"}


def test_accents_survive_excel(tmp_path):
    write_csv(tmp_path / "out.csv", pd.DataFrame({"site": ["Zürich"]}))
    assert (tmp_path / "out.csv").read_bytes() == "site\nZürich\n".encode("utf-8-sig")


def test_record_numbers_dates_and_gaps_keep_their_look():
    table = pd.DataFrame({"n": [123456789006.0, None], "on": pd.to_datetime(["2020-01-31", None]), "x": [0.1, -2e-7]})
    assert csv_text(table.assign(gone=None)) == "n,on,x,gone\n123456789006,2020-01-31,0.1,\n,,-2e-7,\n"


def denied(*_, **__):
    raise PermissionError(errno.EACCES, "The process cannot access the file because it is being used")


def test_a_file_that_excel_holds_is_refused_beforehand(old, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"old\.csv: it is open in .* Close it"):
        patch.setattr(Path, "open", denied)
        check_outputs([old])
    assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])


def test_checking_an_output_leaves_it_as_it_was(old):
    changed = old.stat().st_mtime_ns
    check_outputs([old])
    assert (old.read_text(), old.stat().st_mtime_ns) == ("old", changed)


def test_a_file_that_excel_opens_during_the_work_stays_whole(old, monkeypatch):
    monkeypatch.setattr(os, "replace", denied)
    with pytest.raises(InputError, match="open in another program"):
        write_bytes(old, b"new")
    assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])


def test_a_partial_file_that_cannot_be_deleted_does_not_hide_the_cause(old, monkeypatch):
    monkeypatch.setattr(os, "replace", denied)
    monkeypatch.setattr(os, "unlink", denied)
    with pytest.raises(InputError, match="open in another program"):
        write_bytes(old, b"new")


def test_on_windows_two_outputs_that_differ_in_case_are_one(tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "normcase", ntpath.normcase)
    with pytest.raises(InputError, match="would replace"):
        check_outputs([tmp_path / "out.csv", tmp_path / "OUT.csv"])
