"""A file as people save it gives the clean file's table, or a message that names the cause."""

import datetime
import gzip
import io
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

from ctlmeta.data.columns.roles import SHAPING, VALUE_LABELS
from ctlmeta.data.columns.values import find_labels, is_numeric, numbers
from ctlmeta.data.files.reading import read_table
from ctlmeta.errors import DataWarning, InputError

CLEAN = "id,arm,site,dose,steps\n001,None,Zürich,1.5,12028\n002,NA,Genève,,950\n010,diet,Zürich,-0.25,1200\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, ROWS = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **{"id": "id", "categorical": "arm"} | options)

    return read


def clean():
    return pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}, keep_default_na=False, na_values=[""])


def assert_clean(table):
    table = table.rename(columns=str.lower)
    assert list(table) == ["id", "arm", "site", "dose", "steps"]
    assert list(table["id"]) == ["001", "002", "010"]
    assert find_labels(table["arm"], blank_only=True) == ("NA", "None", "diet")
    assert find_labels(table["site"]) == ("Genève", "Zürich")
    np.testing.assert_array_equal(numbers(table["dose"]), [1.5, np.nan, -0.25])
    np.testing.assert_array_equal(numbers(table["steps"]), [12028, 950, 1200])


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


CELLS = [list(clean()), *clean().astype(object).where(clean().notna(), None).to_numpy().tolist()]
SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("12028", "12.028").replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("12028", "12\xa0028"),
    "thousands commas": CLEAN.replace("12028", '"12,028"'),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "blank rows": "\n" + CLEAN.replace("\n002", "\n\n,,,,\n  \n002") + ",,,,\n",
    "title": "Diet trial, final export\n\n" + CLEAN,
    "headings over columns": "Person,,Place,Measures,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": re.sub(r",(\w\w\w+)", r', "\1"', CLEAN),
    "capitals": HEADER.upper() + "\n" + ROWS,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows only": HEADER + "\n" + ROWS.replace("\n", ",\n"),
    **{f"missing as {word}": CLEAN.replace(",,", f",{word},") for word in ("NA", "n/a", ".", "#N/A", "Missing")},
    "Excel": saved(workbook(data=CELLS)),
    "Excel with a title": saved(workbook(data=[["Diet trial"], [], *([None, *row] for row in CELLS)])),
    "Excel with notes": saved(workbook(notes=[["name", "meaning"], ["id", "person"]], data=CELLS, spare=[])),
    "Excel with text numbers": saved(workbook(data=[line.split(";") for line in GERMAN.splitlines()])),
    "Parquet": clean().to_parquet(),
    "Parquet with an index": clean().set_index("id").to_parquet(),
}


@pytest.mark.filterwarnings("ignore:The column names are taken from row")
@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_clean_table(read, way):
    assert_clean(read(SAVED_AS[way], expected=["id"]))


def test_what_is_skipped_is_stated(read):
    with pytest.warns(DataWarning, match="taken from row 3"):
        assert_clean(read(SAVED_AS["title"]))
    with pytest.warns(DataWarning, match="lists or records: 'visits'"):
        assert_clean(read(clean().assign(visits=[{"n": 1}] * 3).to_parquet()))


@pytest.mark.parametrize("way", ["clean", "gzip", "Excel"])
def test_standard_input(monkeypatch, way):
    content = SAVED_AS[way]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode() if way == "clean" else content)))
    assert_clean(read_table("-", id="id"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN + "011,diet,Bern\n", "line 5.*3 field"),
        (CLEAN + "011,diet,Leeds, North,1,2\n", "line 5.*6 field"),
        (CLEAN.replace("950", '"950'), "quote before '950"),
        (CLEAN + ",,,mg,\n", "'id' is empty in data row 4"),
        ("id;steps\n1;1.234\n2;950\n", "'1.234'.*--decimal"),
        (gzip.compress(CLEAN.encode())[:-12], "Cannot read"),
        (SAVED_AS["Excel"][:500], "damaged"),
        (saved(workbook(raw=CELLS, cleaned=CELLS)), "'raw', 'cleaned'.*--sheet"),
        (bytes(range(256)) * 4, "Cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "file",
)
def test_what_is_broken_or_ambiguous_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, expected=["id"])


def test_options_settle_what_is_ambiguous(read):
    assert list(read("id;steps\n1;1.234\n2;950\n", decimal=",")["steps"]) == [1234, 950]
    assert list(read("id;steps\n1;1.234\n2;950\n", decimal=".")["steps"]) == [1.234, 950]
    assert list(read("id,site\n1,Москва\n".encode("cp1251"), encoding="cp1251")["site"]) == ["Москва"]
    assert_clean(read("a,b,c,d,e\n" + CLEAN, header_row=2))
    assert_clean(read(CLEAN.replace(",", ":"), separator=":"))
    book = saved(workbook(raw=CELLS[:2], cleaned=CELLS))
    assert_clean(read(book, sheet="Cleaned"))
    with pytest.raises(InputError, match="Did you mean 'cleaned'"):
        read(book, sheet="claened")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["Genève", "São Paulo", "µg/l", "Århus", "à"])
def test_one_accent_deep_in_a_file_of_numbers(read, word, encoding):
    rows = [f"{n},{n * 0.37:.2f},{word if n == 777 else 'x'}" for n in range(2000)]
    assert read("\n".join(["id,dose,site", *rows]).encode(encoding))["site"][777] == word


def test_a_stray_among_decimal_commas_is_the_value_that_is_named(read):
    with pytest.raises(InputError, match="data row 3 has '<5'"):
        numbers(read("id;dose\n1;1,5\n2;2,5\n3;<5\n")["dose"])


@pytest.mark.parametrize("cells", [('"1,3"', '"2,3"'), ('"1,234"', '"2,500"')])
def test_quoted_commas_are_not_guessed_at(read, cells):
    with pytest.raises(InputError, match="--decimal"):
        numbers(read("id,dose\n1,{}\n2,{}\n".format(*cells))["dose"])


@pytest.mark.parametrize("last", ["Total,1,1", "Mean:,1,1", "all,78,156"])
def test_a_summary_row_is_not_a_person(read, last):
    with pytest.raises(InputError, match="data row 13"):
        read("id,a,b\n" + "".join(f"{n},{n},{2 * n}\n" for n in range(1, 13)) + last)


def test_categories_keep_their_spelling(read):
    table = read("id,arm,code\n1,1,250.1\n2,10,250.10\n3,2,01\n", categorical=["arm", "code"])
    assert find_labels(table["arm"]) == (1, 2, 10)
    assert find_labels(table["code"]) == ("01", "250.1", "250.10")


def test_a_cell_merged_over_rows_counts_in_each(read):
    book = workbook(data=[["id", "arm"], [7, "diet"], [8, None], [9, "control"]])
    book["data"].merge_cells("B2:B3")
    assert read(saved(book)).to_dict("list") == {"id": ["7", "8", "9"], "arm": ["diet", "diet", "control"]}


CODED = pd.DataFrame({"id": [1.0, 2, 3], "sex": [1.0, 2, 9], "pain": [0.0, 4, 10], "age": [40.0, -99, 60]})
LABELS = {"sex": {1: "male", 2: "female", 9: "refused"}, "pain": {0: "none", 10: "worst"}}


def test_spss_labels_and_missing_codes(tmp_path):
    path = tmp_path / "data.SAV"
    pyreadstat.write_sav(CODED, str(path), variable_value_labels=LABELS, missing_ranges={"sex": [9], "age": [-99]})
    table = read_table(path, id="id")
    assert list(table["id"]) == ["1", "2", "3"]
    assert find_labels(table["sex"]) == ("female", "male")
    assert list(table["pain"]) == [0, 4, 10]
    np.testing.assert_array_equal(table["age"], [40, np.nan, 60])
    np.testing.assert_array_equal(read_table(path, codes="sex")["sex"], [1, 2, np.nan])


def test_stata_labels_with_codes_declared_by_the_user(tmp_path):
    pyreadstat.write_dta(CODED.astype(int), str(tmp_path / "data.dta"), variable_value_labels=LABELS)
    assert find_labels(read_table(tmp_path / "data.dta")["sex"]) == ("female", "male", "refused")
    assert find_labels(read_table(tmp_path / "data.dta", missing={"sex": 9})["sex"]) == ("female", "male")


def test_sas_takes_labels_from_the_catalogue_beside_it(tmp_path):
    # Both files were written with ReadStat's C interface, as no Python library writes catalogues.
    with zipfile.ZipFile(Path(__file__).with_name("sas.zip")) as files:
        files.extractall(tmp_path)
    table = read_table(tmp_path / "data.sas7bdat")
    assert table.to_dict("list") == {
        "sex": ["male", "female", "refused"],
        "pain": [0, 4, 10],
        "site": ["Zürich", "Bern", "Zürich"],
    }
    pyreadstat.write_xport(CODED, str(tmp_path / "data.xpt"), variable_format={"sex": "sexf8."})
    (tmp_path / "formats.sas7bcat").rename(tmp_path / "DATA.SAS7BCAT")
    assert list(read_table(tmp_path / "data.xpt")["sex"]) == ["male", "female", "refused"]
    (tmp_path / "DATA.SAS7BCAT").unlink()
    assert list(read_table(tmp_path / "data.xpt")["sex"]) == [1, 2, 9]


def test_new_rows_are_labelled_as_the_training_rows_were(tmp_path):
    pyreadstat.write_sav(CODED, str(tmp_path / "all.sav"), variable_value_labels=LABELS)
    pyreadstat.write_sav(CODED[:1], str(tmp_path / "one.sav"), variable_value_labels=LABELS)
    shaping = read_table(tmp_path / "all.sav").attrs[SHAPING]
    assert read_table(tmp_path / "one.sav", like=shaping).loc[0, ["sex", "pain"]].tolist() == ["male", 0]


@pytest.mark.parametrize("name", ["data.sav", "data.dta", "data.sas7bdat", "data.xpt"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read(CLEAN, name)


def test_a_portable_file_needs_no_encoding(tmp_path):
    pyreadstat.write_por(CODED, str(tmp_path / "data.por"))
    assert list(read_table(tmp_path / "data.por", encoding="cp1252")["PAIN"]) == [0, 4, 10]


def test_value_labels_follow_their_columns_through_visits_and_joins(tmp_path):
    long = pd.DataFrame({"id": [1.0, 1, 2, 2], "visit": list("abab"), "pain": [0.0, 8, 4, 10]})
    labels = {"pain": {0: "none", 8: "Don’t know", 9: "refused"}}
    pyreadstat.write_sav(long, str(tmp_path / "long.sav"), variable_value_labels=labels)
    pyreadstat.write_sav(CODED[["id", "sex"]], str(tmp_path / "sex.sav"), variable_value_labels=LABELS)
    how = {"id": "id", "visit": "visit", "join": tmp_path / "sex.sav"}
    assert read_table(tmp_path / "long.sav", **how).attrs[VALUE_LABELS] == {
        "pain_a": {0: "none"},
        "pain_b": {8: "Don’t know"},
        "sex": {1: "male", 2: "female"},
    }
    table = read_table(tmp_path / "long.sav", missing={"pain_b": "don't know"}, **how)
    np.testing.assert_array_equal(table["pain_b"], [np.nan, 10])
    assert "pain_b" not in table.attrs[VALUE_LABELS]


@pytest.mark.parametrize(("sex", "pain"), [(9, "10"), ("Refused", "worst")])
def test_a_missing_code_may_be_a_number_or_a_label(tmp_path, sex, pain):
    pyreadstat.write_sav(CODED, str(tmp_path / "data.sav"), variable_value_labels=LABELS)
    table = read_table(tmp_path / "data.sav", missing={"sex": sex, "pain": pain})
    assert find_labels(table["sex"]) == ("female", "male")
    np.testing.assert_array_equal(table["pain"], [0, 4, np.nan])


def test_nominal_codes_are_categories_and_nominal_measurements_are_not(tmp_path):
    rows = np.arange(60.0)
    table = pd.DataFrame({"site": rows % 3 * 5, "age": rows + 20, "pain": rows % 11, "bmi": rows / 7})

    def categories(nominal, **options):
        levels = dict.fromkeys(nominal, "nominal")
        pyreadstat.write_sav(table, str(tmp_path / "a.sav"), variable_measure=levels, variable_value_labels=LABELS)
        return read_table(tmp_path / "a.sav", **options).select_dtypes("category")

    with pytest.warns(DataWarning, match="nominal: 'site'. --codes"):
        assert find_labels(categories(["site", "age", "pain"]).squeeze()) == (0, 5, 10)
    assert categories(["site"], codes="site").empty
    assert categories(["site"], like={}).empty
    assert categories(list(table)).empty


@pytest.mark.parametrize(
    ("write", "name", "form", "day"),
    [
        ("dta", "a.dta", "%td", 366),
        ("sav", "a.sav", "DATE11", 11903760000 + 366 * 86400),
        ("xport", "a.xpt", "DATE9.", 366),
    ],
)
def test_an_impossible_date_matters_only_where_it_is_used(tmp_path, write, name, form, day):
    table = CODED.assign(seen=[day, day * 2, day * 30_000.0])
    getattr(pyreadstat, f"write_{write}")(table, str(tmp_path / name), variable_format={"seen": form})
    read = read_table(tmp_path / name)
    assert list(read["pain"]) == [0, 4, 10]
    assert read["seen"][0] == datetime.date(1961, 1, 1)
    with pytest.raises(InputError, match="'seen' holds dates"):
        is_numeric(read["seen"])


def test_an_impossible_date_and_a_long_id_in_parquet(tmp_path):
    cells = {"sample": [123456789012345679, None], "seen": pa.array([0, 9_000_000], pa.date32())}
    pyarrow.parquet.write_table(pa.table(cells), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet", text="sample")["sample"][0] == "123456789012345679"


def test_an_arrow_table_is_a_source():
    assert read_table(pa.table({"a": [1, -99]}), missing=[-99])["a"].count() == 1


QUESTIONS = ["Your id", "Which arm,\n" + "or\n" * 300 + "none?", "Where?", "What dose?", "How many steps?"]
IMPORT_IDS = [f'{{"ImportId":"QID{n}"}}' for n in range(5)]


@pytest.mark.filterwarnings("ignore:The row under the column names")
@pytest.mark.parametrize("extra", [[QUESTIONS, IMPORT_IDS], [QUESTIONS], [IMPORT_IDS]], ids=len)
def test_a_survey_describes_its_columns_under_their_names(read, extra):
    rows = [CELLS[0], *extra, *CELLS[1:]]
    assert_clean(read(saved(workbook(data=rows))))
    assert_clean(read(pd.DataFrame(rows).to_csv(header=False, index=False)))


def test_a_first_person_who_answered_in_words_is_kept(read):
    assert len(read("id,a,b\nAnna,refused,refused\nBeat,1,2\nCarl,3,4\n")) == 3


@pytest.mark.parametrize("both", ["1,3", "3,1", "1,2,4", "1;3", "1, 3"])
@pytest.mark.parametrize("form", ["Excel", ";", "\t"])
@pytest.mark.parametrize(("bmi", "value"), [("27,4", 27.4), ("27.4", 27.4), ("1,234", None)])
def test_ticked_boxes_are_no_decimals_and_prove_no_mark(read, both, form, bmi, value):
    race = ["1", "2", "3", "4", both, "2,4"] * 3
    table = pd.DataFrame({"race": race, "bmi": bmi})
    rows = [list(table), *table.to_numpy().tolist()]
    table = read(saved(workbook(data=rows)) if form == "Excel" else table.to_csv(sep=form, index=False))
    assert list(table["race"]) == race
    assert table["bmi"][0] == (value or bmi)


def test_boxes_that_are_first_ticked_together_late_in_a_file(read):
    assert read("race;bmi\n" + "1;27,4\n2;30,1\n3;22\n" * 100 + "1,3;25\n")["race"].iloc[-1] == "1,3"


@pytest.mark.parametrize("cells", ["1,3", "1 1,5 2 2,5", "1,6 1,7 1,8 1,9 2", "0,1 0,3 1 3", "3,9 4 4,2 5 4,4"])
def test_decimal_commas_that_resemble_boxes(read, cells):
    table = read("n;dose\n" + "".join(f"7;{cell}\n" for cell in cells.split() * 10))
    assert list(table["dose"]) == list(map(float, cells.replace(",", ".").split())) * 10


def test_a_stated_decimal_comma_settles_the_doubt(read):
    assert list(read("n;dose\n7;1\n7;2\n7;1,3\n", decimal=",")["dose"]) == [1, 2, 1.3]


def test_hidden_rows_need_a_choice(read):
    book = workbook(other=[], data=[["Trial"], *CELLS, [], ["011", "diet", "Bern", 1, 2]])
    for row in (1, 6):
        book["data"].row_dimensions[row].hidden = True
    assert len(read(saved(book), header_row=2)) == 4
    book["data"].row_dimensions[7].hidden = True
    with pytest.raises(InputError, match=r"1 row.* hidden.*'7'.*--hidden-rows"):
        read(saved(book), header_row=2)
    assert len(read(saved(book), header_row=2, hidden_rows="keep")) == 4
    assert_clean(read(saved(book), header_row=2, hidden_rows="skip"))


def test_a_hidden_sheet_is_read_only_by_name(read):
    book = workbook(data=CELLS, old=[[*row, "x"] for row in CELLS[:2]])
    book["old"].sheet_state = "hidden"
    assert_clean(read(saved(book), expected=["id"]))
    assert len(read(saved(book), sheet="old")) == 1
    with pytest.raises(InputError, match=r"hidden sheet only: 'old'.*--sheet"):
        read(saved(book), expected=["x"])


@pytest.mark.parametrize("cell", ["XFD1048576", "A1048576", "XFD1", "CZ200000", "B40", "M3"])
def test_a_stray_cell_far_from_the_table(read, cell):
    book = workbook(data=CELLS, notes=[["see data"]])
    book["data"][cell] = book["notes"]["XFD1048576"] = "x"
    book["notes"]["B1"] = "first"
    with pytest.warns(DataWarning, match=f"far from .* '{cell}'"):
        assert_clean(read(saved(book)))


def test_a_whole_row_after_a_gap_is_no_stray(read):
    assert_clean(read(saved(workbook(data=[*CELLS[:3], *[[]] * 50, CELLS[3]]))))


@pytest.mark.parametrize(
    ("content", "filled"),
    [
        ("a,b\n1,2\nNA,NA\n,\n\n3,4\nNA,NA\n\n\n", [1, 0, 0, 1, 0]),
        ("a,b\n,\n1,2\n,\n", [0, 1, 0]),
        ("a,b\r\n1,2\r\n,\r\n,\r\n,\r\n", [1]),
        ('a\n1\n\n2\n""\n\n', [1, 0, 1, 0]),
        ("id,a\n1,2\n,\n2,\n", [1, 0]),
        (saved(workbook(data=[["a", "b"], [1, 2], [], [3, 4], [" "]])), [1, 0, 1]),
    ],
    ids=range(6),
)
def test_rows_that_hold_nothing_are_kept_on_request(read, content, filled):
    assert list(read(content, every_row=True)["a"].notna()) == filled
    assert read(content).notna().any(axis=1).all()


def test_a_stray_cell_in_a_sheet_that_states_no_extent(read):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [*CELLS, *[[]] * 9995, [*[None] * 16383, "x"]]:
        sheet.append(row)
    with pytest.warns(DataWarning, match="'XFD10000'"):
        assert_clean(read(saved(book)))
