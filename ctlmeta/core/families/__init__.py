"""One family for each kind of outcome. Nothing else in the core knows what kind an outcome is."""

from ctlmeta.core.families.categorical import Bernoulli, Categorical
from ctlmeta.core.families.family import Aux, Family
from ctlmeta.core.families.gaussian import Gaussian
from ctlmeta.core.families.heads import Head, Heads, heads_of
from ctlmeta.core.families.negative_binomial import NegativeBinomial

# Those that a model file can hold.
FAMILIES: tuple[type[Family], ...] = (Gaussian, Bernoulli, Categorical, NegativeBinomial)

__all__ = [
    "FAMILIES",
    "Aux",
    "Bernoulli",
    "Categorical",
    "Family",
    "Gaussian",
    "Head",
    "Heads",
    "NegativeBinomial",
    "heads_of",
]
