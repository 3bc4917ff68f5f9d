"""A published equation, held as data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ctlmeta.core.links import LOG_HAZARD
from ctlmeta.data.columns.persons import rare_labels
from ctlmeta.data.columns.roles import as_table, select
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.columns.values import Label, is_numeric, label_codes, present, row_name
from ctlmeta.data.targets.classes import Classes
from ctlmeta.data.targets.count import Count
from ctlmeta.data.targets.events import Event
from ctlmeta.data.targets.number import Number
from ctlmeta.data.targets.target import Target
from ctlmeta.data.targets.time import Time
from ctlmeta.errors import InputError, listing, suggestion, warn
from ctlmeta.estimators.upstream.terms import Term, parse_term

KEYS = ("coefficients", "intercept", "link", "target", "event", "survival", "exposure", "fill")


def _time(score: RiskScore) -> Target:
    column, _, labels = (score.event or "").partition("=")
    happened, times = tuple(map(str.strip, labels.split(","))) if labels else (), tuple(score.survival or ())
    return Time(score.target, event=column.strip(), happened=happened, horizons=times, ends=times)


# What a score with each link predicts, and the arguments that only it takes.
_LINKS: dict[str, tuple[Callable[[RiskScore], Target], tuple[str, ...]]] = {
    "identity": (lambda score: Number(score.target), ()),
    "logit": (lambda score: Classes(score.target.partition("=")[0].strip(), (0, 1)), ()),
    "log": (lambda score: Count(score.target, exposure=score.exposure), ("exposure",)),
    "cox": (_time, ("event", "survival")),
}


@dataclass(frozen=True)
class RiskScore:
    """A published equation, for use as an upstream or in `validate`. A model file holds it.

    Parameters
    ----------
    coefficients : dict
        For each term: "age", "sex=male", "age>=65", "log(bili)", "(age - 60)^2", "min(bmi, 40)", "age * sex=male".
    intercept : float
        For "cox", minus the score of the person whose survival is given.
    link : {"identity", "logit", "log", "cox"}
        For a number, a yes or no, a count, or a censored time.
    target : str
        The outcome's column. For "logit", "status=dead" also says which label is the event.
    event : str, optional
        For "cox", the event's column, or "status=2". Without it, whichever event ends the time.
    survival : dict, optional
        For "cox", the baseline survival at each time, in the units of `target`.
    exposure : str, optional
        For "log", the column of time at risk, per unit of which the rate is.
    fill : dict, optional
        For a column, the value that the publication puts in its gaps.

    Examples
    --------
    >>> score = RiskScore({"age": 0.04, "sex=male": 0.5}, intercept=-3.1, link="logit", target="death")
    >>> score.predict(pd.DataFrame({"age": [65, 80], "sex": ["male", "female"]})).round(3)
    array([0.5  , 0.525])
    """

    coefficients: Mapping[str, float]
    intercept: float = 0.0
    link: str = "identity"
    target: str = "y"
    _: KW_ONLY
    event: str | None = None
    survival: Mapping[float, float] | None = None
    exposure: str | None = None
    fill: Mapping[str, Label] | None = None
    # Of the table that it was last `adapted` to: each term's mean, and the labels that no term names.
    usual: np.ndarray | None = field(default=None, repr=False, compare=False)
    others: Mapping[str, Sequence[Label]] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.link, str) or self.link not in _LINKS:
            raise InputError(f"A score's link is one of {listing(_LINKS)}, not '{self.link}'.")
        for link, (_, own) in _LINKS.items():
            if link != self.link and (idle := [name for name in own if getattr(self, name) is not None]):
                raise InputError(f"A score takes {idle[0]} only with link='{link}'.")
        if not all(isinstance(each, str) for each in (self.target, self.event or "", self.exposure or "")):
            raise InputError("A score's target, event and exposure are each the name of one column.")
        pairs = _pairs(self.coefficients, "coefficients", "{'age': 0.04}")
        vars(self).update(
            coefficients={str(term): _finite(value, f"coefficient of '{term}'") for term, value in pairs},
            intercept=_finite(self.intercept, "intercept"),
            survival=None if self.survival is None else _baseline(self.survival),
            fill=None if self.fill is None else dict(_pairs(self.fill, "fill", "{'bmi': 25}")),
        )
        if unknown := set(self.fill or ()).difference(self.columns):
            raise InputError(f"A score's fill names {listing(sorted(unknown))}, which no term reads.")

    def predict(self, X: Any) -> np.ndarray:
        """The number, the event's probability or the rate, (rows,). For "cox", the log relative hazard."""
        return self.outcome.family.mean({}, self.linear_predictor(X)[:, None])[:, 0]

    def predict_survival(self, X: Any) -> np.ndarray:
        """The chance of no event by each time of `survival`, (rows, times)."""
        if not self.survival:
            raise InputError("Only a Cox score with a baseline `survival` gives survival.")
        return 1 - self.risks(self.linear_predictor(X)[:, None], list(self.survival))

    def linear_predictor(self, X: Any) -> np.ndarray:
        """The intercept plus each term times its coefficient. It is NaN for a row with a gap that nothing fills."""
        values = self._values(table := self._read(X))
        if (gaps := np.isnan(values)).any():
            lacking = listing(name for name in table if present(table[name]).isna().any())
            rest = "They get no score" if self.usual is None else "Each term's mean stands in"
            warn(f"{gaps.any(axis=1).sum():,} rows lack {lacking}, for which the score has no `fill`. {rest}.")
        values = values if self.usual is None else np.where(gaps, self.usual, values)
        return self.intercept + values @ np.array(list(self.coefficients.values()))

    def risks(self, scores: np.ndarray, times: Sequence[float]) -> np.ndarray:
        """1 − S₀(t) ^ exp(score), for scores (rows, 1) and times of `survival`."""
        baseline = 1 - np.array([(self.survival or {})[time] for time in times])
        return LOG_HAZARD.backward(LOG_HAZARD.forward(baseline) + scores)

    @cached_property
    def outcome(self) -> Target:
        """What it predicts. The second label of a yes or no is the event."""
        return _LINKS[self.link][0](self)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(leaf.column for term in self._terms for leaf in term.leaves()))

    @property
    def equation(self) -> str:
        """In words, with every number as it was given."""
        terms = "".join(
            f" {'-' if value < 0 else '+'} {abs(value):.12g} × [{term}]" for term, value in self.coefficients.items()
        )
        scale = self.outcome.family.score_name or "value"
        sentences = [f"The {scale} of '{self.event or self.target}' is {self.intercept:.12g}{terms}."]
        for lead, word, given in (("Its baseline survival is", "at", self.survival), ("Gaps take", "in", self.fill)):
            if given:
                sentences.append(f"{lead} {', '.join(f'{value} {word} {key}' for key, value in given.items())}.")
        return " ".join(sentences)

    def adapted(self, table: pd.DataFrame, people: np.ndarray) -> RiskScore:
        """Checked against a table's labels, and with its means for gaps. Neither tells of one or two people."""
        rows, others = self._read(table), {}
        for column, named in self._labels.items():
            codes, unnamed = label_codes(rows[column], named)
            absent = [label for code, label in enumerate(named) if code not in codes]
            # One label is the reference. A second, where a named one is absent, may be that one spelt otherwise.
            if absent and len(unnamed) > 1:
                raise InputError(
                    f"The score names {listing(absent)} in '{column}', which has {listing(unnamed)} instead."
                    f"{suggestion(absent[0], unnamed)} Spell the terms as the table does. If nobody here has that "
                    f"label, give the others a coefficient of 0, as in '{column}={unnamed[0]}'."
                )
            rare = rare_labels(rows[column], unnamed, people)
            others[column] = [label for label in unnamed if label not in rare]
        values = replace(self, others=None)._values(rows)  # noqa: SLF001
        if (empty := np.isnan(values).all(axis=0)).any():
            term = list(self.coefficients)[empty.argmax()]
            raise InputError(f"No row has a value for the score's term '{term}'. Give the score one in `fill`.")
        scaling, unset = Scaling.fit(values, people), np.nanmedian(values, axis=0) == 0
        return replace(self, usual=np.where((scaling.scale > 0) | unset, scaling.center, np.nan), others=others)

    def happened(self, labels: pd.Series) -> np.ndarray:
        """Of the two labels of a yes or no, 1 for the event and 0 for the other."""
        name, named = self.outcome.name, self.target.partition("=")[2].strip()
        try:
            marks = Event("event", (named,) if named else ()).read(labels.to_frame("event"), name)
        except InputError:
            marks = np.zeros(len(labels))
        if sorted(marks) != [0, 1]:
            raise InputError(
                f"The score does not say which of {listing(labels)} is the event in '{name}'. "
                f"Name it in the score's target, as in '{name}={labels.iloc[-1]}'."
            )
        return marks.astype(int)

    @cached_property
    def _terms(self) -> list[Term]:
        return list(map(parse_term, self.coefficients))

    @cached_property
    def _labels(self) -> dict[str, list[str]]:
        found: dict[str, dict[str, None]] = {}
        for leaf in (leaf for term in self._terms for leaf in term.leaves()):
            if leaf.label is not None:
                found.setdefault(leaf.column, {})[leaf.label] = None
        return {column: list(labels) for column, labels in found.items()}

    def _read(self, X: Any) -> pd.DataFrame:
        table = select(as_table(X), self.columns, "The score")
        for name in {leaf.column for term in self._terms for leaf in term.leaves() if leaf.label is None}:
            known = present(table[name]).dropna()
            if len(known) and known.dtype.kind != "b" and not is_numeric(known.astype(object)):
                raise InputError(
                    f"'{name}' holds labels, so the score's term needs one, as in '{name}={known.iloc[0]}'."
                )
        gaps = {name: present(table[name]).isna() for name in self.fill or ()}
        return table.assign(**{n: table[n].astype(object).mask(gaps[n], own) for n, own in (self.fill or {}).items()})

    def _values(self, table: pd.DataFrame) -> np.ndarray:
        for column, others in (self.others or {}).items():
            if new := label_codes(table[column], [*self._labels[column], *others])[1]:
                warn(
                    f"'{column}' has {listing(new)}, which the score takes as none of {listing(self._labels[column])}."
                )
        values = np.column_stack([term.values(table) for term in self._terms])
        for row, place in np.argwhere(np.isinf(values))[:1]:
            term, where = list(self.coefficients)[place], row_name(table.iloc[:, 0], row)
            raise InputError(
                f"The score's term '{term}' is undefined in {where}. "
                "Correct the value, or limit it as in log(max(x, 0.1))."
            )
        return values


def _pairs(given: Any, name: str, example: str) -> list[tuple[Any, Any]]:
    if not hasattr(given, "items") or not len(given):
        raise InputError(f"A score's {name} must be a dict, such as {example}.")
    return list(given.items())


def _finite(given: Any, name: str) -> float:
    try:
        if np.isfinite(value := float(given)):
            return value
    except TypeError, ValueError:
        pass
    raise InputError(f"A score's {name} must be a number, not {given!r}.")


def _baseline(given: Any) -> dict[float, float]:
    pairs = sorted(
        (_finite(time, "time"), _finite(value, "survival")) for time, value in _pairs(given, "survival", "{365: 0.95}")
    )
    times, values = np.array(pairs).T
    if times[0] <= 0 or values[0] >= 1 or values[-1] <= 0 or (np.diff(values) > 0).any():
        raise InputError("A score's survival needs times above 0, and chances between 0 and 1 that fall with time.")
    return {int(time) if time.is_integer() else time: value for time, value in pairs}
