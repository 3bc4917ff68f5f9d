"""What a fit to fewer post measures would have been, in closed form.

A score that reads only some measures takes the others at their expectation given those. Its loadings are posterior
means, so what it then loses is an expected loss on new people, to add to the error of the fit's held-out rows.
"""

from collections.abc import Iterator

import numpy as np

from ctlmeta.core.arrays import stack, take
from ctlmeta.core.families import Family
from ctlmeta.core.zeroshot.level import Evidence, estimate_level
from ctlmeta.core.zeroshot.post import PostModel
from ctlmeta.core.zeroshot.surrogate import Surrogate

_NUDGE = 1e-3  # of a score, for a slope by differences


def post_loadings(surrogate: Surrogate, post: PostModel) -> np.ndarray:
    return surrogate.weights[:, -len(post.covariance) :]


def best_first(surrogates: tuple[Surrogate, ...], post: PostModel, owners: np.ndarray) -> Iterator[tuple[int, bool]]:
    """Measures by the share of the targets' variance that each adds, and whether that is clearly more than chance.

    `owners` has each column's measure. The bar rises with the number that it was the best of (Foster and George, 1994).
    """
    loadings, remaining = np.vstack([post_loadings(each, post) for each in surrogates]), post.covariance
    errors = [root[:, -len(remaining) :] for each in surrogates for root in each.posterior]
    whole = np.concatenate([np.full(len(each.weights), _variance(each.evidence)) for each in surrogates])
    left = {int(owner): np.flatnonzero(owners == owner) for owner in np.unique(owners[loadings.any(axis=0)])}
    while left:
        shared = remaining @ loadings.T
        gains = {owner: _explained(remaining, own, shared[own]) for owner, own in left.items()}
        best = max(gains, key=lambda owner: (gains[owner] / whole).sum())
        own = left.pop(best)
        chance = np.array([_explained(remaining, own, remaining[own] @ root.T).sum() for root in errors])
        yield best, bool((gains[best] > 2 * np.log(1 + len(gains)) * chance).any())
        remaining = remaining - remaining[:, own] @ np.linalg.solve(remaining[np.ix_(own, own)], remaining[own])


def _variance(evidence: Evidence | None) -> float:
    assert evidence
    return float((evidence.unit**2 + evidence.explained).sum())


def _explained(covariance: np.ndarray, columns: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """The variance that `columns` explain of each score, from their covariance with it (columns, scores)."""
    return (shared * np.linalg.solve(covariance[np.ix_(columns, columns)], shared)).sum(axis=0)


def with_fewer(
    surrogate: Surrogate, family: Family, post: PostModel, kept: np.ndarray, repeats: np.ndarray, hidden: np.ndarray
) -> Surrogate:
    """With the error of the levels as if only the `kept` measures had been taken, and no target in `hidden` groups."""
    levels = []
    for output, loadings in enumerate(post_loadings(surrogate, post)):
        whole = take(surrogate.evidence, output)
        evidence = _narrowed(whole, post, loadings, kept, repeats)
        evidence = evidence._replace(precision=evidence.precision * ~hidden)
        level, flatter = estimate_level(evidence), _flattening(family.marginal, whole.explained - evidence.explained)
        levels.append(level._replace(covariance=flatter * level.covariance, covariances=flatter * level.covariances))
    return surrogate._replace(level=stack(levels)._replace(mean=surrogate.level.mean))


def _narrowed(
    whole: Evidence, post: PostModel, loadings: np.ndarray, kept: np.ndarray, repeats: np.ndarray
) -> Evidence:
    """What the other measures explained joins the noise, and the shifts that they showed join the groups' residuals."""
    own, read = 0 * loadings, kept & (loadings != 0)
    own[read] = np.linalg.solve(post.covariance[np.ix_(read, read)], post.covariance[read] @ loadings)
    lost, explained = post.shifts @ (loadings - own), own @ post.covariance @ own
    lost = lost - whole.precision @ lost / whole.precision.sum()
    noise, shares = whole.unit**2 + whole.explained - explained, abs(own) / (abs(own).sum() + 1e-12)
    return whole._replace(
        shift=whole.shift - lost,
        blind=(post.counts == 0) @ shares,
        residual=whole.residual + lost,
        precision=whole.precision * whole.unit**2 / noise,
        explained=explained,
        repeated=repeats @ shares,
        unit=noise**0.5,
    )


def _flattening(family: Family, lost: float) -> float:
    """A logit that is averaged over unknown measures moves less with its level. This is the factor on a variance."""
    low, high = family.link({}, family.mean({}, np.array([[0.0], [_NUDGE]]), max(lost, 0.0)))[:, 0]
    return float((high - low) / _NUDGE) ** 2
