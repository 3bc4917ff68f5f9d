"""The migration from model format 1, whose records bore the names of classes. Answers stay the same."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctlmeta.core.arrays import Tree
from ctlmeta.core.ctl.phi import DIRECT
from ctlmeta.data.targets.target import heads_of
from ctlmeta.estimators.storage.container import Record

Fields = dict[str, Any]
Make = Callable[..., Any]  # builds a record of format 2 from its kind and fields

_RENAMED = {
    "CTLModel": "ctl",
    "CTLRegressor": "ctl regressor",
    "CTLClassifier": "ctl classifier",
    "ZeroShotModel": "zeroshot",
    "ZeroShotRegressor": "zeroshot regressor",
    "ZeroShotClassifier": "zeroshot classifier",
    "ContextualNetwork": "network",
    "Origin": "origin",
    "Encoding": "encoding",
    "Contexts": "contexts",
    "Modality": "modality",
    "Upstream": "upstream",
    "Foreign": "foreign model",
    "Features": "features",
    "Splines": "curves",
    "Dictionary": "dictionary",
    "NetworkState": "network state",
    "Measures": "measures",
    "Residuals": "residuals",
    "Diary": "diary",
    "PostModel": "post model",
    "Level": "level",
    "GroupCheck": "group check",
    "HiddenMeasure": "hidden measure",
}
# These stay plain fields, until the record around them takes them apart.
_ABSORBED = {"Conformal", "Encoder", "Ensemble", "Head", "Mixture", "Params", "Predictor", "Published", "Surrogate"}


def migrating(build: Callable[[Record], Any]) -> Callable[[Record], Any]:
    """A builder for records of format 1, from one for format 2."""

    def make(kind: str, /, **fields: Any) -> Any:
        return build(Record(kind, fields))

    def migrate(record: Record) -> Any:
        if record.kind in _RENAMED:
            return make(_RENAMED[record.kind], **record.fields)
        return record.fields if record.kind in _ABSORBED else _RESHAPED[record.kind](make, record.fields)

    return migrate


def _scaling(make: Make, old: Fields) -> Any:
    unknown = np.zeros(len(old["center"]), bool)
    return make("scaling", **old, positive=unknown, open_ended=unknown)


def _target(make: Make, old: Fields) -> Any:
    return make("categorical target" if old["labels"] else "continuous target", **old)


def _graphs(make: Make, old: Fields) -> Any:
    return make("graphs", encoder={"e0": old["encoders"]}, archetypes=old["archetypes"])


def _ctl_state(make: Make, old: Fields) -> Any:
    predictor, aux = old.pop("predictor"), tuple(each or {} for each in old.pop("intervals"))
    parts = (_ensemble if "features" in predictor["model"] else _published)(make, predictor["model"])
    model = make("ctl model", heads=heads_of(old["targets"]), aux=aux, **parts)
    return make("ctl state", predictor=make("ctl predictor", **predictor | {"model": model}), **old)


def _ensemble(make: Make, old: Fields) -> Fields:
    """Each fold had a population of its own, and its members' archetypes in one list. The model was their mean."""
    layer, mixtures = old["params"]["encoders"], old["params"]["mixtures"]
    (folds, members, count), archetypes = layer["readout"].shape[:3], mixtures["archetypes"]
    params: Tree = {name: mixtures[name].mean(axis=0) for name in ("population", "effects")}
    params["encoder"] = {"e0": layer}
    params["archetypes"] = archetypes.reshape(folds, members, count, *archetypes.shape[2:]) / folds
    return {
        "form": DIRECT,
        "reader": old["features"],
        "params": params,
        "info": make(
            "ctl info", diverged=old["diverged"], heterogeneous=old["heterogeneous"], shares=old["candidates"]
        ),
        "uncertainty": old["uncertainty"],
        "threshold": np.full(len(old["uncertainty"]), old["threshold"]) if old["threshold"] else None,
    }


def _published(make: Make, old: Fields) -> Fields:
    owner, matrices = old["owner"].astype(int), old["matrix"]
    return {
        "form": make("form", preparation="linear", encoder=old["encoder"]["encoder"], gate=old["encoder"]["gate"]),
        "reader": make(
            "modality split", owner=tuple(owner.tolist()), matrices=tuple(np.unique(owner[matrices]).tolist())
        ),
        "params": old["params"],
        "info": make("ctl info", diverged=old["diverged"]),
    }


def _learners(make: Make, old: Fields) -> Any:
    sizes = old["architecture"]
    groups, learner = sizes.pop("groups"), sizes.pop("kind")
    return make(
        "learners",
        architecture=make("architecture", learner=learner, **sizes),
        groups=groups,
        x_units=make("units", center=old["x_shift"], scale=old["x_scale"]),
        y_units=make("units", center=old["y_shift"], scale=old["y_scale"]),
        **{key: old[key] for key in ("params", "usable", "logistic")},
    )


def _zeroshot_state(make: Make, old: Fields) -> Any:
    heads, pairs = heads_of(old["targets"]), zip(old["surrogates"], old["intervals"], strict=True)
    outputs = heads[-1].columns.stop
    model = make(
        "zeroshot model",
        heads=heads,
        surrogates=tuple(
            make("surrogate", weights=own["weights"], level=own["level"], aux=aux or {}) for own, aux in pairs
        ),
        info=make("zeroshot info", unmeasured=old["unmeasured"]),
        units=make("units", center=np.zeros(outputs), scale=np.ones(outputs)),
        **{key: old[key] for key in ("post", "meta", "meta_share", "own_post")},
    )
    kept = {key: old[key] for key in ("targets", "measures", "tasks", "checks", "trials")}
    return make("zeroshot state", model=model, **kept)


_RESHAPED = {
    "Scaling": _scaling,
    "Target": _target,
    "Graphs": _graphs,
    "CTLState": _ctl_state,
    "MetaModel": _learners,
    "ZeroShotState": _zeroshot_state,
}
