"""Model files: one safetensors file, whose metadata holds a JSON tree of plain values and records."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Set
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy

from ctlmeta import __version__
from ctlmeta.data.output.writing import PathLike, write_bytes
from ctlmeta.errors import InputError

FORMAT = 2
_version = cache(version)


class Record(NamedTuple):
    """A node of the tree. `schema` lists the kinds and their keys."""

    kind: str
    fields: dict[str, Any]


Describer = Callable[[Any], Record | None]


def library_versions() -> dict[str, str]:
    return {"ctlmeta": __version__} | {name: _version(name) for name in ("jax", "flax", "optax", "numpy")}


def write(path: PathLike, model: Any, describe: Describer) -> None:
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_encode(model, arrays, describe), allow_nan=False)
    metadata = {"ctlmeta_format": str(FORMAT), "model": text, "checksum": _checksum(text, arrays)}
    write_bytes(path, safetensors.numpy.save(arrays, metadata))


def read(path: PathLike, builder: Callable[[int], Callable[[Record], Any]]) -> Any:
    """Build the records, innermost first, as the format needs. Nothing in the file is imported or run."""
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
        return _decode(json.loads(metadata["model"]), arrays, builder(found))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error}") from None
    except safetensors.SafetensorError, LookupError, TypeError, ValueError, AttributeError, RecursionError:
        raise InputError(f"{path} is not a ctlmeta model file, or is cut short. `ctlmeta train` makes one.") from None


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _encode(value: Any, arrays: dict[str, np.ndarray], describe: Describer) -> Any:
    def each(items: Any) -> list[Any]:
        return [_encode(item, arrays, describe) for item in items]

    if record := describe(value):
        return {"record": record.kind, "fields": dict(zip(record.fields, each(record.fields.values()), strict=True))}
    if isinstance(value, np.ndarray) and value.dtype.kind in "iufb":
        arrays[name := str(len(arrays))] = np.array(value, order="C")
        return {"array": name}
    if isinstance(value, Mapping):
        return {"pairs": list(map(each, value.items()))}
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, list | range | Set | np.ndarray | pd.Index | pd.Series):
        return each(value)
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: dict[str, np.ndarray], build: Callable[[Record], Any]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays, build) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "pairs" in value:
        return dict(_decode(value["pairs"], arrays, build))
    if "tuple" in value:
        return tuple(_decode(value["tuple"], arrays, build))
    return build(Record(value["record"], {key: _decode(item, arrays, build) for key, item in value["fields"].items()}))
