"""The network estimator."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ctlmeta.core import ctl
from ctlmeta.core.arrays import Array, Tree, take, with_constant
from ctlmeta.core.ctl import dictionary
from ctlmeta.core.ctl.features import SAMPLE, Features, Inputs, Modalities, Sources
from ctlmeta.core.ctl.published import plan_restarts
from ctlmeta.core.folds import deal
from ctlmeta.core.hashing import Draws
from ctlmeta.core.networks import objective as networks
from ctlmeta.core.networks.graphs import Graphs, Settings, fit_graphs, fit_levels
from ctlmeta.core.networks.published import fit_published
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.persons import Persons
from ctlmeta.data.columns.roles import find_columns, refuse_overlap
from ctlmeta.data.limits import check_limit
from ctlmeta.errors import InputError, listing
from ctlmeta.estimators.context.contexts import Contexts, context_columns
from ctlmeta.estimators.context.contextual import Contextual, in_chunks, modality_shares
from ctlmeta.estimators.network.fitted import NetworkState
from ctlmeta.estimators.threads import one_blas_thread
from ctlmeta.estimators.upstream.upstream import Signals
from ctlmeta.options import NetworkOptions


class ContextualNetwork(NetworkOptions, Contextual, BaseEstimator):
    """One network of the variables for each sample, chosen by its context.

    Context's linear effect on each variable's level is removed first, so that it makes no edges.

    Parameters
    ----------
    kind : {"correlation", "markov", "neighborhood", "bayesian"}
        Correlations; a precision matrix; each variable's regression on the others; or such regressions
        without a cycle.
    variables : columns, optional
        The nodes. By default, every column that is not context.
    context, upstream
        As for `CTLModel`.
    recipe : {"default", "paper"}
    **settings
        See `ctlmeta.options.NetworkOptions`.

    Examples
    --------
    >>> from ctlmeta import ContextualNetwork
    >>> from ctlmeta.data.simulation import simulate_cohort
    >>> table = simulate_cohort().table
    >>> ContextualNetwork(variables=["x*", "y"], context=["c*"]).fit(table).networks(table).shape
    (400, 7, 7)
    """

    method = "network"
    state_: NetworkState

    @one_blas_thread
    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored."""
        table = self.read_training(X)[0]
        names, context = self._roles(table)
        categorical, persons = self.categorical_columns(table), self._persons(table)
        variables = Encoding.fit(table, names, categorical, people=persons.people)
        contexts = Contexts.fit(table, context, self, categorical, persons.people)
        self._check_rows(table)
        if wide := [name for name, labels in variables.labels.items() if len(labels) > 2]:
            raise InputError(f"{listing(wide)} has more than two labels, so it cannot be a node. Make it context.")
        if len(variables.columns) < 2:
            raise InputError(f"A network needs two variables that vary; there are {len(variables.columns)} feature(s).")

        draws = Draws.of(self._key())
        order = draws.part(0).permutation(len(table))
        inputs, (z, gaps) = contexts.inputs(table).rows(order), (part[order] for part in variables.transform(table))
        whole = any(each.whole for each in contexts.modalities)
        design = with_constant(contexts.reduced().transform(table).values[order] if whole else inputs.context)
        means = fit_levels(design, z, ~gaps)
        residuals = (z - design @ means.T) * ~gaps
        spreads = np.sqrt((residuals**2).sum(axis=0) / (~gaps).sum(axis=0)).clip(1e-3)
        features, graphs = self._fit_graphs(
            draws, inputs, contexts.sources(), residuals / spreads, take(persons, order)
        )
        if graphs is None:
            raise InputError(
                "Training diverged from every start. Check the variables for extreme values, or add restarts."
            )

        def flattened(sample: Inputs) -> np.ndarray:
            return _networks(features, graphs, sample).reshape(len(sample.x), -1)

        sample = inputs.rows(slice(dictionary.ROWS))
        found = None if graphs.published else dictionary.Dictionary.fit(flattened(sample), self.n_archetypes)
        shares = modality_shares(flattened, contexts, sample)
        self.state_ = NetworkState(variables, contexts, means, spreads, features, graphs, found, shares)
        return self

    def _fit_graphs(
        self, draws: Draws, inputs: Inputs, sources: Sources, z: np.ndarray, persons: Persons
    ) -> tuple[Features | Modalities, Graphs | None]:
        ones = np.ones(len(z))
        fold = deal(draws.part(1).uniform(len(z)), persons.subjects, ones, ones > 0)
        if self.recipe == "paper":
            if not inputs.context.size + inputs.upstream.size:
                raise InputError("The paper recipe needs context. Name some, or use the default recipe.")
            own = ctl.Settings("paper", self.n_archetypes, self.encoder, self.restarts, matrix_depth=self.matrix_depth)
            recipe = plan_restarts(inputs, sources, persons.subjects, persons.people, own)
            return recipe.modalities, fit_published(draws.part(2), self.kind, own, recipe, inputs, z, fold)
        curved = self.encoder == "additive"
        features = Features.place(inputs.rows(slice(SAMPLE)), sources, curved, persons.people[:SAMPLE])
        rows = networks.Rows(z, in_chunks(features.expand, inputs, 1000), ones, fold)
        settings = Settings(self.kind, self.n_archetypes, self.encoder, self.restarts)
        return features, fit_graphs(draws.part(2), settings, features.terms(sources), rows, persons.subjects)

    def networks(self, X: Any, standardized: bool = False) -> np.ndarray:
        """(rows, variables, variables), in the order of `variables_`. Only the context is read.

        Entry (i, j) of a neighborhood or Bayesian network is the coefficient of variable i for variable j.
        Edges are in the variables' own units unless `standardized`.
        """
        table, state = self.read(X), self.state_
        check_limit("cells", len(table) * len(self.variables_) ** 2, "Ask for the networks of fewer rows at a time.")
        found = _networks(state.features, state.graphs, state.contexts.inputs(table))
        return found if standardized else found * self.edge_units_

    def residuals(self, X: Any) -> np.ndarray:
        """The variables as the networks see them: standardised about their context's mean, zero if missing."""
        table, state = self.read(X), self.state_
        (z, gaps), context = state.variables.transform(table), state.contexts.reduced().transform(table).values
        return (z - with_constant(context) @ state.means.T) * ~gaps / state.spreads

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus each row's loss under its own network, so that higher is better."""
        table, state = self.read(X), self.state_
        inputs = state.contexts.inputs(table)._replace(x=self.residuals(table))

        def losses(rows: Inputs) -> np.ndarray:
            return state.graphs.losses(self.kind, state.features.contexts(rows), rows.x)

        return -in_chunks(losses, inputs, 3 * state.graphs.archetypes[..., 0].size)

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def predict_table(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """The id, then a column for each edge. Networks have no intervals, so `level` is not used."""
        table, names = self.read(X), self.variables_
        symmetric = self.kind in networks.SYMMETRIC
        edges = np.triu(np.ones((len(names),) * 2), self.kind == "correlation") if symmetric else 1 - np.eye(len(names))
        starts, ends = np.nonzero(edges)
        columns = [f"{names[i]} {'--' if symmetric else '->'} {names[j]}" for i, j in zip(starts, ends, strict=True)]
        ids = self.id_columns(table)
        return pd.concat(
            [table[ids], pd.DataFrame(self.networks(table)[:, starts, ends], table.index, columns)], axis=1
        )

    def inputs(self, X: Any) -> Inputs:
        """Rows as the standardised arrays that the function from `to_jax` takes."""
        table = self.read(X)
        return self.state_.contexts.inputs(table)

    def to_jax(self) -> tuple[Tree, Callable[[Tree, Inputs], Array]]:
        """The parameters, and a pure `apply(params, inputs)` that gives what `networks` does."""
        self._require_fitted()
        features, graphs, units = self.state_.features, self.state_.graphs, self.edge_units_
        return graphs.params, lambda params, rows: replace(graphs, **params).networks(features.contexts(rows)) * units

    @property
    def variables_(self) -> list[str]:
        return self.state_.variables.names

    @property
    def archetypes_(self) -> np.ndarray:
        """(archetypes, variables, variables), in own units. The paper recipe's are φ's own, of no unit diagonal."""
        if self.state_.dictionary is None:
            return self.state_.graphs.archetypes * self.edge_units_
        archetypes = self.state_.dictionary.archetypes.reshape(-1, *self.edge_units_.shape)
        return networks.make_valid(self.kind, archetypes) * self.edge_units_

    @property
    def n_archetypes_(self) -> int:
        found = self.state_.dictionary
        return len(found.corners if found else self.state_.graphs.archetypes)

    @property
    def heterogeneous_(self) -> bool | None:
        """Whether the networks vary with context; None for "paper", which does not test that."""
        return None if self.state_.graphs.published else self.state_.graphs.heterogeneous

    @property
    def input_columns_(self) -> list[str]:
        return list(dict.fromkeys(self.state_.contexts.columns))

    @property
    def encoding_(self) -> Encoding:
        """Of the variables."""
        return self.state_.variables

    @property
    def roles_(self) -> dict[str, str]:
        return dict.fromkeys(self.encoding_.columns, "variable") | super().roles_

    def _roles(self, table: pd.DataFrame) -> tuple[list[str], dict[str, list[str]]]:
        reserved = self._reserved(table)
        context = context_columns(self, table, reserved)
        taken = set().union(*context.values())
        names = [name for name in table.columns if name not in taken and name not in reserved]
        if self.variables is not None:
            names = find_columns(self.variables, table, "variables", reserved)
        check_limit("network variables", len(names))
        refuse_overlap(names, taken, "{} is both a variable and context. Keep it in one of them.")
        self._check_inputs(table, [*names, *taken])
        return names, context

    def _read_columns(self, table: pd.DataFrame, targets: list[str]) -> list[str]:
        names, context = self._roles(table)
        return list(dict.fromkeys(chain(names, *context.values(), self._upstream_columns(table))))

    def _encodings(self) -> list[Encoding]:
        return [self.state_.variables, *super()._encodings()]

    @property
    def edge_units_(self) -> np.ndarray:
        """From standardised edges to the variables' own units."""
        spread = self.state_.spreads * self.state_.variables.scaling.scale
        if self.kind == "correlation":
            return np.ones((len(spread), len(spread)))
        return 1 / np.outer(spread, spread) if self.kind == "markov" else np.outer(1 / spread, spread)

    def _models(self, table: pd.DataFrame) -> np.ndarray:
        return self.networks(table, standardized=True).reshape(len(table), -1)

    def _subtypes(self, table: pd.DataFrame) -> np.ndarray:
        state = self.state_
        if state.dictionary is None:
            return state.graphs.weights(state.features.contexts(state.contexts.inputs(table))).T
        return state.dictionary.subtypes(self._models(table))

    def signals(self, table: pd.DataFrame, output: str, name: str) -> Signals:
        if output in ("coefficients", "predictions"):
            raise InputError(f"The upstream '{name}' is a network model: it has networks and subtypes, not {output}.")
        return Signals(self._subtypes(table) if output == "subtypes" else self.networks(table, standardized=True), None)

    def _facts(self) -> dict[str, Any]:
        varies = f"The network varies with context, among {self.n_archetypes_} archetypes."
        same = "No heterogeneity was found: varying networks did not fit held-out rows clearly better."
        return {
            "kind": self.kind,
            "variables": self.variables_,
            **self._context_facts(),
            "archetypes": self.n_archetypes_,
            "heterogeneous": self.heterogeneous_,
            "notes": {True: [varies], False: [same], None: []}[self.heterogeneous_],
        }


def _networks(features: Features | Modalities, graphs: Graphs, inputs: Inputs) -> np.ndarray:
    return in_chunks(lambda rows: graphs.networks(features.contexts(rows)), inputs, 1000)
