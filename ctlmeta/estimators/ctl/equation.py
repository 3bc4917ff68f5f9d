"""A CTL model as a table for a paper: its straight lines, and the few bends and products that reproduce the rest."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core import ctl
from ctlmeta.core.arrays import with_constant
from ctlmeta.core.ctl.contrasts import Contrasts
from ctlmeta.core.linear import terms
from ctlmeta.core.linear.splines import Splines
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.references import contrasts_of
from ctlmeta.data.targets.target import Target
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.ctl.benefits import Scored
from ctlmeta.estimators.units import INTERCEPT, output_units

_HINGES, _VARYING, _MOST_PRODUCTS = 5, 8, 1200  # for each curved column; predictors whose slopes may vary; in all
_ROWS_PER_LINE = 2  # with fewer, the lines keep the model's own weights
_EXACT = 1e-6


@dataclass(frozen=True)
class Equation:
    """Of one score column, in own units."""

    terms: tuple[str, ...]
    weights: np.ndarray
    errors: np.ndarray
    fill: np.ndarray  # what stands in where a term's column is missing; NaN for a term that has no column of its own
    fidelity: float  # the share of the scores' variance that it reproduces
    gap: float = 0.0  # the root mean square of its distance from the model's predictions


class Term(NamedTuple):
    """Its value in own units is `center` + `scale` × `values`."""

    name: str
    values: np.ndarray
    center: float
    scale: float
    place: int = -1  # of a line, in the model's design
    column: str = ""  # the one that it reads, where `center` stands in for a missing value

    @property
    def own(self) -> np.ndarray:
        return self.center + self.scale * self.values

    def hinges(self, knots: np.ndarray) -> Iterator[Term]:
        inner, own = sorted(set(knots[1:-1].tolist())), self.own
        chosen = (inner[round(n * (len(inner) - 1) / (_HINGES + 1))] for n in range(1, _HINGES + 1))
        for knot in dict.fromkeys(self._rounded(self.center + self.scale * each) for each in chosen):
            yield Term(f"max({self._less(knot)}, 0)", np.maximum(own - knot, 0) / self.scale, 0.0, self.scale)

    def centred(self) -> Term:
        """Near its mean, unless it is yes or no."""
        middle = 0.0 if np.isin(self.own.round(6), (0, 1, round(self.center, 6))).all() else self._rounded(self.center)
        return Term(
            f"({self._less(middle)})" if middle else self.name, (self.own - middle) / self.scale, 0.0, self.scale
        )

    def _rounded(self, value: float) -> float:
        return round(float(value), math.ceil(0.5 - math.log10(self.scale)))

    def _less(self, value: float) -> str:
        return f"{self.name} {'-' if value > 0 else '+'} {abs(value):.10g}" if value else self.name


def fit_equations(
    scored: list[Scored], predictors: Encoding, contexts: Contexts, references: Mapping[str, Any]
) -> tuple[Equation, ...]:
    """From each target's scores in a sample of the training rows, by a model whose posterior is still exact."""
    model, inputs = scored[0].model, scored[0].inputs
    (features,), width = model.contexts(inputs), 1 + inputs.x.shape[1]
    design = np.hstack([with_constant(inputs.x), features])
    named, contrasts = named_lines(model, design, predictors, contexts, references)
    weights, root = np.hstack([model.params["population"], model.params["effects"]]), model.posterior
    for contrast, start in contrasts:
        weights, root = contrast.apply(weights, start), contrast.apply(root, start)
    lines = [Term(INTERCEPT, design[:, 0], 0.0, 1.0, 0), *{each.name: each for each in reversed(named)}.values()]
    lines = sorted(lines, key=lambda each: each.place)
    hinges = list(_hinges(model, named, width))
    errors, found = model.score_errors(inputs), []
    spreads = model.straight(inputs)[..., 1:].std(axis=0) if model.info.heterogeneous.any() else np.zeros((0, 0))
    for own in scored:
        fitted, each = [], []
        for column in range(own.columns.start, own.columns.stop):
            products = _products(named, hinges, spreads[column], width) if model.info.heterogeneous[own.number] else []
            score = own.scores[:, column - own.columns.start]
            parts = score, errors[:, column], weights[column], root[column]
            floors = (model.uncertainty[column] + np.append(0, model.missed[column]))[[one.place for one in products]]
            equation, values = _equation(lines, hinges, products, floors, parts, own.target)
            each.append(equation)
            fitted.append(values)
        steady = own.target.family.steady(model.aux[own.number])
        gap = own.expected(np.column_stack(fitted) - own.scores, steady) - own.expected()
        found += [replace(one, gap=float(np.sqrt((gap**2).mean()))) for one in each]
    return tuple(found)


def named_lines(
    model: ctl.Model, design: np.ndarray, predictors: Encoding, contexts: Contexts, references: Mapping[str, Any]
) -> tuple[list[Term], list[tuple[Contrasts, int]]]:
    """The columns that a reader has, less the reference labels; and the contexts' contrasts, each with its start."""
    width, found, contrasts = 1 + len(predictors.names), [], []
    starts = width + np.cumsum([0, *(len(each.names) for each in contexts.modalities)])
    plain = [
        (each.encoding, at) for each, at in zip(contexts.modalities, starts.tolist(), strict=False) if each.axes is None
    ]
    columns: dict[int, str] = {}
    for encoding, start in [(predictors, 1), *plain]:
        if encoding is None:
            continue
        own = contrasts_of(encoding, references)
        contrasts += [(own, start)] if own and start > 1 else []
        each = zip(
            encoding.names,
            encoding.scaling.center.tolist(),
            encoding.scaling.scale.tolist(),
            encoding.owners,
            strict=True,
        )
        for index, (name, center, scale, owner) in enumerate(each):
            columns[start + index] = encoding.columns[owner]
            if not (own and own.ratio[index] and own.reference[index] == index):
                found.append(
                    Term(name, design[:, start + index], center, scale, start + index, encoding.columns[owner])
                )
    reader: Any = model.reader
    for place, (gap, rate) in enumerate(zip(reader.flagged, reader.flag_rates, strict=True), int(starts[-1])):
        if 1 + gap in columns:
            found.append(Term(f"missing({columns[1 + gap]})", design[:, place], float(rate), 1.0, place))
    return found, contrasts


def _hinges(model: ctl.Model, lines: list[Term], width: int) -> Iterator[Term]:
    reader: Any = model.reader
    at = {each.place: each for each in lines}
    splines: list[tuple[Splines, int]] = [(reader.curves, width), *([(reader.bends, 1)] if reader.bends else [])]
    for own, start in splines:
        for column, knots in zip(own.columns, own.knots, strict=True):
            yield from at[start + column].hinges(knots) if start + column in at else ()


def _products(lines: list[Term], hinges: list[Term], spreads: np.ndarray, width: int) -> list[Term]:
    """Of the predictors whose slopes vary most. Each has its predictor's place."""
    varying = sorted((each for each in lines if each.place < width), key=lambda each: -spreads[each.place - 1])[
        :_VARYING
    ]
    contexts = [each.centred() for each in lines if each.place >= width]
    factors = (contexts + hinges)[: _MOST_PRODUCTS // max(len(varying), 1)]
    return [
        Term(f"{own.name} * {other.name}", own.values * other.values, 0.0, own.scale * other.scale, each.place)
        for each, own in ((each, each.centred()) for each in varying)
        for other in factors
        if other.name != own.name
    ]


def _equation(
    lines: list[Term], hinges: list[Term], products: list[Term], floors: np.ndarray, parts: Any, target: Target
) -> tuple[Equation, np.ndarray]:
    """With its scores. A product's error is at least that of its predictor's slope, as both are in standard scores."""
    (score, errors, weights, root), places = parts, [each.place for each in lines]
    fixed, extras = np.column_stack([each.values for each in lines]), [*hinges, *products]
    candidates = np.reshape([each.values for each in extras], (len(extras), len(score))).T
    weights, root = weights[places], np.pad(root[:, places], ((0, errors.shape[1] - len(root)), (0, 0)))
    free, rest = len(lines) if _ROWS_PER_LINE * len(lines) <= len(score) else 1, score - fixed @ weights
    total = len(score) * score.var() + 1e-12
    chosen, solver, leverage = terms.project(
        fixed[:, :free], candidates, rest, total, np.arange(len(extras)) >= len(hinges)
    )
    used, design = [*lines, *(extras[n] for n in chosen)], np.hstack([fixed, candidates[:, chosen]])
    solver = np.insert(solver, [free] * (len(lines) - free), 0.0, axis=0)
    weights = np.pad(weights, (0, len(chosen))) + solver @ rest
    root = np.pad(root, ((0, 0), (0, len(chosen)))) + (solver @ (errors - fixed @ root.T)).T
    center, scale = np.array([[each.center, each.scale] for each in used]).T
    own, own_root = (
        each / scale - np.eye(1, len(used))[0] * (each @ (center / scale))[..., None] for each in (weights, root)
    )
    least = np.concatenate([np.zeros(len(lines)), np.append(np.zeros(len(hinges)), floors)[chosen]])
    spread = np.maximum((own_root**2).sum(axis=0), least / scale**2) ** 0.5
    # Each row is judged as if the terms had been fitted without it.
    fidelity = 1 - (((score - design @ weights) / (1 - leverage).clip(0.1)) ** 2).sum() / total
    level, unit = (each[0] for each in output_units((target,)))
    fill = np.array([each.center if each.column else np.nan for each in used])
    own = unit * own + level * np.eye(1, len(used))[0]
    return Equation(
        tuple(each.name for each in used), own, unit * spread, fill, float(max(fidelity, 0))
    ), design @ weights


def equation_table(
    equations: Sequence[Equation], targets: Sequence[Target], aux: Sequence[Any], level: float
) -> pd.DataFrame:
    parts, remaining, z = [], list(equations), NormalDist().inv_cdf((1 + level) / 2)
    for target, own in zip(targets, aux, strict=True):
        mine = [remaining.pop(0) for _ in target.output_names]
        for name, each in zip(target.output_names, mine, strict=True):
            ends = {
                "coefficient": each.weights,
                "lower": each.weights - z * each.errors,
                "upper": each.weights + z * each.errors,
            }
            ratios = np.exp(np.array(list(ends.values())).clip(-200, 200))
            ratios[:, slice(1) if target.family.ratio_name else slice(None)] = np.nan
            columns = ends | dict(zip(("ratio", "ratio_lower", "ratio_upper"), ratios, strict=True))
            constants = target.constants(own)
            facts = {"level": level, "fidelity": each.fidelity, "gap": each.gap, "note": _note(target, mine)}
            rows = pd.DataFrame({"term": each.terms, **columns, "if_missing": each.fill})
            extra = (
                [pd.DataFrame({"term": list(constants), "coefficient": list(constants.values())})] if constants else []
            )
            parts.append(pd.concat([rows, *extra]).assign(target=name, **facts))
    table = pd.concat(parts, ignore_index=True)
    return table[["target", *table.columns.drop("target")]]


def _note(target: Target, equations: list[Equation]) -> str:
    fidelity, gap = min(each.fidelity for each in equations), equations[0].gap
    close = (
        "That is the model's own prediction."
        if fidelity > 1 - _EXACT and gap < _EXACT
        else f"That approximates the model: in its training rows, it reproduces {np.floor(1000 * fidelity) / 1000:.1%} "
        f"of the variance of the model's score, and its predictions differ by {gap:.2g} (root mean square)."
    )
    return f"Add up the intercept and each coefficient times its term. {target.formula} {close}"
