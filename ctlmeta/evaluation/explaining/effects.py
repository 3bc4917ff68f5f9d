"""What a model's per-sample coefficients say, for each target or class."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctlmeta.core.networks.objective import SYMMETRIC
from ctlmeta.data.columns.roles import spelt_in
from ctlmeta.data.targets.target import heads_of
from ctlmeta.errors import prefixed
from ctlmeta.estimators.units import filled_values
from ctlmeta.evaluation.explaining.maps import ModelMap, varies
from ctlmeta.evaluation.explaining.shapes import REACH, Bent, predictor_curves, survival_curves

_CURVE_ROWS, _CURVE_POINTS, _CURVE_CONTEXTS, _CURVE_PREDICTORS = 40, 9, 24, 50
_CURVE_CELLS = 100_000  # of those rows' coefficients

Reader = Callable[[pd.DataFrame], np.ndarray]


@dataclass(frozen=True)
class Effects:
    """One output's coefficients. For a network they are its standardised edges.

    Attributes
    ----------
    unit
        What a coefficient adds to.
    importance
        For each predictor, largest first: the mean absolute coefficient per standard deviation (`size`),
        the spread that context gives that (`variation`), whether it is `curved`, and in own units its `mean`,
        its 5th and 95th percentiles (`low`, `high`) and a sample's usual standard `error`, with the predictor's
        own standard deviation (`scale`).
        A curved predictor's `size` is the standard deviation of its effect, as a straight one's would be.
    curves
        The mean `coefficient` of a `predictor` with everyone's `context` set to `value`, with a band.
    breakdown
        One sample's `value`, `coefficient` and `contribution`, relative to average predictors. `start` plus
        the contributions is that sample's prediction or logit.
    ratio
        What the exponential of a coefficient is, such as "hazard ratio"; empty if it is none.
    shapes
        For each curved `predictor`, its `effect` at each `value`, from that of an average sample, with a band.
    survival
        Of a time: that sample's `survival` at each `time` with a band, and the samples' `low`, `median` and `high`.
    references
        The indicators of reference labels, which `importance` leaves out.
    """

    unit: str
    importance: pd.DataFrame
    map: ModelMap
    curves: pd.DataFrame
    prediction: pd.Series | None = None
    archetypes: pd.DataFrame | None = None  # per standard deviation
    breakdown: pd.DataFrame | None = None
    start: float = np.nan
    ratio: str = ""
    shapes: pd.DataFrame | None = None
    survival: pd.DataFrame | None = None
    references: tuple[str, ...] = ()


class _Source(NamedTuple):
    """`slopes` and `errors` give (rows, outputs, names) for a table."""

    names: list[str]
    scale: np.ndarray
    slopes: Reader
    errors: Reader | None


def linear_effects(
    model: Any, table: pd.DataFrame, contexts: pd.DataFrame, embedding: str, seed: int
) -> dict[str, Effects]:
    """The first row of `table` is the one broken down."""
    zero_shot = model.method == "zeroshot"
    encoding, rows = model.encoding_, model.measures_.extended(table) if zero_shot else table
    names, center, scale = encoding.names, encoding.scaling.center, encoding.scaling.scale
    distances, source = filled_values(encoding, rows) - center, _coefficients(model)
    intercepts, slopes = np.split(model.coefficients(table).to_numpy().reshape(len(table), -1, 1 + len(names)), [1], 2)
    scores, bent = (
        intercepts[..., 0] + np.einsum("nop,np->no", slopes, distances + center),
        Bent.of(model, table, slopes.shape),
    )
    steps = slopes * distances[:, None] + bent.steps
    starts, straight = scores - steps.sum(axis=2), slopes - bent.slopes
    # Where slopes vary they alone are mapped, or the larger changes of level would hide them.
    maps = [
        ModelMap.of(own * scale if varies(own * scale) else start[:, None], contexts, embedding, seed)
        for start, own in zip(starts.T, straight.transpose(1, 0, 2), strict=True)
    ]
    references = () if zero_shot else tuple(model.references_)
    importance = [each.drop(list(references)) for each in _importance(source, table, slopes, straight, steps)]
    curves, found = _curves(source, table, contexts, maps, importance), {}
    for index, (name, own) in enumerate(_outputs(model, scores, table)):
        parts = {"value": encoding.values(rows)[0], "coefficient": slopes[0, index], "contribution": steps[0, index]}
        curved = importance[index].index[importance[index]["curved"]].tolist()
        found[name] = Effects(
            importance=importance[index],
            map=maps[index],
            curves=curves[index],
            archetypes=None if zero_shot else pd.DataFrame(_archetype_slopes(model)[:, index] * scale, columns=names),
            breakdown=pd.DataFrame(parts, names).sort_values("contribution", key=abs, ascending=False, kind="stable"),
            start=float(starts[0, index]),
            shapes=predictor_curves(model, table, index, curved) if curved else None,
            references=references,
            **own,
        )
    return found


def _coefficients(model: Any) -> _Source:
    names = model.encoding_.names

    def slopes(rows: pd.DataFrame) -> np.ndarray:
        return model.coefficients(rows).to_numpy().reshape(len(rows), -1, 1 + len(names))[..., 1:]

    def errors(rows: pd.DataFrame) -> np.ndarray:
        return model.coefficient_errors(rows).to_numpy().reshape(len(rows), -1, len(names))

    published = model.method == "zeroshot" or model.recipe == "paper"
    return _Source(names, model.encoding_.scaling.scale, slopes, None if published else errors)


def edge_effects(model: Any, table: pd.DataFrame, contexts: pd.DataFrame, embedding: str, seed: int) -> Effects:
    nodes, symmetric = model.variables_, model.kind in SYMMETRIC
    starts, ends = np.triu_indices(len(nodes), 1) if symmetric else np.nonzero(1 - np.eye(len(nodes)))
    names = [f"{nodes[i]} {'–' if symmetric else '→'} {nodes[j]}" for i, j in zip(starts, ends, strict=True)]
    source = _Source(
        names, np.ones(len(names)), lambda rows: model.networks(rows, standardized=True)[:, None, starts, ends], None
    )
    edges = source.slopes(table)
    found, importance = (
        ModelMap.of(edges[:, 0], contexts, embedding, seed),
        _importance(source, table, edges, edges, edges),
    )
    return Effects("standardised edge", importance[0], found, _curves(source, table, contexts, [found], importance)[0])


def _archetype_slopes(model: Any) -> np.ndarray:
    return model.archetypes_.to_numpy().reshape(model.n_archetypes_, -1, 1 + len(model.encoding_.names))[..., 1:]


def _outputs(model: Any, scores: np.ndarray, table: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each output's name, with the unit of its score, its predictions and any survival curves."""
    for (target, predicted), head in zip(model.predicted(table), heads_of(model.targets_), strict=True):
        own, family = scores[:, head.columns], head.family
        # Zero-shot's learner fits the means themselves, except for the published logits.
        linked = family.latent or (
            family.score_name and (model.method == "ctl" or (model.recipe == "paper" and family.shares))
        )
        means = family.mean({}, own) if linked else target.bounded(own)
        if family.latent:
            predicted = predicted._replace(forecast=predicted.forecast._replace(mean=own))
            means = target.expected(predicted)
        scale = family.score_name if linked else "probability" if family.shares else ""
        for number, (name, subject) in enumerate(
            zip(target.output_names, target.score_names, strict=True), -target.width
        ):
            event = target.event_names[number]
            title = f"Probability of {event}" if family.shares or family.latent else f"Predicted {event}"
            yield (
                name,
                {
                    "unit": f"{scale} of {subject}" if scale else event,
                    "prediction": pd.Series(means[:, number], table.index, name=title),
                    "ratio": family.ratio_name if linked else "",
                    "survival": survival_curves(target, predicted),
                },
            )


def _importance(
    source: _Source, table: pd.DataFrame, slopes: np.ndarray, straight: np.ndarray, steps: np.ndarray
) -> list[pd.DataFrame]:
    """`straight` is the slopes without their curves, and `steps` is what each predictor adds to each row's score."""
    with prefixed(None):
        errors = source.errors(table.iloc[:200]).mean(axis=0) if source.errors else np.nan * slopes[0]
    frames = []
    for own, line, step, error in zip(
        *(each.swapaxes(0, 1) for each in (slopes, straight, steps)), errors, strict=True
    ):
        (low, high), curved = np.quantile(own, [0.05, 0.95], axis=0), (own != line).any(axis=0)
        # A skewed predictor is steepest where its values crowd, so its mean slope per SD would far overstate it.
        size = np.where(curved, step.std(axis=0), abs(own).mean(axis=0) * source.scale)
        sizes = {"size": size, "variation": line.std(axis=0) * source.scale}
        frame = pd.DataFrame(sizes | {"mean": own.mean(axis=0), "low": low, "high": high, "error": error}, source.names)
        frame["scale"] = source.scale
        frame["variation"] *= varies(line * source.scale) & (frame["variation"] > 1e-5 * frame["size"].max())
        frame["curved"] = curved
        frames.append(frame.rename_axis("predictor").sort_values("size", ascending=False, kind="stable"))
    return frames


@prefixed(None)  # its rows are made up, and the real ones have given their warnings
def _curves(
    source: _Source, table: pd.DataFrame, contexts: pd.DataFrame, maps: list[ModelMap], importance: list[pd.DataFrame]
) -> list[pd.DataFrame]:
    """The band is the samples' mean standard error, which is at least that of their mean coefficient."""
    ranked = pd.DataFrame([each.influence for each in maps]).sum().sort_values(ascending=False, kind="stable")
    sample = table.iloc[: min(_CURVE_ROWS, max(_CURVE_CELLS // len(source.names), 20))]
    parts: list[list[pd.DataFrame]] = [[] for _ in maps]
    shown = [
        frame.sort_values(["variation", "size"], ascending=False).index[:_CURVE_PREDICTORS] for frame in importance
    ]
    for name in [name for name in ranked.index if spelt_in(table, [name])][:_CURVE_CONTEXTS]:
        if len(grid := _grid(contexts[name])) < 2:
            continue
        rows = sample.iloc[np.tile(np.arange(len(sample)), len(grid))].reset_index(drop=True)
        rows = rows.assign(**{spelt_in(table, [name])[0]: pd.Series(grid).repeat(len(sample)).to_numpy()})
        slopes = source.slopes(rows)
        errors = source.errors(rows) if source.errors else np.nan * slopes
        slopes, errors = (
            each.reshape(len(grid), len(sample), *each.shape[1:]).mean(axis=1) for each in (slopes, errors)
        )
        for index, predictors in enumerate(shown):
            places = pd.Index(source.names).get_indexer(predictors)
            middle, reach = slopes[:, index, places].T.ravel(), REACH * errors[:, index, places].T.ravel()
            keys = {
                "predictor": predictors.repeat(len(grid)),
                "context": name,
                "value": pd.Series(grid * len(places), dtype=object),
            }
            parts[index].append(
                pd.DataFrame(keys | {"coefficient": middle, "lower": middle - reach, "upper": middle + reach})
            )
    return [pd.concat(part, ignore_index=True) if part else pd.DataFrame() for part in parts]


def _grid(context: pd.Series) -> list[Any]:
    if context.dtype.kind != "f":
        common = context.value_counts().head(_CURVE_POINTS)
        return [label for label in context.cat.categories if common.to_dict().get(label)]
    values = np.unique(context.dropna())
    if len(values) > _CURVE_POINTS:
        values = np.unique(np.linspace(context.quantile(0.025), context.quantile(0.975), _CURVE_POINTS))
    return values.tolist()
