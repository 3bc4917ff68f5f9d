"""One family for each kind of outcome. Nothing else in the core knows what kind an outcome is."""

from ctlmeta.core.families.categorical import Bernoulli, Categorical
from ctlmeta.core.families.family import Aux, Family, Forecast
from ctlmeta.core.families.gaussian import Gaussian
from ctlmeta.core.families.hazard import Hazard
from ctlmeta.core.families.heads import Head, Heads, heads_of
from ctlmeta.core.families.negative_binomial import NegativeBinomial
from ctlmeta.core.families.ordinal import Ordinal
from ctlmeta.core.families.periods import Clock

# Those that a model file can hold.
FAMILIES: tuple[type[Family], ...] = (Gaussian, Bernoulli, Categorical, NegativeBinomial, Hazard, Ordinal)

__all__ = [
    "FAMILIES",
    "Aux",
    "Bernoulli",
    "Categorical",
    "Clock",
    "Family",
    "Forecast",
    "Gaussian",
    "Hazard",
    "Head",
    "Heads",
    "NegativeBinomial",
    "Ordinal",
    "heads_of",
]
