"""The model and its rivals, and what each may see."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ctlmeta.errors import InputError, listing, suggestion
from ctlmeta.estimators.upstream.outcomes import same_outcomes
from ctlmeta.estimators.upstream.upstream import as_upstreams
from ctlmeta.evaluation.splits.problem import NETWORK, Outcome

MEAN, LOCAL = "mean", "contextualized, no transfer"


@dataclass(frozen=True)
class Contender:
    name: str
    sees: str  # its inputs, in words
    learner: str = ""  # one of `fit_baseline`'s, "clusters" or "upstream"; empty for a ctlmeta model
    inputs: str = ""  # the key of a baseline's features, or the name of its upstream
    settings: tuple[tuple[str, Any], ...] = ()  # in which a ctlmeta rival differs from the model
    quick: bool = True
    own_post: bool = False


def choose_contenders(model: Any, wanted: str | Sequence[str], outcomes: Sequence[Outcome]) -> list[Contender]:
    """The model first, then its baselines: "quick", "all", or names. The plainest is always there."""
    first, *rivals = _zero_shot(model) if model.method == "zeroshot" else _contextual(model, outcomes)
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    known = ["quick", "all", *(rival.name for rival in rivals)]
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"No baseline '{unknown[0]}': choose from {listing(known, 20)}.{suggestion(unknown[0], known)}"
        )
    chosen = [each for each in rivals[1:] if "all" in names or each.name in names or ("quick" in names and each.quick)]
    return [first, rivals[0], *chosen]


def _zero_shot(model: Any) -> list[Contender]:
    own = model.recipe != "paper"
    slow = ("random forest", "AdaBoost", "gradient boosting", "k-nearest neighbours")
    alone = (("recipe", "paper"), ("meta_iterations", 0), ("tune", 0))
    return [
        Contender("zero-shot", "pre, own post" if own else "pre, others' post", own_post=own),
        Contender(MEAN, "nothing", "mean", "local"),
        Contender("median", "nothing", "median", "local", quick=False),
        Contender("ridge", "pre", "ridge", "local"),
        *(Contender(name, "pre", name, "local", quick=False) for name in slow),
        Contender("base learner alone", "pre", settings=alone, quick=False),
        Contender("surrogate index", "pre, own post", "ridge", "all", own_post=True),
    ]


def _contextual(model: Any, outcomes: Sequence[Outcome]) -> list[Contender]:
    network = model.method == NETWORK
    both = "context" if network else "predictors, context"
    first = Contender("transfer", f"{both}, upstream") if model.upstream else Contender("contextualized", both)
    local = [Contender(LOCAL, both, settings=(("upstream", None),))] if model.upstream else []
    if network:
        population = Contender("population", "no context", settings=(("n_archetypes", 1),))
        return [first, population, Contender("per-cluster", both, "clusters"), *local]
    return [
        first,
        Contender(MEAN, "nothing", "mean", "local"),
        Contender("population", "predictors", "ridge", "local"),
        Contender("population with context", both, "ridge", "all"),
        Contender("per-cluster", both, "clusters", "all"),
        *local,
        *_unchanged(model, outcomes),
        *(Contender(name, both, name, "all", quick=False) for name in ("random forest", "gradient boosting")),
    ]


def _unchanged(model: Any, outcomes: Sequence[Outcome]) -> list[Contender]:
    """Each ctlmeta upstream that predicts all these outcomes could be used as it is."""
    targets = [each.target for each in outcomes if each.target]
    return [
        Contender(f"{name}, unchanged", "its own inputs", "upstream", name)
        for name, upstream in as_upstreams(model.upstream).items()
        if upstream.native and len(same_outcomes(upstream, targets)) == len(targets)
    ]
