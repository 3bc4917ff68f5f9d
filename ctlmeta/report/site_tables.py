"""Tables of where sites differ."""

from collections.abc import Iterator

import pandas as pd

from ctlmeta.estimators.sites.records import ALL, LEVEL, beyond_chance
from ctlmeta.report.tables import Table, interval, number, p_value

_MOST_ROWS = 12


def site_effect_tables(effects: pd.DataFrame | None) -> Iterator[Table]:
    """From a combined model's `site_effects`. The terms on which sites differ most come first."""
    for target, part in () if effects is None else effects[effects["term"] != LEVEL].groupby("target", sort=False):
        sites = part[part["site"] != ALL].groupby("term")["estimate"].agg(["min", "max"])
        common, rows = part[part["site"] == ALL].sort_values("p", kind="stable"), []
        for row in common.head(_MOST_ROWS).itertuples():
            like, compared = max(abs(row.estimate), row.upper - row.estimate, row.spread), row.p == row.p
            ends = " to ".join(number(each, like, True) for each in sites.loc[row.term]) if compared else "one site"
            combined = interval(row.estimate, row.lower, row.upper, True, like)
            rows.append([row.term, combined, ends, number(row.spread, like), p_value(row.p) if compared else ""])
        header = ["Term", f"Combined ({100 * part['level'].iloc[0]:g}% interval)", "At the sites", "SD between", "p"]
        note = "Effects are for one unit of a term. p tests that all sites have the same, uncorrected."
        note += f" The other {len(common) - _MOST_ROWS:,} terms differ less." * (len(common) > _MOST_ROWS)
        yield Table(f"{target}: how effects differ between sites", header, rows, note)


def disagreement_tables(tests: pd.DataFrame | None) -> Iterator[Table]:
    """From a model's `disagreements`."""
    if tests is None or tests.empty:
        return
    shown = tests.sort_values("p", kind="stable").head(min(max(len(beyond_chance(tests)), 3), _MOST_ROWS))
    rows = [
        [
            row.target,
            row.term,
            number(row.upstream, like := max(abs(row.here), abs(row.upstream), row.upper - row.here), True),
            interval(row.here, row.lower, row.upper, True, like),
            p_value(min(row.p * len(tests), 1)),
        ]
        for row in shown.itertuples()
    ]
    header = ["Outcome", "Term", "Upstream", "These rows alone (95% interval)", "Corrected p"]
    yield Table(f"This site against its upstream: the furthest {len(rows)} of {len(tests):,} effects", header, rows)
