import datetime

import pandas as pd
import pytest

from ctlmeta.data.columns.missing import blank_codes, check_missing
from ctlmeta.data.columns.values import find_labels, is_numeric, label_codes, numbers
from ctlmeta.errors import DataWarning, InputError


def column(*cells):
    return pd.Series(cells, name="c", dtype=object)


@pytest.mark.parametrize("stray", ["<5", "n/a?", "None", "12 mg", "#DIV/0!", "inf", "1e999", "1,5"])
def test_a_stray_among_numbers_is_named_with_its_row(stray):
    cells = column("1", "2.5", stray, "NA")
    assert is_numeric(cells)
    with pytest.raises(InputError, match="'c' holds numbers, but data row 3 has") as raised:
        numbers(cells)
    assert f"'{stray}'" in str(raised.value)


def test_the_row_number_survives_leaving_rows_out():
    with pytest.raises(InputError, match="data row 3"):
        numbers(column("1", "2", "<5")[1:])


@pytest.mark.parametrize(
    "cells",
    [["<5"] * 9 + ["7"], ["ND"] * 9 + ["1.2", "3.4", "5"], [f"{n} kg" for n in range(12)] * 3, ["1,5", "2,5"] * 9],
)
def test_numbers_are_not_taken_for_categories_even_when_most_are_garbled(cells):
    assert is_numeric(column(*cells))


@pytest.mark.parametrize("cells", [["10 mg", "20 mg"], ["<50", "50-70", ">70"], ["I", "II"], [True, False]])
def test_categories_with_digits_stay_categories(cells):
    assert not is_numeric(column(*cells * 5))


@pytest.mark.parametrize(
    "date", ["2024-01-31", "31/01/2024", "31.01.24", "31-Jan-24", "Jan 31, 2024", "08:30", datetime.date(2024, 1, 31)]
)
def test_dates_are_refused_by_name(date):
    with pytest.raises(InputError, match="'c' holds dates"):
        is_numeric(column(date, None))


@pytest.mark.parametrize("typed", ["st. rené's", " St.  René's ", "St. Rene\u0301's", "St. René’s", "St. René's."])
@pytest.mark.filterwarnings("ignore::ctlmeta.DataWarning")
def test_spellings_of_a_label_are_one_label(typed):
    cells = column("St. René's", "St. René's", typed, "Leeds")
    assert find_labels(cells) == ("Leeds", "St. René's")
    assert label_codes(cells, find_labels(cells))[0].tolist() == [1, 1, 1, 0]


def test_merged_spellings_are_named_and_can_be_kept_apart():
    with pytest.warns(DataWarning, match="'male', 'Male' are taken as one"):
        assert find_labels(column("male", "male", "Male")) == ("male",)
    assert find_labels(column("male", "Male"), exact=True) == ("Male", "male")


def test_a_likely_typo_is_pointed_out(recwarn):
    assert len(find_labels(column(*["site 1", "site 2"] * 5, "site 3"))) == 3
    assert not recwarn
    with pytest.warns(DataWarning, match="'contorl' is in one row only.*Did you mean 'control'"):
        find_labels(column(*["control", "diet"] * 5, "contorl"))


def test_genotypes_differ_by_case():
    assert find_labels(column("AA", "Aa", "aa")) == ("AA", "Aa", "aa")
    assert label_codes(column("aa"), ("AA", "Aa"))[1] == ["aa"]


def test_a_dash_is_a_result_beside_a_plus_and_missing_otherwise():
    assert find_labels(column("+", "-", "NA")) == ("+", "-")
    assert find_labels(column("yes", "-", "None")) == ("None", "yes")


def test_one_and_one_point_zero_are_one_label():
    assert label_codes(column(1, 1.0, "1", " 1.0", "2", None), (1, 2))[0].tolist() == [0, 0, 0, 0, 1, -1]


def test_missing_codes_apply_to_numbers_and_text_but_not_to_ids():
    table = pd.DataFrame({"id": [99, 1], "age": [99, 50], "pulse": [99.0, 999], "smoker": ["Refused", "99.0"]})
    blanked = blank_codes(table, ["99", "refused"], ["ID"])
    assert blanked.isna().to_numpy().tolist() == [[False, True, True, True], [False, False, False, True]]
    assert blank_codes(table, {"Age": 99, "p*": [999]}).isna().sum().tolist() == [0, 1, 1, 0]
    assert table.notna().all(axis=None)


def test_a_misspelt_column_cannot_keep_its_codes():
    with pytest.raises(InputError, match="Did you mean 'age'"):
        check_missing({"agee": [99]}, ["age"])
