"""Telling rows in other units from a population that merely differs."""

import re
from collections.abc import Sequence

import numpy as np

from ctlmeta.data.columns.roles import loose, matching
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.errors import InputError, listing
from ctlmeta.options import Columns

_LARGE_FACTOR = 8.5  # the usual conversions start at 10, and two populations may differ by a sixth besides
_SMALL_FACTOR = 2.3  # inches, and degrees Fahrenheit
_POUNDS = 2.2046
_WEIGHT = re.compile(r"weigh|(?<![a-z])(b?wt|wgt|kg|lbs?)(?![a-z])")
_ENOUGH = 10  # rows that show a spread
_SAMPLE = 2000


def refuse_other_units(
    names: Sequence[str], values: np.ndarray, trained: Scaling, vouched: Columns, source: str = "the training rows"
) -> None:
    """`values` is (rows, names). `vouched` names the columns that are known to have the same units."""
    sizes = abs(values[:: 1 + len(values) // _SAMPLE])
    level = np.nansum(sizes, axis=0) / np.maximum((sizes > 0).sum(axis=0), 1)
    ratio = level / np.hypot(trained.center, trained.scale).clip(1e-300)
    doubtful = np.flatnonzero((ratio > 1.5) | ((ratio < 0.6) & (trained.center > 0.6 * trained.scale))).tolist()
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
    if not len(known) or (known > 0).mean() < 0.25:
        return False
    if np.isclose(scale**2, center * (1 - center)):
        return bool((known > 1).mean() > 0.25 and known.min() >= 1)  # 0 and 1 have become 1 and 2
    logs = np.log(known[known > 0])
    # A log-normal stands in for the training values where they keep clear of zero, and a half-normal elsewhere.
    # The spread of a signed measure differs most between populations.
    clear = center > scale / 1.5
    spread = np.sqrt(np.log1p((scale / center) ** 2)) if clear else 1.1 if trained.positive else 1.5
    typical = center * np.exp(-(spread**2) / 2) if clear else 0.67 * np.hypot(center, scale)
    lower, middle, upper = np.quantile(logs, [0.25, 0.5, 0.75])
    shift, sampling = middle - np.log(typical), 1 / np.sqrt(len(logs))
    beyond = np.exp(upper) > abs(center) + scale * trained.high
    # Standard scores have no spread on the log scale that raw values would share.
    alike = 0.35 * clear < (upper - lower) / 1.35 / spread < 3
    if not (beyond or clear) or (len(logs) >= _ENOUGH and not alike):
        return False
    # A few people may be far below the rest of a skewed measure, or at the foot of a score.
    if len(logs) < _ENOUGH and not beyond and (spread > 0.3 or (center < 20 and not (known % 1).any())):
        return False
    if _WEIGHT.search(loose(name)) and len(logs) >= _ENOUGH and spread < 0.35:
        pounds = abs(abs(shift) - np.log(_POUNDS)) < 0.15 + spread * sampling
        if pounds and 0.6 < (upper - lower) / 1.35 / spread < 1.5:
            return True
    large = abs(shift) > max(np.log(_LARGE_FACTOR) + 0.2 * spread * (not beyond), spread * (2.3 + 3.7 * sampling))
    return bool(large or abs(shift) > max(np.log(_SMALL_FACTOR), spread * (9 + 3 * sampling)))
