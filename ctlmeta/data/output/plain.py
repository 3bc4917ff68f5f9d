"""Results as data that JSON can hold."""

from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd


def plain(value: Any) -> Any:
    """Tables as lists of records, and no NaN or NumPy type."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif isinstance(value, pd.Series):
        value = value.to_dict()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, date | time | timedelta):
        value = str(value)
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not np.isfinite(value) else value
