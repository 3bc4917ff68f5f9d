"""Tables and warnings in the terminal."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctlmeta.report.text.cells import interval
from ctlmeta.report.text.gathering import gathered
from ctlmeta.report.text.layout import length, table_lines, wrapped
from ctlmeta_cli.steps import reading_again

CELLS = st.text("ab 年é\x1b", max_size=150) | st.just(interval(-1234.5, -2345.6, 12.3, True))


@settings(max_examples=40, deadline=None)
@given(
    st.integers(1, 12).flatmap(
        lambda size: st.lists(st.lists(CELLS, min_size=size, max_size=size), min_size=2, max_size=3)
    )
)
def test_any_table_fits_and_loses_no_letter(lines):
    found = list(table_lines(lines[0], lines[1:], 100))
    assert max(map(length, found)) <= 100 and "\x1b" not in "".join(found)
    assert all("".join(found).count(letter) >= str(lines).count(letter) for letter in "a年")


def test_columns_that_do_not_fit_go_below_with_their_intervals_whole():
    cell = interval(-10.5, -20.25, 3.5, True)
    found = list(table_lines(["Arm", *"ABCDEF"], [["drug", *[cell] * 6]], 100))
    rows = [line for line in found if line.startswith("drug")]
    assert len(rows) == 2 and sum(row.count(cell) for row in rows) == 6


def test_a_flag_stays_with_its_value():
    assert wrapped('Declare it with --missing "age in years=999".', 32) == [
        "Declare it with",
        '--missing "age in years=999".',
    ]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (["'a' is empty.", "'b' is empty.", "'a' is empty."], ["'a' is empty. Likewise: 'b'."]),
        (
            ["3 rows lack 'a'.", "No id.", "1,200 rows lack 'b', 'c'."],
            ["3 rows lack 'a'. Likewise: 'b', 'c' (1,200).", "No id."],
        ),
        (["The model's 'a' isn't used.", "The fold's 'a' isn't used."], None),
    ],
)
def test_warnings_of_one_kind_become_one(messages, expected):
    assert gathered(messages) == (expected or messages)


def test_the_next_command_reads_the_table_as_this_one_did(tmp_path):
    (file := tmp_path / "study.toml").write_text('sheet = "Data"')
    assert reading_again({"files": [file], "sheet": "Data", "header_row": 3}) == ["--study", file, "--header-row", 3]
    assert reading_again({"files": [None], "visit": "week", "join": ["a.csv"]}) == ["--join", "a.csv"]
