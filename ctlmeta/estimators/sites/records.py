"""What a model keeps so that it can be combined with others, and what a combined one keeps of its sites."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
lazy from scipy import special

from ctlmeta.core import ctl
from ctlmeta.core.anonymity import LEAST_PEOPLE, held_by_few
from ctlmeta.core.arrays import take, with_constant
from ctlmeta.core.ctl.features import Features, Kind, spread_sample
from ctlmeta.core.ctl.modifiers import ALPHA
from ctlmeta.core.linear.laplace import Likelihood
from ctlmeta.core.sites import information, pooling
from ctlmeta.data.columns.arrays import holds_arrays
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.columns.values import Label, find_labels, label_codes
from ctlmeta.errors import prefixed
from ctlmeta.estimators.context.contexts import Contexts

if TYPE_CHECKING:
    from ctlmeta.estimators.ctl.fitted import Predictor

_ROWS = 20_000  # that are summarised; a longer table's sums are scaled up from them
ALL = "combined"
LEVEL = "level"
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Summary:
    """Of a site's rows."""

    information: information.Information
    constants: dict[str, Label]  # inputs that were left out as everyone, or nearly, has this value

    def facts(self) -> dict[str, Any]:
        sizes = {"lines": len(self.information.lines) - 1, "curves": len(self.information.curves)}
        return sizes | {"constants": self.constants}


@dataclass(frozen=True)
class Member:
    """A site inside a combined model. Its encodings tell whether some rows were among its own."""

    name: str
    rows: int
    encodings: tuple[Encoding, ...]


@dataclass(frozen=True)
class Differences:
    """The lines' weights at each site and combined, in own units. The combined ones come first."""

    sites: tuple[str, ...]
    terms: tuple[str, ...]
    weights: np.ndarray  # (outputs, 1 + sites, terms), NaN where a site has no estimate
    errors: np.ndarray
    spreads: np.ndarray  # (outputs, terms), standard deviations between sites

    def table(self, outputs: Sequence[str], level: float) -> pd.DataFrame:

        index = pd.MultiIndex.from_product([outputs, self.terms, [ALL, *self.sites]], names=["target", "term", "site"])
        weights, errors = (each.swapaxes(1, 2).ravel() for each in (self.weights, self.errors))
        reach = NormalDist().inv_cdf((1 + level) / 2) * errors
        table = pd.DataFrame({"estimate": weights, "lower": weights - reach, "upper": weights + reach}, index)
        q, freedom = pooling.cochran(self.weights[:, 1:].swapaxes(0, 1), self.errors[:, 1:].swapaxes(0, 1))
        p = np.where(freedom > 0, special.chdtrc(freedom.clip(1), q), np.nan)
        repeated = {"spread": self.spreads, "p": p}
        table = table.assign(**{name: each.repeat(1 + len(self.sites)) for name, each in repeated.items()}, level=level)
        return table.dropna(subset="estimate").reset_index()


def beyond_chance(tests: pd.DataFrame) -> list[str]:
    """The terms whose `p` passes at 5% with Bonferroni's correction, the surest first."""
    return list(dict.fromkeys(tests[tests["p"] < ALPHA / max(tests["p"].count(), 1)].sort_values("p")["term"]))


def design_of(model: ctl.Model, inputs: ctl.Inputs) -> np.ndarray:
    return np.hstack([with_constant(inputs.x), *model.contexts(inputs)])


def places_of(features: Features, predictors: Encoding, contexts: Contexts) -> tuple[np.ndarray, np.ndarray]:
    """Of the lines and the curves of named columns, in the design. Other sites could not compute any others."""
    terms, size = features.terms(contexts.sources(predictors.names)), 1 + len(predictors.names)
    named = np.append([bool(each.encoding) and each.axes is None for each in contexts.modalities], True).astype(bool)
    usable = named[terms.modality] & ~terms.doubled & (terms.kind != Kind.SCORE)
    lines, curves = (size + np.flatnonzero(usable & ((terms.column >= 0) == curved)) for curved in (False, True))
    return np.append(np.arange(size), lines), curves


def varies_by_name(model: ctl.Model, contexts: Contexts) -> bool:
    """Whether slopes were found to vary, and only named columns can move them."""
    return bool(model.info.heterogeneous.any()) and all(
        each.encoding and each.axes is None for each in contexts.modalities
    )


def likelihoods_of(model: ctl.Model, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Iterator[Likelihood]:
    """For each output. `y` is NaN where unknown."""
    for head, aux in zip(model.heads, model.aux, strict=True):
        own, family = y[:, head.y_columns], head.family
        counted = weights * ~np.isnan(own).any(axis=1)
        for each in Likelihood.of(family, aux, scores[:, head.columns], np.nan_to_num(own), counted):
            # Several classes' scores move against each other, which bends the loss more than each does alone.
            yield each._replace(bend=each.bend * family.width / max(family.width - 1, 1))


def summary_of(
    predictor: Predictor,
    table: pd.DataFrame,
    asked: list[str],
    rows: tuple[ctl.Inputs, np.ndarray, np.ndarray],
    persons: Persons,
) -> Summary | None:
    """`asked` are the columns that had a role, and `rows` the inputs, encoded outcomes and weights."""
    sample, encodings = spread_sample(len(table), _ROWS), (predictor.predictors, predictor.contexts)
    inputs, *outcomes = take(rows, sample)
    if (found := _information(predictor.model, encodings, inputs, outcomes, take(persons, sample))) is None:
        return None
    scaled = {name: getattr(found, name) * len(table) / len(sample) for name in ("products", "squares")}
    left_out = [name for name in dict.fromkeys(asked) if name not in {*encodings[0].columns, *encodings[1].columns}]
    return Summary(found._replace(**scaled), _constants(table, left_out, persons.people))


def _information(
    model: ctl.Model,
    encodings: tuple[Encoding, Contexts],
    inputs: ctl.Inputs,
    outcomes: list[np.ndarray],
    persons: Persons,
) -> information.Information | None:
    """None for too many columns."""
    assert isinstance(model.reader, Features)
    if len((places := places_of(model.reader, *encodings))[0]) > information.MOST_LINES:
        return None
    design, scores = design_of(model, inputs), model.scores(inputs)
    weights = np.hstack([model.params["population"], model.params["effects"]])
    likelihoods = list(likelihoods_of(model, scores, *outcomes))
    subjects, people = (np.unique(each, return_inverse=True)[1] for each in persons)
    plain = design @ weights.T if varies_by_name(model, encodings[1]) else scores
    exact = information.summarise(design, places, weights, plain, likelihoods, subjects)
    return information.discreet(exact, design, likelihoods, people)


@prefixed(None)
def _constants(table: pd.DataFrame, left_out: list[str], people: np.ndarray) -> dict[str, Label]:
    found = {}
    for name in left_out:
        if not holds_arrays(column := table[name]) and 0 < column.nunique() <= 2 * LEAST_PEOPLE:
            codes = label_codes(column, labels := find_labels(column))[0]
            usual = codes == (code := np.bincount(codes + 1, minlength=2)[1:].argmax())
            if usual.sum() >= _NEARLY_ALL * (codes >= 0).sum() and not held_by_few(usual[:, None], people)[0]:
                found[name] = labels[code]
    return found
