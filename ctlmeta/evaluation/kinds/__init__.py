"""How each kind of outcome is evaluated: its loss, its baselines and its other scores."""

from ctlmeta.evaluation.kinds.categories import Categories, TwoClasses
from ctlmeta.evaluation.kinds.numbers import Counts, Numbers
from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.kinds.scales import Scales
from ctlmeta.evaluation.kinds.times import Times

# By the name of the outcome's family.
BY_KIND: dict[str, type[Outcome]] = {
    "continuous": Numbers,
    "count": Counts,
    "binary": TwoClasses,
    "multiclass": Categories,
    "ordinal": Scales,
    "time": Times,
}
