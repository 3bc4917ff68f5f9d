"""The terms of a published equation, such as "log(bili)" or "(age - 60) * sex=male". Text is parsed, and never run."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.data.columns.values import label_codes, numbers
from ctlmeta.errors import InputError

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "log": np.log,
    "ln": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "exp": np.exp,
}
_WITH_NUMBER: dict[str, Callable[..., np.ndarray]] = {
    ">=": np.greater_equal,
    "<=": np.less_equal,
    ">": np.greater,
    "<": np.less,
    "+": np.add,
    "-": np.subtract,
    "/": np.divide,
    "^": np.power,
    "min": np.minimum,
    "max": np.maximum,
}
# Each pairs a term with a sign and a number, the loosest first. A sum needs spaces, as IL-6 is a name.
_COMPARED = re.compile(rf"([^=]+?)([<>]=?)\s*({_NUMBER})")
_SUM = re.compile(rf"(.+) ([-+]) \s*({_NUMBER})")
_ARITHMETIC = [_SUM, *(re.compile(rf"(.+)({sign})\s*({_NUMBER})") for sign in ("/", r"\^"))]
_LIMITED = re.compile(rf"(.+)(,)\s*({_NUMBER})\s*")
_CALL = re.compile(r"(\w*)\s*\((_+)\)")
_LONGEST = 200


class Term(NamedTuple):
    """A column, one of its labels, or an operation on other terms."""

    operation: str = ""
    parts: tuple[Term, ...] = ()
    number: float = 0.0
    column: str = ""
    label: str | None = None

    def leaves(self) -> Iterator[Term]:
        yield from (leaf for part in self.parts for leaf in part.leaves()) if self.parts else [self]

    def values(self, table: pd.DataFrame) -> np.ndarray:
        """NaN where a column is missing, and infinite where the term is undefined."""
        if not self.parts:
            return numbers(table[self.column]) if self.label is None else _marks(table[self.column], self.label)
        parts = np.array([part.values(table) for part in self.parts])
        with np.errstate(all="ignore"):
            if self.operation in _WITH_NUMBER:
                found = _WITH_NUMBER[self.operation](parts[0], self.number)
            else:
                found = parts.prod(axis=0) if self.operation == "*" else _FUNCTIONS[self.operation](parts[0])
        return np.where(np.isnan(parts).any(axis=0), np.nan, np.where(np.isnan(found), np.inf, found))


def parse_term(text: str) -> Term:
    if len(text) > _LONGEST:
        raise InputError(f"The term '{text[:30]}…' has over {_LONGEST} characters.")
    try:
        return _parsed(text.replace("≥", ">=").replace("≤", "<=").replace("**", "^").replace("==", "="))
    except InputError as error:
        raise InputError(f"Cannot read the term '{text}': {error}.") from None


def _parsed(text: str) -> Term:
    text = text.strip()
    shape = _outermost(text)
    if "*" in shape:
        ends = [-1, *(place for place, letter in enumerate(shape) if letter == "*"), len(text)]
        factors = [text[start + 1 : stop].strip() for start, stop in pairwise(ends)]
        if any(_SUM.fullmatch(_outermost(factor)) for factor in factors):
            raise InputError("a sum inside a product needs brackets")
        return Term("*", tuple(map(_parsed, factors)))
    if found := _COMPARED.fullmatch(shape):
        return _with_number(found[2], text, found)
    if found := re.fullmatch(r"([^=<>]+)=(.+)", shape):
        return Term(column=_name(text[: found.end(1)]), label=_name(text[found.start(2) :]))
    if found := next(filter(None, (pattern.fullmatch(shape) for pattern in _ARITHMETIC)), None):
        return _with_number(found[2], text, found)
    if (found := _CALL.fullmatch(shape)) and (name := found[1].lower()) in ("", "min", "max", *_FUNCTIONS):
        return _called(name, text[slice(*found.span(2))])
    if re.search(r"[<>=^]", shape):
        raise InputError("a threshold is like age>=65, a range like age>=50 * age<65, and a power like age^2")
    return Term(column=_name(text))


def _called(name: str, inside: str) -> Term:
    if name not in _WITH_NUMBER:
        return Term(name, (_parsed(inside),)) if name else _parsed(inside)
    if not (found := _LIMITED.fullmatch(_outermost(inside))):
        raise InputError(f"{name} takes a term and then a number, as in {name}(age, 80)")
    return _with_number(name, inside, found)


def _with_number(operation: str, text: str, found: re.Match) -> Term:
    part = _parsed(text[: found.end(1)])
    if operation[0] in "<>" and part.operation[:1] in ("<", ">"):
        raise InputError("a range is a product, as in age>=50 * age<65")
    return Term(operation, (part,), float(found[3]))


def _outermost(text: str) -> str:
    """The text with whatever lies inside brackets or backticks blanked, letter for letter."""
    shape, depth = "", 0
    for letter in re.sub(r"`[^`]*`", lambda quoted: "x" * len(quoted[0]), text):
        if (depth := depth - (letter == ")")) < 0:
            break
        shape += "_" if depth else letter
        depth += letter == "("
    if depth:
        raise InputError("its brackets do not pair up")
    return shape


def _name(text: str) -> str:
    if not (name := text.strip().removeprefix("`").removesuffix("`")):
        raise InputError("a column or label is lacking")
    return name


def _marks(column: pd.Series, label: str) -> np.ndarray:
    codes, others = label_codes(column, [label])
    return np.where(codes == 0, 1.0, np.where(label_codes(column, others)[0] >= 0, 0.0, np.nan))
