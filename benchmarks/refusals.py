"""How often real tables are refused for codes or units that they do not have, and how often planted ones are found.

Only the checks run, on the numeric inputs and targets of every study in the folder, so no model is fitted.
"""

import tomllib
from collections import Counter
from itertools import chain, permutations

import numpy as np
import pandas as pd
import public_studies
from harness import show

from ctlmeta import InputError, read_table
from ctlmeta.data.checks.code_patterns import column_codes
from ctlmeta.data.checks.codes import filled_groups, new_suspects, outcome_suspects, suspects
from ctlmeta.data.checks.mismatch import refuse_other_units
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.columns.roles import as_list, find_columns
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import numeric_block
from ctlmeta.options import Options

SIZES = (50, 80, 150, 341)
PLANTED = {
    "9 in a column of 0 and 1": (9, lambda values: set(values) == {0, 1}),
    "9 in a scale of up to five points": (9, lambda values: len(set(values)) > 2 and set(values) <= set(range(6))),
    "−1 in a positive measure": (-1, lambda values: values.min() >= 0 and len(set(values)) > 20),
    "77 in a measure under 70": (77, lambda values: values.max() < 70 and len(set(values)) > 20),
    "888 in any measure": (888, lambda values: len(set(values)) > 20),
    "−99 in any measure": (-99, lambda values: len(set(values)) > 20),
}
FACTORS = (12, 1 / 12, 18, 1 / 18, 100, 1 / 100)


def tables(options):
    """Each study's name, keys, table and the columns that a fit reads."""
    options.studies = options.studies or public_studies.build(options.out / "studies")
    for file in sorted(options.studies.glob("*/*/study.toml")):
        if options.only and file.parent.name not in options.only:
            continue
        study = tomllib.loads(file.read_text(encoding="utf-8"))
        table = read_table(file.with_name("data.csv"), missing=study.get("missing"))
        roles = [study.get(key) for key in ("targets", "pre", "post", "predictors")]
        wanted = chain(*map(as_list, roles), *map(as_list, study.get("context", {}).values()))
        columns = find_columns(list(wanted), table, "roles", [study.get(key, "") for key in ("id", "subject")])
        declared = set(as_list(study.get("categorical"))) - set(study["targets"])
        yield f"{file.parts[-3]}/{file.parts[-2]}", study, table, [name for name in columns if name not in declared]


def people_of(study, table):
    return Persons.of(table, Options(id=study.get("id"), subject=study.get("subject"))).people


def in_training(study, table, columns):
    outcomes = table[find_columns(study["targets"], table, "targets")]
    filled = filled_groups(outcomes, table[study["group"]]) if "group" in study else ()
    found = chain(suspects(*numeric_block(table, columns), people_of(study, table)), outcome_suspects(outcomes), filled)
    return [f"{each.column}={each.value}" for each in found]


def in_new_rows(study, train, test, columns):
    names, values = numeric_block(pd.concat([train, test]), columns)
    old, new = values[: len(train)], values[len(train) :]
    usable = ~np.isnan(old).all(axis=0)
    trained = Scaling.fit(old[:, usable], people_of(study, train))
    names, new = np.array(names)[usable][trained.scale > 0].tolist(), new[:, usable][:, trained.scale > 0]
    trained = trained.take(trained.scale > 0)
    found = [f"{each.column}={each.value}" for each in new_suspects(names, new, trained, people_of(study, test))]
    return found + other_units(names, new, trained)


def other_units(names, values, trained):
    try:
        refuse_other_units(names, values, trained, None)
    except InputError as error:
        return [str(error).partition(" Convert")[0]]
    return []


def trials(study, table, columns):
    """What is tried on one real study, and what was refused."""
    yield "the whole table", in_training(study, table, columns)
    for seed, size in enumerate(size for size in SIZES * 3 if size <= 0.8 * len(table)):
        rows = table.sample(frac=1, random_state=seed)
        yield "training on 50 to 341 rows", in_training(study, rows[:size], columns)
        yield "held-out rows", in_new_rows(study, rows[:size], rows[size : size + 2000], columns)
        yield "one held-out row", in_new_rows(study, rows[:size], rows[-1:], columns)
    places = table.groupby(study["site"]) if "site" in study else table.groupby("cohort") if "cohort" in table else ()
    sites = [rows.sample(frac=1, random_state=0) for _, rows in places if len(rows) >= 50][:12]
    for rows in sites:
        yield "training at one site", in_training(study, rows[:150], columns)
    for one, other in permutations(sites, 2):
        yield "another site's rows", in_new_rows(study, one[:150], other[:600], columns)


def false_alarms(options):
    tried, refused = Counter(), Counter()
    for name, study, table, columns in tables(options):
        seen = Counter()
        for kind, found in trials(study, table, columns):
            tried[kind] += 1
            refused[kind] += bool(found)
            seen.update(f"{kind}: {each}" for each in found)
        for each, count in seen.items():
            print(f"{name}, {count} times, {each}")
    show(options, "Refusals of real studies", pd.DataFrame({"tried": tried, "refused": refused}))


def found_when_planted(options):
    """In 200 rows of each suitable column, of up to 30 a study: a code in ten rows or in one, or other units."""
    rows = []
    for _, _, table, columns in tables(options):
        names, block = numeric_block(table.sample(frac=1, random_state=0), columns[:30])
        for name, column in zip(names, block.T, strict=True):
            if len(column := column[~np.isnan(column)]) < 300:
                continue
            old, new, people = column[:200], column[200:400], np.arange(200)
            for kind, (code, suitable) in PLANTED.items():
                for count, label in ((10, "in ten rows"), (1, "in one row")) if suitable(old) else ():
                    rows.append((kind, label, code in column_codes(np.where(people < count, code, old), people, 20)))
            trained = Scaling.fit(old[:, None], people)
            for factor in FACTORS if old.min() > 0 and len(set(old)) > 20 else ():
                kind = f"a positive measure {'times' if factor > 1 else 'over'} {max(factor, 1 / factor):.0f}"
                for count, label in ((10, "in ten rows"), (1, "in one row"), (200, "in a table")):
                    rows.append((kind, label, bool(other_units([name], factor * new[:count, None], trained))))
    found = pd.DataFrame(rows, columns=["kind", "where", "found"])
    show(options, "Planted codes and units", found.pivot_table("found", "kind", "where", sort=False), 2)


PARTS = {"refusals": false_alarms, "planted-faults": found_when_planted}
