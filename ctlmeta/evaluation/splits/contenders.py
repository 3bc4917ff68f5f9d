"""The model and its rivals, and what each may see."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ctlmeta.core.zeroshot.meta import FINAL_STEPS
from ctlmeta.data.columns.roles import loose
from ctlmeta.errors import InputError, listing, suggestion
from ctlmeta.estimators.upstream.outcomes import same_outcomes
from ctlmeta.estimators.upstream.upstream import Upstream, as_upstreams
from ctlmeta.evaluation.kinds.outcome import Outcome
from ctlmeta.evaluation.splits.baselines import LINE
from ctlmeta.evaluation.splits.problem import NETWORK
from ctlmeta.evaluation.splits.upstreams import counterpart
from ctlmeta.options import ZeroShotOptions

MEAN = "mean"
LOCAL = "contextualized, no transfer"
UNCHANGED = "unchanged"
RECALIBRATED = "recalibrated"


@dataclass(frozen=True)
class Contender:
    name: str
    sees: str  # its inputs, in words
    learner: str = ""  # one of `fit_baseline`'s, "clusters" or "upstream"; empty for a ctlmeta model
    inputs: str = ""  # the key of a baseline's features, or the name of its upstream
    settings: tuple[tuple[str, Any], ...] = ()  # in which a ctlmeta rival differs from the model
    quick: bool = True
    own_post: bool = False
    unfit: str = ""  # why it cannot be scored on these outcomes, if it cannot

    def title(self, outcomes: Sequence[Outcome]) -> str:
        """Its name, with what its learner is for these outcomes where they agree on one."""
        own, *others = {each.learners.get("ridge" if self.learner == "clusters" else self.learner) for each in outcomes}
        return f"{self.name}, {own}" if own and not others else self.name


def choose_contenders(
    model: Any, wanted: str | Sequence[str], outcomes: Sequence[Outcome]
) -> tuple[list[Contender], list[Contender]]:
    """The model first, then its baselines: "quick", "all", or names. The plainest is always there.

    The second list has those that were left out as unfit.
    """
    first, *rivals = _zero_shot(model) if model.method == "zeroshot" else _contextual(model, outcomes)
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    known = ["quick", "all", *(rival.name for rival in rivals)]
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"No baseline '{unknown[0]}': choose from {listing(known, 20)}.{suggestion(unknown[0], known)}"
        )
    chosen = [each for each in rivals[1:] if "all" in names or each.name in names or ("quick" in names and each.quick)]
    chosen = [replace(each, unfit=each.unfit or _unfit(each, outcomes)) for each in chosen]
    if refused := next((each for each in chosen if each.unfit and each.name in names), None):
        raise InputError(f"'{refused.name}' cannot be a baseline here: {refused.unfit}.")
    return [first, rivals[0], *(each for each in chosen if not each.unfit)], [each for each in chosen if each.unfit]


def title_of(contenders: Sequence[Contender], outcomes: Sequence[Outcome]) -> Callable[[str], str]:
    return {each.name: each.title(outcomes) for each in contenders}.__getitem__


def _unfit(contender: Contender, outcomes: Sequence[Outcome]) -> str:
    reasons = ((each.name, each.unfit.get(contender.learner)) for each in outcomes)
    return next((f"for '{name}', {reason}" for name, reason in reasons if reason), "")


def _zero_shot(model: Any) -> list[Contender]:
    own = model.recipe != "paper"
    slow = ("random forest", "AdaBoost", "gradient boosting", "k-nearest neighbours")
    # From a random start, the paper's few steps on the target would make too easy a rival.
    steps = model.final_steps or FINAL_STEPS
    # It learns from no task, and without `tune` these could be refused as idle.
    idle = ((name, getattr(ZeroShotOptions, name)) for name in ("tasks", "task_share", "sequential") if model.tune)
    alone = (("recipe", "paper"), ("meta_iterations", 0), ("final_steps", steps), ("tune", 0), *idle)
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
        # The paper's one archetype would still be scaled by context.
        one = (("n_archetypes", 1), ("recipe", "default"), ("matrix_depth", 1))
        population = Contender("population", "no context", settings=one)
        return [first, population, Contender("per-cluster", both, "clusters"), *local]
    return [
        first,
        Contender(MEAN, "nothing", "mean", "local"),
        Contender("population", "predictors", "ridge", "local"),
        Contender("population with context", both, "ridge", "all"),
        Contender("per-cluster", both, "clusters", "all"),
        *local,
        *_borrowed(model, outcomes),
        *(Contender(name, both, name, "all", quick=False) for name in ("random forest", "gradient boosting")),
    ]


def _borrowed(model: Any, outcomes: Sequence[Outcome]) -> Iterator[Contender]:
    """An upstream that predicts all these outcomes could be used as it is, or recalibrated."""
    targets = [each.target for each in outcomes if each.target]
    for name, upstream in as_upstreams(model.upstream).items():
        if upstream.source.stands_alone and len(same_outcomes(upstream, targets)) == len(targets):
            yield Contender(
                f"{name}, {UNCHANGED}", "its own inputs", "upstream", name, unfit=_unlike(upstream, outcomes)
            )
            yield Contender(f"{name}, {RECALIBRATED}", "its prediction", LINE, name)


def _unlike(upstream: Upstream, outcomes: Sequence[Outcome]) -> str:
    """Ratios carry over where times or exposures are in other units, but risks and counts do not."""
    for outcome in (each for each in outcomes if each.target):
        own = upstream.targets[counterpart(upstream, outcome.target)[0]]
        if [loose(upstream.local(name)) for name in own.input_columns] != list(
            map(loose, outcome.target.input_columns)
        ):
            return f"it has another exposure for '{outcome.name}'; if that is the same, map its `columns`"
        if reason := upstream.source.lacks(outcome.horizons(outcome.target)) or outcome.unlike(own):
            return reason
    return ""
