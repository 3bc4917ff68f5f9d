import numpy as np
import pandas as pd
import pytest

from ctlmeta.data.columns.persons import subject_codes
from ctlmeta.data.columns.roles import as_table, find_columns, refuse_row_labels, select
from ctlmeta.errors import InputError

TABLE = pd.DataFrame(0, index=[0], columns=["Unnamed: 0", "gene_10", "Gene_2", "Body mass", "Score", "dose [mg]"])


def test_globs_ignore_case_and_the_order_of_columns():
    assert find_columns("gene_*", TABLE, "pre") == ["Gene_2", "gene_10"]
    assert find_columns("gene_*", TABLE.iloc[:, ::-1], "pre") == ["Gene_2", "gene_10"]


def test_globs_pass_over_targets_and_unnamed_columns():
    assert find_columns("*", TABLE, "pre", never=["score"]) == ["Body mass", "dose [mg]", "Gene_2", "gene_10"]


def test_names_are_found_whatever_their_case_and_spacing():
    assert find_columns([" body  MASS", "Dose [mg]", 1], TABLE, "pre") == ["Body mass", "dose [mg]", "gene_10"]
    assert list(select(TABLE, ["score"])) == ["score"]


def test_a_misspelt_column_gets_a_suggestion():
    with pytest.raises(InputError, match=r"no column 'scroe', named in pre\. Did you mean 'Score'"):
        find_columns("scroe", TABLE, "pre")


def test_a_name_that_fits_two_columns_is_refused():
    with pytest.raises(InputError, match="'age', 'AGE'"):
        find_columns("Age", pd.DataFrame(columns=["age", "AGE"]), "pre")


@pytest.mark.parametrize("name", ["id", "PatientID", "record_id", "USUBJID", "Unnamed: 0", "...1", "index", "X"])
def test_an_id_cannot_be_an_input(name):
    with pytest.raises(InputError, match="Name it as the id"):
        refuse_row_labels(pd.DataFrame({name: np.arange(1, 21)}), [name])


def test_a_repeated_person_cannot_be_an_input_but_a_site_can():
    table = pd.DataFrame({"patient_id": np.arange(40) // 2, "site_id": np.arange(40) % 3, "lipid": np.arange(40)})
    refuse_row_labels(table, ["site_id", "lipid"])
    with pytest.raises(InputError, match="'patient_id' looks like an id"):
        refuse_row_labels(table, list(table))


def test_a_name_with_a_comma_survives_a_list_typed_with_commas():
    names = ["age", "Drug use, ever", "sex", "age, sex"]
    assert find_columns(["sex", "Drug use", "ever"], names, "pre") == ["sex", "Drug use, ever"]
    assert find_columns(["age", "sex"], names, "pre") == ["age", "sex"]


SHARED = as_table(pd.DataFrame(0, index=[0], columns=["age", "Complete?", "Completed", "Complete?"]))


def test_columns_that_no_role_uses_may_share_a_name():
    assert find_columns(["a*", "Completed"], SHARED, "pre") == ["age", "Completed"]
    assert as_table(SHARED) is SHARED


@pytest.mark.parametrize(
    "use",
    [
        *(lambda name=name: find_columns(name, SHARED, "pre") for name in ("complete?", "*", "*[?]", 1)),
        lambda: select(SHARED, ["Complete?"]),
        lambda: refuse_row_labels(SHARED, SHARED.columns),
    ],
)
def test_a_shared_name_cannot_be_used(use):
    with pytest.raises(InputError, match=r"More than one column is named 'Complete\?'\. Give each"):
        use()


def test_columns_may_be_given_as_an_iterator():
    assert find_columns(iter(["b"]), ["a", "b"], "predictors") == ["b"]


def test_an_id_in_capitals_is_the_same_person_in_any_alphabet():
    table = pd.DataFrame({"id": ["Weiß", "WEISS", "ΟΔΟΣ", "οδος"]})
    assert subject_codes(table, "id").tolist() == [0, 0, 1, 1]
