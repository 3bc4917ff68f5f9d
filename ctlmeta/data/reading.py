"""Reading tables from files."""

from collections.abc import Collection

import pandas as pd

from ctlmeta.data.writing import PathLike
from ctlmeta.errors import InputError


def read_table(path: PathLike, text: Collection[str] = ()) -> pd.DataFrame:
    """The columns in `text`, such as ids, stay as written. Only an empty cell is missing at this stage."""
    try:
        return pd.read_csv(path, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=[""])
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
