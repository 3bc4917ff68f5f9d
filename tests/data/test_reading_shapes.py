"""Long tables and joined files."""

import numpy as np
import pandas as pd
import pytest

from ctlmeta.data.columns.roles import SHAPING
from ctlmeta.data.files.reading import read_table
from ctlmeta.errors import DataWarning, InputError

LONG = "id,visit,sex,score\n07,pre,f,1\n03,pre,m,2\n07,Post,NA,3\n03,Post,M,-99\n09,Post,f,5\n"


@pytest.fixture
def file(tmp_path):
    def file(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return file


def test_what_changes_between_visits_gets_a_column_for_each(file):
    table = read_table(file("long.csv", LONG), id="id", visit="visit", missing={"score": [-99]})
    assert table[["id", "sex"]].to_dict("list") == {"id": ["07", "03", "09"], "sex": ["f", "m", "f"]}
    np.testing.assert_array_equal(table[["score_pre", "score_Post"]], [[1, 3], [2, np.nan], [np.nan, 5]])


def test_new_rows_are_spread_as_the_training_rows_were(file):
    (shaping,) = read_table(file("long.csv", LONG), id="id", visit="visit").attrs.values()
    new = read_table(file("new.csv", "id,visit,sex,score\n1,pre,f,4\n1,Post,f,4\n"), id="id", like=shaping)
    assert new.to_dict("records") == [{"id": "1", "sex": "f", "score_Post": 4, "score_pre": 4}]


@pytest.mark.parametrize(("row", "message"), [("07,pre,f,1", "'07' has the visit 'pre' again"), ("08,,f,1", "row 6")])
def test_a_repeated_or_absent_visit_is_refused(file, row, message):
    with pytest.raises(InputError, match=message):
        read_table(file("long.csv", LONG + row), id="id", visit="visit")


@pytest.mark.parametrize(
    "genes",
    [
        "id,BRCA1,TP53\n003,3,30\n001,1,10\n002,2,20\n004,4,40\n",
        "BRCA1,TP53,ID\n3,30,3\n1,10,1\n2,20,2\n",
        "sample;BRCA1;TP53\n003;3,0;30\n001;1,0;10\n002;2,0;20\n",
        "gene,about,003,001,002\nBRCA1,repair,3,1,2\nTP53,guard,30,10,20\n",
        ",003,001,002\nBRCA1,3,1,2\nTP53,30,10,20\n",
        '"003"\t"001"\t"002"\n"BRCA1"\t3\t1\t2\n"TP53"\t30\t10\t20\n',
    ],
)
def test_a_matrix_joins_either_way_round(file, genes):
    table = read_table(file("people.csv", "id,age\n001,40\n002,50\n003,60\n"), id="id", join=file("genes.txt", genes))
    assert table.to_dict("list") == {
        "id": ["001", "002", "003"],
        "age": [40, 50, 60],
        "BRCA1": [1, 2, 3],
        "TP53": [10, 20, 30],
    }
    assert table["TP53"].dtype.kind in "if"


def test_people_whom_the_joined_file_lacks_are_kept_and_named(file):
    people = pd.DataFrame({"id": ["a", "b"], "age": [40, 50]})
    with pytest.warns(DataWarning, match="nothing for 'b'"):
        table = read_table(people, id="id", join=[file("genes.csv", "id,g\na,1\n")])
    np.testing.assert_array_equal(table["g"], [1, np.nan])


@pytest.mark.parametrize(
    ("genes", "message"),
    [
        ("id,g\nx,1\n", "none of the ids"),
        ("id,g\na,1\na,2\nb,3\n", "'a' more than once"),
        ("id,g\na,1\nA,2\nb,3\nb,4\n", "'b' more than once"),
        ("id,Age\na,1\nb,2\n", "Both .* have 'Age'"),
        ("gene,a,a\ng,1,2\nh,3,4\n", "'a' more than once"),
        ("id,g,id\na,1,b\n", "More than one column is named 'id'"),
        ("gene,a,b\na,1,2\nb,3,4\n", "Both the header and the first column"),
    ],
)
def test_a_doubtful_join_is_refused(file, genes, message):
    with pytest.raises(InputError, match=message):
        read_table(file("people.csv", "id,age\na,40\nb,50\n"), id="id", join=file("genes.csv", genes))


def test_reshaping_needs_an_id(file):
    with pytest.raises(InputError, match="--id"):
        read_table(file("long.csv", LONG), visit="visit")


PEOPLE = pd.DataFrame({"id": np.random.default_rng(0).permutation(30) + 1})
LABS = pd.DataFrame({"patient_id": np.random.default_rng(1).permutation(30) + 1}).eval("crp = patient_id / 4 + 0.1")


def joined(file, labs, **how):
    return read_table(PEOPLE, id="id", join=file("labs.csv", labs.to_csv(**how)))


@pytest.mark.parametrize("label", ["", "X", "...1", "index"])
@pytest.mark.parametrize("rows", [range(30), range(1, 31), range(1, 61, 2), range(30, 0, -1)])
def test_a_join_passes_over_saved_row_numbers(file, label, rows):
    table = joined(file, LABS.set_axis(rows), index_label=label)
    assert list(table) == ["id", "crp"]
    np.testing.assert_allclose(table["crp"], table["id"] / 4 + 0.1)


@pytest.mark.parametrize(
    "labs",
    [
        LABS.rename(columns={"patient_id": "code"}).set_axis(range(1, 31)),
        LABS.assign(patient_id=LABS["patient_id"].map("P{}".format)).set_axis(range(1, 31)),
        LABS[["crp"]],
    ],
)
def test_row_numbers_that_could_be_the_ids_are_refused(file, labs):
    with pytest.raises(InputError, match=r"labs\.csv has no column 'id'.*row numbers"):
        joined(file, labs)


@pytest.mark.parametrize("labs", [LABS, LABS.sort_values("crp")])
@pytest.mark.parametrize("drop", [True, False])
def test_ids_as_row_names_join(file, labs, drop):
    table = joined(file, labs.assign(stage=np.arange(30) % 4).set_index("patient_id", drop=drop).rename_axis(None))
    np.testing.assert_allclose(table["crp"], table["id"] / 4 + 0.1)


def test_row_names_beside_the_ids_of_relatives_are_not_passed_over(file):
    labs = file("labs.csv", ",twin_id,crp\n1001,1002,1.5\n1002,1001,2.5\n")
    with pytest.raises(InputError, match="could be in 'twin_id'"):
        read_table(pd.DataFrame({"id": [1001, 1002]}), id="id", join=labs)


def test_both_files_may_have_row_numbers(file):
    labs = file("labs.csv", LABS.rename(columns={"patient_id": "id"}).to_csv())
    assert "crp" in read_table(file("people.csv", PEOPLE.to_csv()), id="id", join=labs)


REDCAP = """record_id,redcap_repeat_instrument,redcap_repeat_instance,age,sbp,drug
1,,,40,,
1,vitals,1,,120,
1,vitals,2,,125,
1,drugs,1,,,aspirin
2,,,50,,
2,vitals,1,,140,
"""
EVENTS = """Record ID,Event Name,Repeat Instrument,Repeat Instance,weight,sbp,Complete?,Complete?
1,pre,,,70,,Complete,
1,pre,Vitals,1,,120,,Complete
1,pre,Vitals,2,,125,,Incomplete
1,post,,,68,,Complete,
1,post,Vitals,1,,110,,Complete
"""


@pytest.mark.parametrize("how", [{}, {"id": "record_id"}, {"id": "record_id", "visit": "redcap_repeat_instance"}])
def test_repeating_forms_get_a_column_for_each_instance(file, how):
    table = read_table(file("a.csv", REDCAP), **how)
    assert list(table) == ["record_id", "age", "drug", "sbp_1", "sbp_2"]
    np.testing.assert_array_equal(table[["age", "sbp_1", "sbp_2"]], [[40, 120, 125], [50, 140, np.nan]])
    one = file("b.csv", "\n".join(line for line in REDCAP.splitlines() if line[0] != "1"))
    new = read_table(one, id=how.get("id"), like=table.attrs[SHAPING])
    np.testing.assert_array_equal(new[["age", "sbp_1", "sbp_2"]], [[50, 140, np.nan]])


def test_a_study_of_a_repeating_field_keeps_its_rows(file):
    table = read_table(file("a.csv", REDCAP), id="record_id", expected=["sbp"])
    assert table[["age", "sbp"]].dropna().to_numpy().tolist() == [[40, 120], [40, 125], [50, 140]]
    with pytest.raises(InputError, match=r"'sbp' is on a repeating form.*--id"):
        read_table(file("a.csv", REDCAP), expected=["sbp"])


def test_repeating_forms_within_events(file):
    assert read_table(file("a.csv", EVENTS), id="Record ID")["weight"].tolist() == [70, 68]
    table = read_table(file("a.csv", EVENTS), id="Record ID", visit="Event Name")
    assert table[["weight_pre", "weight_post", "sbp_1_pre", "sbp_1_post", "sbp_2"]].to_numpy().tolist() == [
        [70, 68, 120, 110, 125]
    ]
    with pytest.raises(InputError, match="Give --visit Event Name"):
        read_table(file("a.csv", EVENTS), id="Record ID", visit="Repeat Instance")


def test_two_values_for_one_instance_are_refused(file):
    with pytest.raises(InputError, match="'sbp' has two values"):
        read_table(file("a.csv", REDCAP + "2,vitals,1,,150,\n"))


def test_a_serial_number_called_no_is_not_taken_for_the_id(tmp_path):
    table = pd.DataFrame({"id": range(1, 21), "age": range(41, 61)})
    labs = pd.DataFrame({"No.": range(1, 21), "patient_id": range(20, 0, -1), "crp": range(120, 100, -1)})
    labs.to_csv(tmp_path / "labs.csv", index=False)
    with pytest.raises(InputError, match="could be row numbers, and the ids could be in 'patient_id'"):
        read_table(table, id="id", join=[tmp_path / "labs.csv"])
