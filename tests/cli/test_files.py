"""The commands give the clean table's predictions for the same study in other files."""

import io
import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from typer.testing import CliRunner

from ctlmeta.data.simulation import simulate_trial
from ctlmeta_cli.main import app

TABLE = simulate_trial(60).table.assign(id=[f"{n:03d}" for n in range(60)])
ROLES = {
    "zeroshot": "--id id --target endurance --group arm --pre age,sex,*_pre --post *_post",
    "ctl": "--id id --target endurance --predictors age,sex,*_pre --context later=*_post",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0, **details):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False, **details)
    assert result.exit_code == status, result.output
    return result


def predictions(method, data, train="", predict=""):
    run(f"train {method} {data} {ROLES[method]} -o m.ctlm {train}")
    return pd.read_csv(io.StringIO(run(f"predict m.ctlm {data} {predict}").stdout), dtype={"id": str})


def assert_same(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-4)


@pytest.fixture(scope="module", params=ROLES)
def clean(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home := tmp_path_factory.mktemp("clean"))
        TABLE.to_csv("clean.csv", index=False)
        return request.param, predictions(request.param, "clean.csv"), home / "m.ctlm"


def test_a_european_export_with_missing_codes(clean):
    method, expected, _ = clean
    text = TABLE.iloc[:, ::-1].fillna(-99).rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    with open("data.csv", "w", encoding="utf-16", newline="\r\n") as file:
        file.write("Étude 7\n\n" + text)
    assert_same(predictions(method, "data.csv", train="--missing -99"), expected)
    assert list(expected["id"]) == list(TABLE["id"])


def test_a_sheet_of_a_workbook(clean):
    method, expected, _ = clean
    with pd.ExcelWriter("data.xlsx") as book:
        TABLE[:20].to_excel(book, sheet_name="pilot", index=False)
        TABLE.to_excel(book, sheet_name="main", startrow=2)
    assert "--sheet" in run(f"train {method} data.xlsx {ROLES[method]} -o m.ctlm", 2).stderr
    assert_same(predictions(method, "data.xlsx", "--sheet main", "--sheet main"), expected)


def test_spss_with_labels_and_declared_missing_values(clean):
    method, expected, _ = clean
    labels = {name: dict(enumerate(TABLE[name].unique(), 1)) for name in ("arm", "sex")}
    coded = TABLE.fillna(999).assign(**{name: pd.factorize(TABLE[name])[0] + 1.0 for name in labels})
    pyreadstat.write_sav(coded, "data.sav", variable_value_labels=labels, missing_ranges={"endurance": [999]})
    assert_same(predictions(method, "data.sav"), expected)


def test_a_long_table_needs_no_flags_at_prediction(clean):
    method, expected, _ = clean
    stems = [name.removesuffix("_pre") for name in TABLE.filter(like="_pre")]
    long = pd.wide_to_long(TABLE, stems, "id", "visit", sep="_", suffix="(pre|post)").reset_index()
    long.assign(endurance=long["endurance"].fillna(-1).where(long["visit"] == "post")).to_csv("long.csv", index=False)
    assert_same(predictions(method, "long.csv", train="--visit visit --missing endurance=-1,grip=0"), expected)


def test_a_joined_matrix(clean):
    method, expected, _ = clean
    matrix = TABLE.set_index("id").filter(like="_post")
    matrix[::-1].T.to_csv("matrix.tsv.gz", sep="\t")
    TABLE.drop(columns=matrix.columns).to_csv("people.csv", index=False)
    assert_same(predictions(method, "people.csv", "--join matrix.tsv.gz", "--join matrix.tsv.gz"), expected)
    assert "trained with --join matrix.tsv.gz" in run("predict m.ctlm people.csv", 2).stderr


def test_one_row_from_standard_input_in_other_columns_order(clean):
    _, expected, model = clean
    (row,) = json.loads(run(f"predict {model} - --json", input=TABLE.iloc[[7], ::-1].to_csv(index=False)).stdout)
    assert row.pop("id") == "007"
    assert row == pytest.approx(expected.iloc[7, 1:].to_dict(), rel=1e-4)


def test_other_units_and_useless_columns_change_nothing(clean):
    method, expected, _ = clean
    TABLE.assign(age=12 * TABLE["age"] + 9, same_pre=1, void_pre=None).to_csv("data.csv", index=False)
    assert_same(predictions(method, "data.csv"), expected)
    warnings = run(f"train {method} data.csv {ROLES[method]} -o m.ctlm").stderr
    assert "constant: 'same_pre'" in warnings and "empty: 'void_pre'" in warnings


def test_fallbacks_are_stated_on_standard_error(clean):
    TABLE[:2].assign(age=[None, 50], sex=["male", "other"], id=["=1+1", "b"]).to_csv("new.csv", index=False)
    result = run(f"predict {clean[2]} new.csv")
    assert (
        "'other', not seen in training" in result.stderr
        and "mean stands in for missing values of 'age'" in result.stderr
    )
    table = pd.read_csv(io.StringIO(result.stdout))
    assert list(table["id"]) == ["'=1+1", "b"]
    assert table.notna().all(axis=None)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda table: table.drop(columns="age"), "needs 'age'"),
        (lambda table: table.rename(columns={"grip_pre": "age"}), "More than one column is named 'age'"),
        (lambda table: table.assign(age=np.inf), "'age' holds numbers, but data row 1 has 'inf'"),
    ],
)
def test_rows_that_cannot_be_predicted(clean, edit, message):
    edit(TABLE).to_csv("new.csv", index=False)
    assert message in run(f"predict {clean[2]} new.csv", 2).stderr


@pytest.mark.parametrize("clean", ["zeroshot"], indirect=True)
def test_an_unseen_group_is_an_error(clean):
    TABLE.assign(arm="sleep").to_csv("new.csv", index=False)
    assert "Unknown group 'sleep'" in run(f"predict {clean[2]} new.csv", 2).stderr


@pytest.mark.parametrize(("labels", "cases"), [((1.0, 2.0), 20), (("no", "yes"), 2), ((7, 7), 0)])
@pytest.mark.parametrize("method", ROLES)
def test_labels_rare_classes_and_constant_outcomes(method, labels, cases):
    high = (TABLE["endurance"].rank(ascending=False) <= cases).where(TABLE["endurance"].notna())
    TABLE.assign(endurance=high.map(dict(zip((False, True), labels, strict=True)))).to_csv("data.csv", index=False)
    result = predictions(method, "data.csv")
    assert set(result["endurance_pred"]) <= set(labels)
    assert result.notna().all(axis=None)
    if cases:
        assert list(result.filter(like="_prob_")) == [
            f"endurance_prob_{str(label).removesuffix('.0')}" for label in labels
        ]


KEPT = {
    "mrn": ["00123", "NA", " 7 "],
    "sample": ["123456789012345678", "", "123456789012345679"],
    "seen": ["2024-03-01", "2024-03-02", "n/a"],
    "result": ["-", "-0,5", "1.10"],
    "age": ["41.50", "-99", "060"],
}


@pytest.mark.parametrize("name", ["-", "new.csv", "new.xlsx"])
def test_kept_columns_are_copied_whole(clean, name):
    new = TABLE[:3].assign(**KEPT)
    new.to_excel(name, index=False) if name == "new.xlsx" else new.to_csv("new.csv", index=False)
    line, typed = f"predict {clean[2]} {name} --missing -99", new.to_csv(index=False)
    keep = f" --keep {','.join(KEPT)}"
    output = pd.read_csv(io.StringIO(run(line + keep, input=typed).stdout), dtype=str, keep_default_na=False)
    assert output[list(KEPT)].to_dict("list") == KEPT
    rows = json.loads(run(f"{line}{keep} --json", input=typed).stdout)
    assert {key: [row.pop(key) or "" for row in rows] for key in KEPT} == KEPT
    assert rows == json.loads(run(f"{line} --json", input=typed).stdout)


def test_kept_columns_of_a_long_table_and_a_joined_file(clean):
    pd.concat([TABLE[:2].assign(visit=visit, tube=f"00{n}") for n, visit in enumerate("ab")]).to_csv(
        "long.csv", index=False
    )
    pd.DataFrame({"id": ["001", "000"], "ward": ["07", "1.10"]}).to_csv("wards.csv", index=False)
    line = f"predict {clean[2]} long.csv --visit visit --join wards.csv --keep tube_b,ward --json"
    assert [(row["tube_b"], row["ward"]) for row in json.loads(run(line).stdout)] == [("001", "1.10"), ("001", "07")]


@pytest.mark.parametrize("name", ["NA.csv", ".csv", "a.xlsx", "a.sav"])
def test_a_row_that_holds_nothing_keeps_its_place(clean, name):
    method, expected, model = clean
    new = TABLE[:3].drop(columns="id").assign(note="x").drop(1).reindex(range(3))
    if name == "a.sav":
        pyreadstat.write_sav(new, name)
    else:
        new.to_excel(name, index=False) if name == "a.xlsx" else new.to_csv(name, index=False, na_rep=name[:-4])
    first, empty, last = json.loads(run(f"predict {model} {name} --keep note --json").stdout)
    assert [first["endurance_pred"], last["endurance_pred"]] == pytest.approx(
        list(expected["endurance_pred"][[0, 2]]), rel=1e-4
    )
    assert (empty["endurance_pred"] is None) == (method == "zeroshot")
    assert last["note"] == "x"


def test_unused_columns_that_share_a_name(clean):
    method, expected, _ = clean
    extra = pd.DataFrame({"a": TABLE["sex"], "b": TABLE["arm"]}).set_axis(["Complete?"] * 2, axis=1)
    pd.concat([TABLE, extra], axis=1).to_csv("data.csv", index=False)
    assert_same(predictions(method, "data.csv"), expected)
    run(f"init data.csv --method {method} --target endurance -o study.toml")
    with open("study.toml", encoding="utf-8") as study:
        assert not [line for line in study if "Complete" in line and not line.startswith("#")]
    assert "named 'Complete?'" in run("train ctl data.csv --id id --target endurance -o m.ctlm", 2).stderr
