import dataclasses
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from ctlmeta import CTLRegressor, ZeroShotRegressor, load
from ctlmeta.data.simulation import simulate_trial
from ctlmeta.errors import InputError
from ctlmeta.estimators.storage import container as model_file
from ctlmeta.estimators.storage import schema

TABLE = simulate_trial(60).table
MODELS = {
    "zeroshot": ZeroShotRegressor(id="id", group="arm", pre=["age", "sex", "*_pre"], post=["*_post"]),
    "ctl": CTLRegressor(id="id", predictors=["age", "sex", "*_pre"], context=TABLE.filter(like="_post").columns),
}


@pytest.fixture(scope="module", params=MODELS)
def saved(request, tmp_path_factory):
    model, path = MODELS[request.param].fit(TABLE, TABLE["endurance"]), tmp_path_factory.mktemp("models") / "m.ctlm"
    model.save(path)
    return model, path


def test_a_loaded_model_predicts_the_same(saved):
    model, path = saved
    assert load(path).predict_table(TABLE).equals(model.predict_table(TABLE))


def test_a_model_file_holds_no_id(saved):
    content = saved[1].read_bytes()
    assert not [name for name in TABLE["id"] if name.encode() in content]


@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.9999])
def test_a_truncated_file_is_refused(saved, tmp_path, share):
    content = saved[1].read_bytes()
    (tmp_path / "cut.ctlm").write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="cut short"):
        load(tmp_path / "cut.ctlm")


def test_one_changed_bit_is_noticed(saved, tmp_path):
    content = bytearray(saved[1].read_bytes())
    content[-20] ^= 1
    (tmp_path / "damaged.ctlm").write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        load(tmp_path / "damaged.ctlm")


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    safetensors.numpy.save_file({}, tmp_path / "new.ctlm", {"ctlmeta_format": str(model_file.FORMAT + 1)})
    with pytest.raises(InputError, match=r"newer than .* Upgrade"):
        load(tmp_path / "new.ctlm")


def rewritten(path, to, change):
    with safetensors.safe_open(path, "np") as file:
        metadata, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    text = change(metadata["model"])
    assert text != metadata["model"]
    safetensors.numpy.save_file(arrays, to, metadata | {"model": text, "checksum": model_file._checksum(text, arrays)})
    return to


@pytest.mark.parametrize(
    ("old", "new"), [("continuous target", "circular target"), ("open_ended", "wrapped"), ("same_units", "new_option")]
)
def test_a_kind_key_or_option_of_a_later_version_asks_for_an_upgrade(saved, tmp_path, old, new):
    path = rewritten(saved[1], tmp_path / "later.ctlm", lambda text: text.replace(f'"{old}"', f'"{new}"'))
    with pytest.raises(InputError, match=f"holds '{new}'.* Upgrade"):
        load(path)


def test_the_written_schema_is_the_one_in_use():
    page = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text("utf-8")
    written = dict(re.findall(r"^\| `([a-z ]+)` \| ([a-z_ ]*?) ?\|", page, re.MULTILINE))
    in_use = {kind: entry.keys for kind, entry in schema.RECORDS.items()}
    general = {re.sub(r".* (target|family)$", r"\1", kind) for kind in in_use} | (set(in_use) & set(written))
    assert set(written) == general
    assert {kind: keys for kind, keys in in_use.items() if kind in written}.items() <= written.items()
    plain = {keys for kind, keys in in_use.items() if kind.endswith(" target") and kind not in written}
    assert plain == {written["target"]}


def test_the_schema_leaves_out_nothing_that_a_model_holds():
    for kind, (holder, keys) in schema.RECORDS.items():
        names = getattr(holder, "_fields", None) or [each.name for each in dataclasses.fields(holder)]
        assert set(names) - set(keys.split()) == ({"tasks", "blind"} if kind == "zeroshot info" else set()), kind


def test_another_programs_weights_are_refused(tmp_path):
    safetensors.numpy.save_file({"weight": np.ones(3)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="not a ctlmeta model"):
        load(tmp_path / "other.safetensors")


def test_loading_runs_no_code(tmp_path):
    marker = tmp_path / "ran"

    class Opener:
        def __reduce__(self):
            return open, (str(marker), "w")

    (tmp_path / "pickle.ctlm").write_bytes(pickle.dumps(Opener()))
    text = json.dumps({"record": "open", "fields": {"file": str(marker), "mode": "w"}})
    metadata = {"ctlmeta_format": "1", "model": text, "checksum": model_file._checksum(text, {})}
    safetensors.numpy.save_file({}, tmp_path / "record.ctlm", metadata)
    for name in ("pickle.ctlm", "record.ctlm"):
        with pytest.raises(InputError, match="not a ctlmeta model"):
            load(tmp_path / name)
    assert not marker.exists()
