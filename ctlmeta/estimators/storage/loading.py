"""Opening model files."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ctlmeta.data.output.writing import PathLike
from ctlmeta.errors import InputError
from ctlmeta.estimators.base import Estimator
from ctlmeta.estimators.context.contexts import Modality
from ctlmeta.estimators.storage import container, format1, schema
from ctlmeta.estimators.upstream.upstream import Foreign, Upstream


def load(path: PathLike, upstream: Mapping[str, Any] | None = None) -> Any:
    """Open a model file. No code in it is run.

    Parameters
    ----------
    upstream : dict, optional
        By name, any upstream that is neither a ctlmeta model nor a `RiskScore`. A file cannot hold those.
    """

    def build(record: container.Record) -> Any:
        built = schema.build(record)
        return _with_supplied(path, upstream or {}, built) if isinstance(built, Modality) else built

    try:
        model = container.read(path, lambda version: format1.migrating(build) if version == 1 else build)
    except schema.UnknownError as name:
        raise InputError(f"{path} holds '{name}', which is newer than this ctlmeta. Upgrade ctlmeta.") from None
    if not isinstance(model, Estimator):
        raise InputError(f"{path} does not hold a ctlmeta model.")
    return model


def _with_supplied(path: PathLike, supplied: Mapping[str, Any], modality: Modality) -> Modality:
    if not (modality.upstream and isinstance(modality.upstream.model, Foreign)):
        return modality
    if (given := supplied.get(modality.name)) is None:
        raise InputError(
            f"{path} needs its upstream '{modality.name}', a {modality.upstream.model.description}, which a model file "
            f"cannot hold. In Python, pass the same fitted one: load(path, upstream={{'{modality.name}': ...}})."
        )
    model = given.model if isinstance(given, Upstream) else given
    return replace(modality, upstream=replace(modality.upstream, model=model))
