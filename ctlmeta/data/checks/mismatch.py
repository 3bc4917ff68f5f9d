"""Telling rows in other units from a population that merely differs."""

import re
from collections.abc import Sequence

import numpy as np

from ctlmeta.data.columns.roles import loose, matching
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.errors import InputError, listing
from ctlmeta.options import Columns

_LARGE_FACTOR = 8.5  # the usual conversions start at 10, and two populations may differ by a sixth besides
_SMALL_FACTOR, _TIGHT = 2.3, 0.08  # inches and degrees Fahrenheit, for measures that vary by no more than this share
# Conversions that are too small to tell from another population, except by the column's name.
_NAMED = {2.2046: re.compile(r"weigh|(?<![a-z])(b?wt|wgt|kg|lbs?)(?![a-z])"), 7.5: re.compile(r"a1c")}
_ENOUGH = 10  # rows that show a spread
_SAMPLE = 2000


def refuse_other_units(
    names: Sequence[str], values: np.ndarray, trained: Scaling, vouched: Columns, source: str = "the training rows"
) -> None:
    """`values` is (rows, names). `vouched` names the columns that are known to have the same units."""
    sizes = abs(values[:: 1 + len(values) // _SAMPLE])
    level = np.nansum(sizes, axis=0) / np.maximum((sizes > 0).sum(axis=0), 1)
    ratio = level / np.hypot(trained.center, trained.scale).clip(1e-300)
    lower = (ratio < 0.6) & (trained.center > 0.6 * trained.scale)
    doubtful = np.flatnonzero((ratio > 1.5) | lower | trained.two_valued).tolist()
    exempt = set(matching(vouched, [names[index] for index in doubtful]))
    found = [
        index
        for index in doubtful
        if names[index] not in exempt and _differs(names[index], sizes[:, index], trained.take(index))
    ]
    if found:
        first, named = found[0], [names[index] for index in found]
        others = f" So it is with {listing(named[1:])}." if named[1:] else ""
        named = named if len(named) <= 8 else ["*"]
        raise InputError(
            f"'{names[first]}' seems to be in other units or codes: it is about {np.nanmedian(values[:, first]):.3g} "
            f"here, and {trained.center[first]:.3g} (SD {trained.scale[first]:.3g}) in {source}.{others} Convert it. "
            f'If the units are the same, give --same-units "{",".join(named)}", or in Python same_units={named}.'
        )


def _differs(name: str, sizes: np.ndarray, trained: Scaling) -> bool:
    """A change of units moves a column along the log scale and keeps its spread there."""
    center, scale, known = float(trained.center), float(trained.scale), sizes[~np.isnan(sizes)]
    if trained.two_valued:  # 0 and 1 may have become 1 and 2
        return len(known) >= _ENOUGH and len(set(known)) == 2 and (abs(known - center) > 1).mean() > 0.2
    if not len(known) or (known > 0).mean() < 0.25:
        return False
    # A log-normal stands in for the training values where they keep clear of zero, and a half-normal elsewhere.
    # The spread of a signed measure differs most between populations.
    clear, logs = center > scale / 1.5, np.log(known[known > 0])
    spread = np.sqrt(np.log1p((scale / center) ** 2)) if clear else 1.1 if trained.positive else 1.5
    typical = center * np.exp(-(spread**2) / 2) if clear else 0.67 * np.hypot(center, scale)
    lower, middle, upper = np.quantile(logs, [0.25, 0.5, 0.75])
    shift, widening = middle - np.log(typical), (upper - lower) / 1.35 / spread
    beyond = np.exp(upper) > abs(center) + scale * trained.high
    if not (beyond or clear):
        return False
    if len(logs) < _ENOUGH:
        return _far_for_a_few(shift, spread, is_score=center < 20 and not (known % 1).any())
    # Standard scores have no spread on the log scale that raw values would share.
    return bool(0.35 * clear < widening < 3 and _far(name, abs(shift), spread, widening, len(logs), beyond))


def _far(name: str, shift: float, spread: float, widening: float, rows: int, beyond: bool) -> bool:
    sampling = spread / np.sqrt(rows)
    for factor, pattern in _NAMED.items():
        near = abs(shift - np.log(factor)) < 0.15 + sampling
        if near and pattern.search(loose(name)) and spread < 0.35 and 0.6 < widening < 1.5:
            return True
    large = shift > max(np.log(_LARGE_FACTOR) + 0.2 * spread * (not beyond), 2.3 * spread + 3.7 * sampling)
    return bool(large or shift > max(np.log(_SMALL_FACTOR if spread < _TIGHT else 6.5), 10 * spread))


def _far_for_a_few(shift: float, spread: float, is_score: bool) -> bool:
    """One patient may well have ten times the usual creatinine, a tenth of the platelets, or the least score."""
    if spread < _TIGHT:
        return bool(abs(shift) > np.log(_SMALL_FACTOR)) and (shift > 0 or not is_score)
    return abs(shift) > max(np.log(11 if shift > 0 else 15), 9 * spread) and (
        shift > 0 or not (is_score or spread > 0.4)
    )
