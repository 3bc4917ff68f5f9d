"""A CTL model from sites' models: their pooled population part, and the mean of their varying parts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ctlmeta.core.arrays import Tree, pad, take
from ctlmeta.core.backend import tree_map
from ctlmeta.core.ctl import anchors, blending, doubt, phi, priors
from ctlmeta.core.ctl.bends import Bends
from ctlmeta.core.ctl.model import Info, Model
from ctlmeta.core.ctl.objective import ABSENT
from ctlmeta.core.ctl.planning import Ensemble, Plan
from ctlmeta.core.families import Aux
from ctlmeta.core.families.heads import owners
from ctlmeta.core.folds import FOLDS
from ctlmeta.core.linear.laplace import Likelihood
from ctlmeta.core.sites import pooling
from ctlmeta.core.sites.information import Information, Quadratic, total

_STEADY = 1e-4  # a penalty on a regression of standard scores
_FINDING = 0.4  # of the rows must be at sites that found slopes to vary, as among many sites some will by chance


class Site(NamedTuple):
    """A site's model, beside the combined one."""

    model: Model
    information: Information
    share: float  # of all rows
    own: np.ndarray  # its design, in made-up rows like its own
    common: np.ndarray  # the combined model's, in the same rows
    lacking: np.ndarray  # marks the combined model's columns that it did not measure
    outputs: np.ndarray  # (combined outputs, its outputs), with one factor in each row
    levels: np.ndarray  # (combined outputs,); a combined score is this plus its score times the factor
    varies: bool  # it found slopes to vary, and with contexts that the combined model has

    def losses(self) -> list[Quadratic]:
        """For each combined output, in the site's own weights."""
        chosen, identity = abs(self.outputs).argmax(axis=1), np.eye(len(self.information.places))
        each = zip(chosen, self.outputs.sum(axis=1), self.levels, strict=True)
        return [self.information.quadratic(own).mapped(identity, factor, level) for own, factor, level in each]


class Pooled(NamedTuple):
    """One output."""

    weights: np.ndarray
    root: np.ndarray
    spread: np.ndarray  # (lines,), the variances between sites
    loss: Quadratic  # in the common weights
    apart: list[pooling.Apart]


def regression(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Weights (inputs, outputs). The first input is the constant, and only it stands for what never varies."""
    centred = inputs - inputs.mean(axis=0)
    slopes = np.linalg.solve(
        centred.T @ centred / len(inputs) + _STEADY * np.eye(inputs.shape[1]), centred.T @ outputs / len(inputs)
    )
    slopes[0] = (outputs - inputs @ slopes).mean(axis=0)
    return slopes


def pool(plan: Plan, lines: np.ndarray, sites: list[Site]) -> list[Pooled]:
    """`lines` are places in the design of the plan, which is for the default recipe."""
    recipe, found = plan.recipe, []
    assert isinstance(recipe, Ensemble)
    maps = [regression(each.own[:, each.information.places], each.common) for each in sites]
    losses, lacking = [each.losses() for each in sites], [each.lacking[lines] for each in sites]
    maps = pooling.completed(maps, [each[0] for each in losses], lines, lacking)
    for output, owner in enumerate(owners(plan.heads)):
        own = [each[output].mapped(onto) for each, onto in zip(losses, maps, strict=True)]
        stages, unit = recipe.stages[owner], plan.heads[owner].family.score_variance
        stages = stages._replace(mean=stages.mean[:, :1])
        spread = pooling.learn_spread(own, lines, stages.scale[0], unit)
        # As in a pooled table with a level for each site. Slopes that differ between sites widen only the errors.
        level = spread * (np.arange(len(lines)) == 0)
        own_losses = [pooling.discounted([each], lines, level) for each in own]
        weights, root, variance = _fit(loss := total(own_losses), recipe, stages)
        root = np.linalg.qr(np.vstack([root, pooling.passed_on(own_losses, lines, spread - level, variance)])).R
        apart = [
            pooling.Apart.of(each, lines, weights, ~absent, unit) for each, absent in zip(own, lacking, strict=True)
        ]
        found.append(Pooled(weights, root, spread, loss, apart))
    return found


def _fit(loss: Quadratic, recipe: Ensemble, stages: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights, a root of their errors and their prior variances, by the anchors' own priors."""
    (design, y), size = pooling.as_rows(loss), 1 + recipe.basis.size
    fit, shares = pooling.fit_stages(recipe.lines.leaned(design, size, size), y, stages, priors.COUNTS)
    fits = anchors.as_anchors(take(fit._replace(aux={}), None), stages.mean, recipe.lines, size)
    rows = doubt.Informing(design, [Likelihood(0 * y[:, 0], np.ones(len(y)))], np.ones(1), None, None)
    root = doubt.error_roots(fits, shares[:, None], replace(recipe, assignment=None), rows)[0]
    return shares @ fits.fits.weights[0, :, 0], root, shares @ fit.variance


def merged(plan: Plan, sites: list[Site], pooled: list[Pooled], aux: tuple[Aux, ...]) -> Model:
    recipe, owner = plan.recipe, owners(plan.heads)
    assert isinstance(recipe, Ensemble)
    size, weights = 1 + recipe.basis.size, np.array([each.weights for each in pooled])
    # A new site is off by as much as these differ.
    between = [float(np.mean([each.spread.sum() for each in pooled[head.columns]])) for head in plan.heads]
    aux = tuple(head.family.widened(own, more) for head, own, more in zip(plan.heads, aux, between, strict=True))
    root = np.array([np.vstack([each.root, np.eye(1, len(each.weights)) * each.spread[0] ** 0.5]) for each in pooled])
    noise = np.array([head.family.unit(own) ** 2 for head, own in zip(plan.heads, aux, strict=True)])[owner]
    bends, kept = _bends(recipe, pooled, root, noise)
    params = blending.blend(
        np.broadcast_to(weights * kept, (FOLDS, 1, *weights.shape)), None, np.ones((1, len(owner))), 0 * noise, size
    )
    found = sum(each.share for each in sites if each.varies) > _FINDING
    params |= _varying([each for each in sites if each.varies], size) if found else {}
    missed = sum(each.share ** (1 if found else 2) * _missed(each, size) for each in sites)
    root = root * kept[:, None]
    root = plan.contrasts.apply(root) if plan.contrasts else root
    info = Info(np.zeros((), int), np.full(len(plan.heads), found), None, np.ones(len(owner)))
    uncertainty = (root[..., :size] ** 2).sum(axis=1)
    model = Model(phi.DIRECT, plan.heads, recipe.features, params, aux, info, uncertainty, None, root, bends, missed)
    return model.against(plan.contrasts)


def as_information(pooled: list[Pooled], lines: np.ndarray, curves: np.ndarray) -> Information:
    """So that a combined model can be combined again."""
    places = np.append(lines, curves)
    parts = [
        (
            each.weights[places],
            (each.loss.curvature @ each.weights - each.loss.pull)[places],
            each.loss.curvature[np.ix_(lines, lines)],
            each.loss.curvature.diagonal()[curves],
        )
        for each in pooled
    ]
    return Information(lines, curves, *map(np.array, zip(*parts, strict=True)))


def _bends(
    recipe: Ensemble, pooled: list[Pooled], root: np.ndarray, noise: np.ndarray
) -> tuple[Bends | None, np.ndarray]:
    """With the columns to keep, (outputs, columns)."""
    size, kept = 1 + recipe.basis.size, np.ones(root.shape[::2], bool)
    if (lines := recipe.lines).predictor is None:
        return None, kept
    places = size + lines.feature
    information = np.array([each.loss.curvature.diagonal()[places] for each in pooled])
    score = np.array([(each.loss.pull - each.loss.curvature @ each.weights)[places] for each in pooled])
    score += information * np.array([each.weights[places] for each in pooled])
    bends = Bends.found(lines, score, information, (root[..., places] ** 2).sum(axis=1), noise)
    kept[:, size:] = bends.kept(lines)
    return bends, kept


def _predictors(site: Site, size: int) -> np.ndarray:
    """(its 1 + predictors, the combined model's)"""
    return regression(site.common[:, :size], site.own[:, : site.model.params["population"].shape[1]]).T


def _missed(site: Site, size: int) -> np.ndarray:
    return site.outputs**2 @ site.model.missed @ _predictors(site, size)[1:, 1:] ** 2


def _varying(sites: list[Site], size: int) -> Tree:
    """All the sites' members, each reading the combined model's features and predictors."""
    parts = []
    for site in sites:
        layer, archetypes = site.model.params["encoder"]["e0"], site.model.params["archetypes"]
        features = regression(np.delete(site.common, slice(1, size), axis=1), site.own[:, archetypes.shape[-1] :])
        kernel = layer["kernel"] @ features.T
        own = site.share * site.outputs @ archetypes @ _predictors(site, size)
        parts.append((layer | {"kernel": kernel[..., 1:], "bias": layer["bias"] + kernel[..., 0]}, own))
    count, hidden = np.max([layer["readout"].shape[-2:] for layer, _ in parts], axis=0).tolist()
    layers = tree_map(
        lambda *leaves: np.concatenate(leaves, axis=1), *(_widened(each, count, hidden) for each, _ in parts)
    )
    archetypes = np.concatenate([pad(own, *own.shape[:2], count) for _, own in parts], axis=1)
    return {"encoder": {"e0": layers}, "archetypes": archetypes}


def _widened(layer: Tree, archetypes: int, hidden: int) -> Tree:
    """With further archetypes and hidden units, all switched off."""
    *lead, own, _ = layer["readout"].shape

    def units(values: np.ndarray, fill: float) -> np.ndarray:
        parts = pad(values[:, :, :own], *lead, archetypes, fill=fill), pad(values[:, :, own:], *lead, hidden)
        return np.concatenate(parts, axis=2)

    readout = pad(layer["readout"], *lead, archetypes, hidden)
    return {"kernel": units(layer["kernel"], 0), "bias": units(layer["bias"], ABSENT), "readout": readout}
