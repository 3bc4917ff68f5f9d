"""A fitted network model."""

from dataclasses import dataclass

import numpy as np

from ctlmeta.core.ctl.dictionary import Dictionary
from ctlmeta.core.ctl.features import Features, Modalities
from ctlmeta.core.networks.graphs import Graphs
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.estimators.context.contexts import Contexts


@dataclass(frozen=True)
class NetworkState:
    variables: Encoding
    contexts: Contexts
    means: np.ndarray  # (variables, 1 + context features): context's effect on each variable's level
    spreads: np.ndarray  # of what that leaves
    features: Features | Modalities
    graphs: Graphs
    dictionary: Dictionary | None  # the published model has its own
    modality_weights: np.ndarray
