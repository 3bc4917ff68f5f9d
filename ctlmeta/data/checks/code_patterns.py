"""The patterns by which a number that stands for "missing" differs from a real one."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
lazy from scipy import special

from ctlmeta.data.columns.scaling import Scaling

CHANCE = 1e-3  # that real values would give some column of a table one of these patterns

_DIGITS = (7, 8, 9)
_TENS = (77, 88, 97, 98, 99, 99.9, 99.99, 9.99)
_LONG = [
    code
    for ones in (111, 1111, 11111, 111111, 1111111, 11111111, 111111111)
    for code in (6 * ones, 7 * ones, 8 * ones, *range(9 * ones - 4, 9 * ones + 1), 9 * ones + 0.9, 9 * ones + 0.99)
]
_USUAL = np.array([*_DIGITS, *_TENS, *_LONG, *range(-9, 0), -9.9, *(-code for code in (*_TENS, *_LONG))])
_USUAL = np.union1d(_USUAL, _USUAL[abs(_USUAL) < 1e5].astype(np.float32))
_HIDDEN_INSIDE = (77, 88, 99, 777, 888, 999)
_CLEAR = 3.0  # a log likelihood ratio: odds of 20 to 1
_PILE = 5  # people with one far-off value, from which it is suspect whatever its digits
_SAMPLE = 20_000


def training_codes(values: np.ndarray, people: np.ndarray) -> dict[int, list[float]]:
    """By column of `values` (rows, columns), those that look like codes."""
    chosen = np.flatnonzero(_may_have_codes(values)).tolist()
    found = {index: column_codes(values[:, index], people, values.shape[1]) for index in chosen}
    return _without_scale_tops(values, found)


def new_codes(values: np.ndarray, trained: Scaling, people: np.ndarray) -> dict[int, list[float]]:
    """The same in rows to predict for, of which there may be just one. A code lies where no training value did."""
    margin = (trained.high - trained.low) / 4
    least = np.maximum(trained.center + trained.scale * (trained.low + margin), np.where(trained.positive, 0, -np.inf))
    most = trained.center + trained.scale * (trained.high - margin)
    found, ends = {}, np.array([np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)])
    for index in np.flatnonzero(((ends < least) | (ends > most)).any(axis=0) & _may_have_codes(values)).tolist():
        column = values[:, index][~np.isnan(values[:, index])]
        codes = {*column_codes(values[:, index], people, values.shape[1]), *_alone(column, trained.take(index))}
        if trained.high[index] > 4 and not trained.two_valued[index]:
            codes -= set(_DIGITS)  # a count's tail may skip values
        found[index] = sorted(code for code in codes if not least[index] <= code <= most[index])
    return _without_scale_tops(values, found)


def column_codes(values: np.ndarray, people: np.ndarray, columns: int = 1) -> list[float]:
    """In one column of so many `columns`. A value that a person repeats counts once."""
    if people.max() + 1 < len(people):
        values = pd.DataFrame({"value": values, "person": people}).drop_duplicates()["value"].to_numpy()
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    chance = CHANCE / columns
    top = len(distinct) - _apart(distinct, counts, chance, 1)
    bottom = _apart(distinct[:top][::-1], counts[:top][::-1], chance, -1)
    rest = distinct[bottom:top], counts[bottom:top]
    inside = {*_spikes(*rest), *_below_a_scale(*rest, columns), *_impossible_zero(*rest, chance), *_far_piles(*rest)}
    return sorted(map(float, [*distinct[:bottom], *inside, *distinct[top:]]))


def _may_have_codes(values: np.ndarray) -> np.ndarray:
    """A quick pass over all columns, which spares most of them a close look."""
    least, most = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    chosen = np.isin(least, [0, *_USUAL]) | np.isin(most, _USUAL)
    chosen |= ((values[:_SAMPLE] == least).sum(axis=0) >= _PILE) | ((values[:_SAMPLE] == most).sum(axis=0) >= _PILE)
    for code in _HIDDEN_INSIDE:
        within = (least < code) & (most > code)
        chosen[within] |= (values[:_SAMPLE, within] == code).sum(axis=0) >= 8
    return chosen


def _apart(distinct: np.ndarray, counts: np.ndarray, chance: float, sign: int) -> int:
    """How many of the last values are usual codes that a gap sets apart. With a `sign` of −1 the values descend."""
    run = int(np.argmin(np.append(np.isin(distinct[::-1], _USUAL) & (sign * distinct[::-1] > 0), False)))
    for size in range(min(run, len(distinct) - 2), 0, -1):
        test = _past_a_scale if distinct[-size] in _DIGITS else _past_a_measure
        if test(distinct[:-size], counts[:-size], distinct[-size], counts[-size:], chance):
            return size
    return 0


def _past_a_scale(others: np.ndarray, counts: np.ndarray, code: float, coded: np.ndarray, chance: float) -> bool:
    """Only a short scale has codes of one digit. Were they real, some people would have the values between."""
    whole = others[0] in (0, 1) and np.array_equal(others, others[0] + np.arange(len(others)))
    if code == 9:
        scale, most = set(others) <= set(range(7)), 0.7 if whole and len(others) == 2 else 0.3
    else:
        scale, most = whole and (coded.sum() >= 3 or counts[-1] > 0.2 * counts.sum()), 0.3
    if not scale or coded.sum() > most * (counts.sum() + coded.sum()):
        return False
    between = np.arange(1, steps := code - others[-1])
    expected = counts[-2:].min() ** (1 - between / steps) * coded[0] ** (between / steps)
    if len(others) > 2 and counts.argmax() == 0:  # a count, which tapers
        expected = np.minimum(expected, counts[-1] * (counts[-1] / counts[-2]) ** between)
    return bool(min(np.exp(-expected.sum()), steps ** -(coded.max() - 1.0)) < chance)


def _past_a_measure(others: np.ndarray, counts: np.ndarray, code: float, coded: np.ndarray, chance: float) -> bool:
    """Real values could as well have fallen on any other step of the gap, so ties tell; so does a very long way."""
    gap, positive = abs(code - others[-1]), others.min() >= 0
    steps = gap / np.median(abs(np.diff(others)))
    # Signed measures are often cut off at a small whole number.
    if steps < 2.5 or (-9 < code < 0 and not positive):
        return False
    mean, spread = _moments(others, counts)
    if (steps ** -(coded.max() - 1.0) < chance and gap > 0.4 * spread) or (code < 0 and positive):
        return True
    skewed = abs(others[-1] - mean) > 2 * abs(mean - others[0])
    return bool(gap > np.ptp(others) and (abs(code) > 100 or code < -9 or (code > 10 and not skewed)))


def _spikes(distinct: np.ndarray, counts: np.ndarray) -> Iterator[float]:
    """Codes among real values, which far more people have than any value nearby."""
    for index in np.flatnonzero(np.isin(distinct, _HIDDEN_INSIDE)):
        near = counts[(abs(distinct - distinct[index]) <= 6) & (distinct != distinct[index])]
        ceiling = distinct[index] == distinct[-1] == 99  # the top of a scale from 0 to 99 draws a pile
        rows, crowd = counts[index], counts[index] + near.sum()
        if len(near) >= 6 and not ceiling and rows > 2.5 * near.max() and special.bdtrc(rows - 1, crowd, 1 / 13) < 1e-6:
            yield distinct[index]


def _below_a_scale(distinct: np.ndarray, counts: np.ndarray, columns: int) -> list[float]:
    """A −1 next to a count or a score. Changes would taper off through −2, and gene tables have −1 for a loss."""
    if len(distinct) < 3 or distinct[0] != -1 or distinct[1] < 0 or columns > 200:
        return []
    if len(distinct) == 3:
        return [-1] * bool(2 * counts[0] < counts[1:].min())
    return [-1] * bool(counts[0] >= 5 or 2 * counts[1] >= counts[2:].max())


def _impossible_zero(distinct: np.ndarray, counts: np.ndarray, chance: float) -> list[float]:
    """Zeros far below a measure such as blood pressure. Among doses or costs, real values come near zero."""
    if len(distinct) < 20 or distinct[0] != 0 or not 0.01 < counts[0] / counts.sum() < 0.35:
        return []
    mean, spread = _moments(distinct[1:], counts[1:])
    steps = distinct[1] / np.median(np.diff(distinct[1:]))
    return [0] * bool(mean > 3.9 * spread and distinct[1] > 1.4 * spread and steps ** -counts[0] < chance)


def _far_piles(distinct: np.ndarray, counts: np.ndarray) -> Iterator[float]:
    """An extreme value that several people share, further from a measure than that measure is wide."""
    for end, inner, others in ((0, 1, slice(1, None)), (-1, -2, slice(-1))) if len(distinct) > 10 else ():
        far = abs(distinct[end] - distinct[inner]) > 2 * np.ptp(distinct[others])
        if far and distinct[end] not in (0, 1) and _PILE <= counts[end] < 0.35 * counts.sum():
            yield distinct[end]


def _moments(distinct: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    mean = np.average(distinct, weights=counts)
    return mean, np.sqrt(np.average((distinct - mean) ** 2, weights=counts))


def _alone(column: np.ndarray, trained: Scaling) -> list[float]:
    """Usual codes past the limits, on a side where no other value is."""
    low, high = trained.center + trained.scale * np.array([trained.low, trained.high])
    below, above = np.unique(column[column < (0 if trained.positive else low)]), np.unique(column[column > high])
    # Real tails go on through 9 and 88 like any other number. Two values have no tail, nor has an even scale.
    closed = trained.two_valued or (trained.high <= 3 and len(column) < 30)
    found = [code for code in below if code < (0 if trained.positive else -9)] * bool(np.isin(below, _USUAL).all())
    found += [0] * bool(below.tolist() == [0] and trained.center > 6 * trained.scale > 30)
    far = [code for code in above if code > 100 or closed or code > 2 * high > 10]
    return list(map(float, found + far * bool(np.isin(above, _USUAL).all())))


def _without_scale_tops(values: np.ndarray, found: dict[int, list[float]]) -> dict[int, list[float]]:
    """Some scales skip numbers. Then the people at the top resemble those just below, and not everyone."""
    found = {index: codes for index, codes in found.items() if codes}
    if digits := [index for index, codes in found.items() if set(codes) <= set(_DIGITS)]:
        clean = pd.DataFrame(values[:_SAMPLE]).replace({index: dict.fromkeys(found[index], np.nan) for index in found})
        scores = ((clean - clean.mean()) / clean.std()).fillna(0).to_numpy()
        for index in digits:
            known, coded = clean[index].notna().to_numpy(), np.isin(values[:_SAMPLE, index], found[index])
            others = np.delete(scores, index, axis=1)
            likeness = others @ (others.T @ scores[:, index])
            likeness = (
                (likeness - likeness[known].mean()) / (likeness[known].std() + 1e-12) if known.any() else likeness
            )
            top = likeness[clean[index] == clean[index].max()].mean() if clean[index].nunique() > 3 else 0
            if (likeness[coded] * top - top**2 / 2).sum() > _CLEAR and top > 0:
                del found[index]
    return found
