"""Numbers and tables as text."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

_FURTHEST = 20.0  # log ratio


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


type Block = str | Table  # a paragraph, or a table


class Bounded(str):
    """An interval as text. It keeps its numbers, which a spreadsheet gets in columns of their own."""

    values: tuple[float, float, float]  # the estimate, or NaN, and the two ends

    @classmethod
    def of(cls, text: str, value: float, lower: float, upper: float) -> Self:
        made = cls(text)
        made.values = value, lower, upper
        return made


def number(value: float, like: float | None = None, signed: bool = False) -> str:
    """Three significant digits of `like`, or of the value itself."""
    if math.isnan(value):
        return "undefined"
    size = abs(value if like is None else like)
    if size and not 1e-5 <= size < 1e9:
        return f"{value:{'+' if signed else ''}.2e}"
    return f"{value:{'+' if signed else 'z'},.{max(2 - math.floor(math.log10(size or 1)), 0)}f}"


def interval(value: float, lower: float, upper: float, signed: bool = False, like: float | None = None) -> str:
    if math.isnan(value) or math.isnan(lower):
        return number(value, like, signed) + ("" if math.isnan(value) else " (no interval)")
    like = like or max(abs(value), (upper - lower) / 2)
    return Bounded.of(f"{number(value, like, signed)} ({span(lower, upper, like, signed)})", value, lower, upper)


def span(lower: float, upper: float, like: float | None = None, signed: bool = False) -> str:
    like = like or max(abs(lower), abs(upper))
    return Bounded.of(f"{number(lower, like, signed)} to {number(upper, like, signed)}", math.nan, lower, upper)


def ratio_span(lower: float, upper: float) -> str:
    """From logarithms."""
    low, high = as_ratios(lower, upper)
    return span(low, high, min(1.0, 10 * max(abs(low - 1), abs(high - 1)), 10 * low))


def as_ratios(*logged: float) -> list[float]:
    return [each if math.isnan(each) else math.exp(min(max(each, -_FURTHEST), _FURTHEST)) for each in logged]


def ratio(value: float, lower: float, upper: float) -> str:
    """With the digits that its distance from one needs."""
    ends = [each for each in (value, lower, upper) if not math.isnan(each)]
    return interval(value, lower, upper, like=min(1.0, 10 * max(abs(each - 1) for each in ends), 10 * min(ends)))


def cell_value(value: float) -> str:
    return "missing" if math.isnan(value) else f"{value:.4g}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_equals(p: float) -> str:
    return f"p {'' if p < 0.001 else '= '}{p_value(p)}"


def percent(level: float) -> str:
    return f"{100 * level:g}%"
