"""Long tables and joined files."""

import numpy as np
import pandas as pd
import pytest

from ctlmeta.data.reading import read_table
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
        ("gene,a,b\ng,1,2\ng,3,4\n", "More than one column is named 'g'"),
        ("gene,a,b\na,1,2\nb,3,4\n", "Both the header and the first column"),
    ],
)
def test_a_doubtful_join_is_refused(file, genes, message):
    with pytest.raises(InputError, match=message):
        read_table(file("people.csv", "id,age\na,40\nb,50\n"), id="id", join=file("genes.csv", genes))


def test_reshaping_needs_an_id(file):
    with pytest.raises(InputError, match="--id"):
        read_table(file("long.csv", LONG), visit="visit")
