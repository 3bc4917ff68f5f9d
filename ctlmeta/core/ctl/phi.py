"""The context encoder φ(C; F, E, β, A), which gives each sample a model θ.

Nirgudkar, "Contextualized Transfer Learning" (2025). Each modality is prepared (F) and encoded (E), the results
are weighted (β) and summed, and a gate turns the sum into weights over archetypes (A). Both recipes, the networks
and Reptile's contextual learner use these functions, each with a `Form` of its own.

The parameters are {"encoder": {"f0", "e0", …, "beta"}, "archetypes"}. An anchored φ also has "population" and
"effects". Rows lie along the last axis of votes and weights, where the processor's vector units can use them.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ctlmeta.core.arrays import Array, Tree, namespace, product, sigmoid, softmax


@dataclass(frozen=True)
class Form:
    """The structure of φ.

    Attributes
    ----------
    preparation
        For vector modalities: "linear", "mlp" or "none". Matrices always take the MLP.
    encoder
        "additive" (a small network for each feature, summed), "mlp", "linear", or "direct" (linear, beside
        any hidden units; its parameters may lead with axes of members).
    gate
        "softmax" gives convex weights; "sigmoid" is as published.
    """

    preparation: str = "linear"
    encoder: str = "additive"
    gate: str = "softmax"


class Sizes(NamedTuple):
    """Of the encoder's layers. Once φ has started, its parameters' shapes say the same."""

    archetypes: int
    refined: int  # the most features of a prepared modality
    units: int  # of each feature's own network in the additive encoder
    width: int  # of an MLP's hidden layers
    depth: int  # how many of those a preparation's MLP has


DIRECT = Form("none", "direct", "softmax")  # the default's: its preparation is the fixed `Features`


def prepare(form: Form, params: Tree, name: str, context: Array) -> Array:
    """fₙ: a modality's refined context, (rows, refined)."""
    flat = context.reshape(len(context), math.prod(context.shape[1:]))
    if context.ndim > 2 or form.preparation == "mlp":
        return _mlp(params, name, flat)
    return _dense(params, name, flat) if form.preparation == "linear" else flat


def vote(form: Form, params: Tree, name: str, refined: Array) -> Array:
    """eₙ: one modality's vote on the subtype, (..., archetypes, rows)."""
    if form.encoder == "direct":
        return _direct(params[name], refined)[0]
    return {"additive": _additive, "mlp": _mlp, "linear": _dense}[form.encoder](params, name, refined).T


def weights(form: Form, params: Tree, contexts: Sequence[Array]) -> Array:
    """σ(Σ βₙ eₙ(fₙ(cₙ))), (..., archetypes, rows). `params` are the encoder's; without a β, it is one."""
    votes = [vote(form, params, f"e{n}", prepare(form, params, f"f{n}", each)) for n, each in enumerate(contexts)]
    total = sum(params["beta"][n] * each for n, each in enumerate(votes)) if "beta" in params else sum(votes)
    return softmax(total, axis=-2) if form.gate == "softmax" else sigmoid(total)


def mix(params: Tree, subtypes: Array, context: Array) -> Array:
    """θ = σ(S)·A, (rows, ...). An anchor adds the population's model, and context's own effect on the intercept."""
    xp, axes = namespace(params, subtypes), list(range(subtypes.ndim - 1))
    theta = xp.tensordot(subtypes, params["archetypes"], (axes, axes))
    theta = theta + params.get("population", 0.0)
    if "effects" not in params:
        return theta
    return xp.concatenate([theta[..., :1] + (context @ params["effects"].T)[..., None], theta[..., 1:]], axis=-1)


def encode(params: Tree, phi: Any, contexts: Sequence[Array]) -> Array:
    """θ = φ(C; F, E, β, A). `phi` is a `Form`, or a `Phi` layer."""
    return mix(params, weights(form_of(phi), params["encoder"], contexts), contexts[0])


def scores(params: Tree, subtypes: Array, context: Array, x: Array) -> Array:
    """x·θ, (rows, outputs), without forming θ."""
    each = product(params["archetypes"], x.T)
    total = (subtypes[..., None, :] * each).sum(axis=tuple(range(each.ndim - 2)))
    for name, columns in (("population", x), ("effects", context)):
        total = total + params[name] @ columns.T if name in params else total
    return total.T


class Pass(NamedTuple):
    """Rows on their way through direct φs. Each leads with the members, and ends with the rows."""

    hidden: Array
    subtypes: Array  # (archetypes,)
    each: Array  # (archetypes, outputs), what each archetype alone would add to the score
    varying: Array  # (outputs,), what they add together


def forward(params: Tree, features: Array, x: Array) -> Pass:
    logits, hidden = _direct(params["encoder"]["e0"], features)
    subtypes, each = softmax(logits, axis=-2), product(params["archetypes"], x.T)
    return Pass(hidden, subtypes, each, (subtypes[:, :, None] * each).sum(axis=1))


def backward(params: Tree, features: Array, x: Array, passed: Pass, slope: Array, own: Array = None) -> Tree:
    """The gradient in the encoder and the archetypes, of a loss with this `slope` in `passed.varying`.

    `own` is any further slope in the subtypes. Written out, it lets a small fit train on NumPy, without compiling.
    """
    (hidden, subtypes, each, _), xp, readout = passed, namespace(passed), params["encoder"]["e0"]["readout"]
    pull = (each * slope[:, None]).sum(axis=2)
    pull = subtypes * (pull if own is None else pull + own)
    units = logits = pull - subtypes * pull.sum(axis=1, keepdims=True)
    if readout.size:
        units = xp.concatenate([logits, readout.swapaxes(1, 2) @ logits * (1 - hidden**2)], axis=1)
        readout = logits @ hidden.swapaxes(1, 2)
    layer = {"kernel": product(units, features), "bias": units.sum(axis=2), "readout": readout}
    return {"encoder": {"e0": layer}, "archetypes": product(subtypes[:, :, None] * slope[:, None], x)}


def form_of(phi: Any) -> Form:
    return phi if isinstance(phi, Form) else phi.encoder.form


def starts(form: Form, contexts: Sequence[Array], sizes: Sizes) -> dict[str, Any]:
    """Each entry of the encoder but β, by name: a dense layer as (inputs, outputs), or an array's shape as a list."""
    entries: dict[str, Any] = {}

    def add_layer(name: str, inputs: int, outputs: int, depth: int) -> None:
        for layer in range(depth):
            entries[_hidden_name(name, layer)], inputs = (inputs, sizes.width), sizes.width
        entries[name] = inputs, outputs

    for n, context in enumerate(contexts):
        size, deep = math.prod(context.shape[1:]), context.ndim > 2 or form.preparation == "mlp"
        if deep or form.preparation == "linear":
            add_layer(f"f{n}", size, size := min(sizes.refined, size), sizes.depth if deep else 0)
        if form.encoder == "additive":
            entries[f"e{n}_slope"] = entries[f"e{n}_shift"] = [size, sizes.units]
            size *= sizes.units
        add_layer(f"e{n}", size, sizes.archetypes, 1 if form.encoder == "mlp" else 0)
    return entries


def start_entry(uniform: Callable[[int, tuple[int, ...]], Array], entry: Any, published: bool) -> Tree:
    """`uniform(part, shape)` draws from [−1, 1]. As published that is the start; otherwise layers scale it."""
    if isinstance(entry, list):
        return uniform(0, tuple(entry))
    bound = 1.0 if published else entry[0] ** -0.5
    return {"kernel": bound * uniform(0, entry), "bias": bound * uniform(1, entry[1:])}


def _dense(params: Tree, name: str, x: Array) -> Array:
    return x @ params[name]["kernel"] + params[name]["bias"]


def _relu(x: Array) -> Array:
    return namespace(x).where(x > 0, x, 0)


def _mlp(params: Tree, name: str, x: Array) -> Array:
    for hidden in itertools.takewhile(params.__contains__, (_hidden_name(name, layer) for layer in itertools.count())):
        x = _relu(_dense(params, hidden, x))
    return _dense(params, name, x)


def _hidden_name(name: str, layer: int) -> str:
    return f"{name}_hidden{layer or ''}"


def _additive(params: Tree, name: str, x: Array) -> Array:
    units = _relu(x[:, :, None] * params[f"{name}_slope"] + params[f"{name}_shift"])
    return _dense(params, name, units.reshape(len(x), -1))


def _direct(layer: Tree, features: Array) -> tuple[Array, Array]:
    """The logits and the hidden units. The kernel is (archetypes + hidden, features)."""
    archetypes, units = layer["readout"].shape[-2], product(layer["kernel"], features.T) + layer["bias"][..., None]
    logits, hidden = units[..., :archetypes, :], namespace(units).tanh(units[..., archetypes:, :])
    return logits + layer["readout"] @ hidden if hidden.size else logits, hidden
