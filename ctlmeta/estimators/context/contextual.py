"""What the estimators with context modalities and upstream models share."""

from collections.abc import Callable, Collection, Iterator
from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd

from ctlmeta.core.ctl.dictionary import archetype_index, coordinates
from ctlmeta.core.ctl.features import Inputs
from ctlmeta.core.folds import FOLDS
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.persons import Persons, find_subject
from ctlmeta.data.columns.roles import find_column, refuse_leak, refuse_overlap, refuse_row_labels, spelt_in
from ctlmeta.errors import InputError
from ctlmeta.estimators.archetypes import ArchetypeEstimate, count_vertices
from ctlmeta.estimators.base import Estimator, Expectation
from ctlmeta.estimators.context.contexts import Contexts
from ctlmeta.estimators.upstream.upstream import Upstream, as_upstreams
from ctlmeta.options import ContextOptions

_CHUNK_VALUES = 4_000_000


class Contextual(Estimator, ContextOptions):
    """Subclasses give `_models` and `_subtypes`, and a `state_` with `contexts` and `modality_weights`."""

    def subtypes(self, X: Any) -> pd.DataFrame:
        """Each sample's weights over `archetypes_`."""
        table = self.read(X)
        weights = self._subtypes(table)
        return pd.DataFrame(weights, index=table.index, columns=archetype_index(weights.shape[1]))

    def count_archetypes(self, X: Any, epsilon: float = 0.1) -> ArchetypeEstimate:
        """How many archetypes the model really uses: the hull of the samples' standardised models."""
        points = coordinates(self._models(self.read(X)))[2]
        return count_vertices(points if points.size else np.zeros((len(points), 1)), epsilon)

    @property
    def contexts_(self) -> Contexts:
        return self.state_.contexts

    @property
    def roles_(self) -> dict[str, str]:
        return {name: f"context: {each.name}" for each in self.contexts_.modalities[::-1] for name in each.columns}

    def features(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        return {"context": self.contexts_.local().transform(table).values}

    @property
    def modality_weights_(self) -> pd.Series:
        """Each modality's share of how far predictions move when one modality is set to its mean."""
        names = [modality.name for modality in self.state_.contexts.modalities]
        return pd.Series(
            self.state_.modality_weights, index=pd.Index(names, name="modality"), name="weight", dtype=float
        )

    def __sklearn_clone__(self) -> Self:
        """Upstream models are frozen, so a clone shares them. A plain clone would discard their fits."""
        return type(self)(**deepcopy(self.get_params(), {id(self.upstream): self.upstream}))

    def _models(self, table: pd.DataFrame) -> np.ndarray:
        """Each row's standardised model, flattened."""
        raise NotImplementedError

    def _subtypes(self, table: pd.DataFrame) -> np.ndarray:
        raise NotImplementedError

    def _encodings(self) -> list[Encoding]:
        return [each.encoding for each in self.state_.contexts.modalities if each.encoding]

    def _reserved(self, table: pd.DataFrame, targets: Collection[str] = ()) -> set[str]:
        """The columns that globs and defaults pass over."""
        return {*targets, self.origin_.id or "", find_column(self.subject, table, "subject") or ""}

    def _persons(self, table: pd.DataFrame) -> Persons:
        persons = Persons.of(table, self)
        if (count := persons.subjects.max() + 1) < FOLDS:
            raise InputError(f"'{find_subject(table, self)}' has {count} subjects; validation needs at least {FOLDS}.")
        return persons

    def _upstream_columns(self, table: pd.DataFrame) -> list[str]:
        """Those that the fitted upstream models read."""
        fitted = {name: each for name, each in as_upstreams(self.upstream).items() if each.knows_columns}
        return spelt_in(table, [each.local(own) for name, each in fitted.items() for own in each.own_columns(name)])

    def expectations(self) -> Iterator[Expectation]:
        if self.__sklearn_is_fitted__():
            yield from super().expectations()
        for name, upstream in self._native_upstreams().items():
            for columns, scaling, _ in upstream.model.expectations():
                # A column whose labels are mapped has other numbers by design.
                kept = np.array([own not in (upstream.labels or ()) for own in columns], bool)
                local = [upstream.local(own) for own, wanted in zip(columns, kept, strict=True) if wanted]
                yield Expectation(local, scaling.take(kept), f"the upstream '{name}'")

    def disclosures(self) -> Iterator[str]:
        yield from super().disclosures()
        for name, upstream in self._native_upstreams().items():
            yield from (f"In the upstream '{name}': {reason}" for reason in upstream.model.disclosures())

    def _native_upstreams(self) -> dict[str, Upstream]:
        upstreams = self.state_.contexts.upstreams if self.__sklearn_is_fitted__() else as_upstreams(self.upstream)
        return {name: each for name, each in upstreams.items() if each.native and each.fitted}

    def _check_inputs(self, table: pd.DataFrame, inputs: list[str], targets: Collection[str] = ()) -> None:
        refuse_leak(targets, inputs)
        refuse_overlap([self.origin_.id], inputs, "{} is the id, so it cannot also be an input.")
        refuse_row_labels(table, inputs)

    def saved_fields(self) -> dict[str, Any]:
        """The upstream models are in the state, and are not written twice."""
        fields = super().saved_fields()
        return fields | {
            "parameters": fields["parameters"]
            | {"upstream": self.upstream and dict.fromkeys(as_upstreams(self.upstream))}
        }

    @classmethod
    def restored(cls, parameters: dict[str, Any], origin: Any, state: Any) -> Self:
        return super().restored(parameters | {"upstream": state.contexts.upstreams or None}, origin, state)

    def _context_facts(self) -> dict[str, Any]:
        contexts: Contexts = self.state_.contexts
        return {
            "context": {modality.name: modality.columns for modality in contexts.modalities},
            "modality_weights": self.modality_weights_.to_dict(),
        }


def in_chunks(function: Callable[[Inputs], np.ndarray], inputs: Inputs, width: int) -> np.ndarray:
    """Apply to a few rows at a time, where each row needs about `width` values of working memory."""
    return np.concatenate([function(chunk) for chunk in _chunks(inputs, max(_CHUNK_VALUES // width, 1))])


def modality_shares(predict: Callable[[Inputs], np.ndarray], contexts: Contexts, sample: Inputs) -> np.ndarray:
    if len(contexts.modalities) < 2:
        return np.ones(len(contexts.modalities))
    whole, moved = predict(sample), np.zeros(len(contexts.modalities))
    for index in range(len(moved)):
        context, scores = sample.context * (contexts.owner != index), sample.upstream * (contexts.score_owner != index)
        moved[index] = (predict(sample._replace(context=context, upstream=scores)) - whole).var(axis=0).sum()
    return moved / moved.sum() if moved.sum() > 1e-20 else np.full(len(moved), 1 / len(moved))


def _chunks(inputs: Inputs, size: int) -> Iterator[Inputs]:
    return (inputs.rows(slice(start, start + size)) for start in range(0, len(inputs.x), size))
