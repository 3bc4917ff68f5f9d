"""Model files: one safetensors file, whose metadata holds a JSON tree of plain values and record names."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Mapping, Set
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy

from ctlmeta import __version__
from ctlmeta.data.output.writing import PathLike, write_bytes
from ctlmeta.errors import InputError

FORMAT = 2


def library_versions() -> dict[str, str]:
    return {"ctlmeta": __version__} | {name: version(name) for name in ("jax", "flax", "optax", "numpy")}


def write(path: PathLike, model: Any) -> None:
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_encode(model, arrays), allow_nan=False)
    metadata = {"ctlmeta_format": str(FORMAT), "model": text, "checksum": _checksum(text, arrays)}
    write_bytes(path, safetensors.numpy.save(arrays, metadata))


def read(path: PathLike, records: Mapping[str, Callable[..., Any]]) -> Any:
    """Rebuild a model from `records` alone. Nothing in the file is imported or run."""
    if not os.path.isfile(path):
        raise InputError(f"Cannot read the model file {path}: there is no such file.")
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if (found := int(metadata["ctlmeta_format"])) > FORMAT:
                raise InputError(f"{path} has format {found}, newer than this ctlmeta's {FORMAT}. Upgrade ctlmeta.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["checksum"] != _checksum(metadata["model"], arrays):
            raise InputError(f"{path} is damaged: its checksum does not match. Copy it again from its source.")
        return _decode(json.loads(metadata["model"]), arrays, records)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error}") from None
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise InputError(f"{path} is not a ctlmeta model file, or is cut short. `ctlmeta train` makes one.") from None


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if hasattr(value, "_saved_fields"):
        parts = value._saved_fields()
    elif dataclasses.is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        parts = value._asdict()
    elif isinstance(value, np.ndarray) and value.dtype.kind in "iufb":
        arrays[name := str(len(arrays))] = np.array(value, order="C")
        return {"array": name}
    elif isinstance(value, Mapping):
        return {"pairs": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    elif isinstance(value, tuple):
        return {"tuple": [_encode(item, arrays) for item in value]}
    elif isinstance(value, list | range | Set | np.ndarray | pd.Index | pd.Series):
        return [_encode(item, arrays) for item in value]
    else:
        return value.item() if isinstance(value, np.generic) else value
    return {"record": type(value).__name__, "fields": {key: _encode(item, arrays) for key, item in parts.items()}}


def _decode(value: Any, arrays: dict[str, np.ndarray], records: Mapping[str, Callable[..., Any]]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays, records) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "pairs" in value:
        return dict(_decode(value["pairs"], arrays, records))
    if "tuple" in value:
        return tuple(_decode(value["tuple"], arrays, records))
    return records[value["record"]](**{key: _decode(item, arrays, records) for key, item in value["fields"].items()})
