"""Past a limit, input is refused before it is parsed or any model is built."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest

from ctlmeta import ContextualNetwork, CTLClassifier, CTLRegressor, ZeroShotRegressor
from ctlmeta.data.files.reading import read_table
from ctlmeta.data.limits import LIMITS
from ctlmeta.errors import InputError


@pytest.mark.parametrize(("what", "rows", "columns"), [("rows", 5_000_001, 1), ("columns", 1, 100_001)])
def test_a_file_is_measured_before_it_is_parsed(tmp_path, monkeypatch, what, rows, columns):
    header, row = ",".join(f"c{n}" for n in range(columns)), ",".join("1" * columns)
    (tmp_path / "big.csv").write_text(header + f"\n{row}" * rows + "\n")
    monkeypatch.delattr(pyarrow.csv, "read_csv")
    with pytest.raises(InputError, match=f"{what}; the limit is {LIMITS[what]:,}"):
        read_table(tmp_path / "big.csv")


def test_a_compressed_file_counts_at_its_full_size(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes in a file", 1000)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"a\n" + b"1\n" * 1000))
    with pytest.raises(InputError, match="bytes in a file"):
        read_table(tmp_path / "big.csv.gz")


def test_an_oversized_compressed_file_is_not_kept_in_memory(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes in a file", 100_000_000)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress((b"1," * 499 + b"1\n") * 1000) * 101)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="bytes in a file"):
            read_table(tmp_path / "big.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < 25_000_000
    finally:
        tracemalloc.stop()


def test_a_compressed_file_near_the_limit_is_read(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes in a file", 1000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a\n" + b"1\n" * 400))
    assert len(read_table(tmp_path / "a.csv.gz")) == 400


def test_too_many_cells():
    with pytest.raises(InputError, match="cells; the limit"):
        CTLRegressor().fit(np.broadcast_to(0.0, (100_000, 5_000)), np.zeros(100_000))


TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 201))).add_prefix("x").assign(code=np.arange(600) // 2)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (CTLRegressor(predictors=["code"], categorical=["code"]), "x0", "categories in a column"),
        (CTLClassifier(predictors=["x0"]), "code", "classes in a target"),
        (ZeroShotRegressor(group="code", post=["x1"]), "x0", "groups"),
        (ContextualNetwork(variables=["x*"], context=["code"]), "x0", "network variables"),
    ],
)
def test_sizes_of_models(model, y, message):
    with pytest.raises(InputError, match=f"{message}; the limit is"):
        model.fit(TABLE, TABLE[y])


@pytest.mark.parametrize("setting", [{"depth": 1000}, {"width": 10**7}, {"restarts": 10**6}])
def test_sizes_of_the_base_learner(setting):
    table = TABLE.assign(arm=["a", "b"] * 300)
    with pytest.raises(InputError, match=next(iter(setting))):
        ZeroShotRegressor(group="arm", post=["x1"], **setting).fit(table, table["x0"])
