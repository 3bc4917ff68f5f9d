"""What the benchmarks share: finding studies, remembering finished runs, the peer, and tables."""

import argparse
import json
import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from ctlmeta import DataWarning, open_study
from ctlmeta.data.encoding import Encoding
from ctlmeta.data.study import read_study

HERE = Path(__file__).parent
warnings.simplefilter("ignore", DataWarning)


def arguments(description, models=(), studies=True):
    parser = argparse.ArgumentParser(description=description)
    if studies:
        parser.add_argument("studies", type=Path, help="a folder with zeroshot/NAME/ and ctl/NAME/ folders")
        parser.add_argument("--only", nargs="+", help="names of studies")
    if models:
        parser.add_argument("--models", nargs="+", default=list(models), choices=list(models), metavar="MODEL")
    parser.add_argument("--out", type=Path, default=HERE / "results", help="where tables and finished runs go")
    parser.add_argument("--keep", nargs="*", help="reuse finished runs, of every model but those listed")
    parser.add_argument("--peer", help="the Python of an environment that has contextualized-ml")
    return parser


def studies(options, method, needs="study.toml"):
    """Each study's folder, keys, unfitted default model, table and targets."""
    for file in sorted((options.studies / method).glob(f"*/{needs}")):
        folder = file.parent
        if not options.only or folder.name in options.only:
            study = read_study(folder / "study.toml")
            yield folder, study, *open_study(method, folder / "data.csv", study)


class Runs:
    """Results by key, written as they finish, so that a long benchmark can be resumed with --keep."""

    def __init__(self, options, name):
        self.options, self.folder = options, options.out / name
        self.folder.mkdir(parents=True, exist_ok=True)

    def get(self, model, key, compute, *arguments):
        file, keep = self.folder / f"{model} {' '.join(map(str, key))}.json".replace("/", "_"), self.options.keep
        if keep is None or model in keep or not file.exists():
            file.write_text(json.dumps(compute(*arguments)))
        return json.loads(file.read_text())


def standardized(train, columns, *others):
    """Features for the baselines, learned from the training rows."""
    encoding = Encoding.fit(train, columns)
    return [encoding.transform(table)[0] for table in (train, *others)]


def run_peer(python, script="peer.py", **arrays):
    """Contextualized-ML is GPL and needs PyTorch, so it runs in an environment of its own."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "in.npz"), **arrays)
        done = subprocess.run(
            [os.path.abspath(python), HERE.resolve() / script], cwd=folder, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr[-2000:])
        return dict(np.load(Path(folder, "out.npz")))


def with_geometric_mean(ratios):
    """`ratios` has a row for each study."""
    return pd.concat([ratios, np.exp(np.log(ratios).mean(skipna=False)).to_frame("**geometric mean**").T])


def show(options, title, table, digits=3):
    """Print a table as Markdown, and save it under its title."""

    def cell(value):
        return "" if pd.isna(value) else f"{value:.{digits}f}" if isinstance(value, float) else str(value)

    rows = [["", *map(str, table.columns)], ["---"] * (1 + table.shape[1])]
    rows += [[", ".join(map(str, np.ravel(name))), *map(cell, row)] for name, *row in table.itertuples()]
    text = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / f"{title}.md").write_text(text)
    print(f"\n{title}\n\n{text}", flush=True)
