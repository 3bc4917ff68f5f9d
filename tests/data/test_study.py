import pandas as pd
import pytest

from ctlmeta import open_study
from ctlmeta.data.study import read_study
from ctlmeta.errors import InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('tragets = ["y"]', "unknown key 'tragets'. Did you mean 'targets'"),
        ("id = patient", "line 1"),
        ('baseline = ["a"]', "must be a table"),
        ('decimal = "comma"', "decimal must be one of"),
        ('[context]\nclinical = ["age"]\nseed = 1', r"'seed' is inside \[context\]"),
        ('[baseline]\na = "b"\nmissing = [-99]', r"'missing' is inside \[baseline\]"),
    ],
)
def test_mistakes_in_a_study_file_are_named(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_study(tmp_path / "study.toml")


def test_joined_files_are_found_beside_a_study_file_saved_by_notepad(tmp_path):
    (tmp_path / "study.toml").write_bytes(b'\xef\xbb\xbfjoin = "genes.csv"\r\n')
    assert read_study(tmp_path / "study.toml") == {"join": [str(tmp_path / "genes.csv")]}


def test_a_misspelt_key_in_a_dict_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'missing'"):
        open_study("ctl", pd.DataFrame({"y": [1]}), {"targets": ["y"], "mising": [-99]})


def test_ids_and_targets_take_the_spelling_of_the_study(tmp_path):
    (tmp_path / "data.csv").write_text("ID,X,Y\n007,1,-99\n008,2,5\n")
    _, table, y = open_study("ctl", tmp_path / "data.csv", {"id": "id", "targets": ["y"], "missing": [-99]})
    assert list(table["id"]) == ["007", "008"]
    assert list(y["y"].isna()) == [True, False]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["age", "µg/L", "≥65 ±½", "体重"])
def test_a_study_file_opens_in_each_encoding_that_windows_writes(tmp_path, encoding, name):
    mark = "\ufeff" if "16" in encoding else ""
    (tmp_path / "study.toml").write_bytes(f'{mark}encoding = "cp1252"\r\npre = ["{name}"]\r\n'.encode(encoding))
    assert read_study(tmp_path / "study.toml") == {"encoding": "cp1252", "pre": [name]}


def test_a_study_file_in_another_encoding_is_told_which_to_use(tmp_path):
    (tmp_path / "study.toml").write_bytes('pre = ["Größe"]'.encode("cp1252"))
    with pytest.raises(InputError, match="choosing UTF-8"):
        read_study(tmp_path / "study.toml")


@pytest.mark.parametrize(
    "text",
    [
        r'join = "C:\Users\me\genes.csv"',
        r'join = ["data\genes.csv"]',
        r'join = "data\new.csv"',
        r'upstream = { a = "models\brain.ctlm" }',
        r'upstream = { a = { model = "models\trial.ctlm" } }',
        r'context = { scan = "arrays\ribs.npy" }',
    ],
)
def test_a_backslash_in_a_path_gets_its_remedy(tmp_path, text):
    (tmp_path / "study.toml").write_text(f'id = "id"\n{text}\n')
    with pytest.raises(InputError, match="forward slashes"):
        read_study(tmp_path / "study.toml")
