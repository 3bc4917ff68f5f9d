"""How often the check for shared rows fires, by the share of the local rows that the upstream saw.

Both tables come from one population, which is the hardest case for false alarms. Only the columns' encoding is fitted,
as the check reads nothing else. The real tables are the studies' inputs, split at random.
"""

import numpy as np
import pandas as pd
from harness import show, studies

from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.estimators.upstream.overlap import Footprint

ROWS, FALSE_TRIES, TRIES = 150, 500, 50
# The rows of the upstream, and how many of the local ones are among them.
CASES = {
    "all but one": (ROWS - 1, ROWS - 1),
    "90%": (ROWS, 135),
    "75%": (ROWS, 112),
    "50%": (ROWS, 75),
    "all, in twice as many": (2 * ROWS, ROWS),
    "all, in five times as many": (5 * ROWS, ROWS),
    "none": (ROWS, 0),
}


def population(rng, columns, rows=10_000):
    """Three hidden factors tie the columns together. A quarter are skewed, and a quarter yes or no."""
    values = 0.4 * rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns)) + rng.normal(size=(rows, columns))
    values[:, 1::4], values[:, 2::4] = np.exp(0.6 * values[:, 1::4]), values[:, 2::4] > 0.5
    return pd.DataFrame(values).add_prefix("x")


def footprint(rows):
    return Footprint(len(rows), (Encoding.fit(rows, list(rows)),))


def fired(rng, table, size, shared):
    """Beside the local table, and beside a model of it."""
    found = []
    for _ in range(TRIES if shared else FALSE_TRIES):
        rows = table.iloc[rng.choice(len(table), size + ROWS - shared, replace=False)]
        far, local = footprint(rows[:size]), rows[-ROWS:]
        found.append([far.in_table(local) > 0, far.beside(footprint(local)) > 0])
    return np.mean(found, axis=0)


def tables(options):
    given = {f"simulated, {count} columns": population(np.random.default_rng(1), count) for count in (4, 15, 60)}
    for folder, study, _, rows, _ in studies(options, "ctl", needs="transfer.toml"):
        columns = list(dict.fromkeys([*study["predictors"], *(n for each in study["context"].values() for n in each)]))
        if len(rows) >= 5 * ROWS:
            given[f"{folder.name}, {len(columns)} columns"] = rows[columns]
    rng = np.random.default_rng(0)
    found = np.array([[fired(rng, table, *case) for case in CASES.values()] for table in given.values()])
    for number, title in enumerate(["Overlap with a table", "Overlap of two models"]):
        show(options, title, pd.DataFrame(found[..., number], list(given), list(CASES)))
