"""Values and tables as strict JSON, which has no NaN and no NumPy types."""

import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def to_plain(value: Any) -> Any:
    """Sequences become lists, keys become text, and a number that is not finite becomes `{"$float": "nan"}`."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def from_plain(value: Any) -> Any:
    """The reverse of `to_plain`."""
    if isinstance(value, dict):
        return float(value["$float"]) if set(value) == {"$float"} else {k: from_plain(v) for k, v in value.items()}
    return [from_plain(item) for item in value] if isinstance(value, list) else value


def table_to_plain(table: "pd.DataFrame") -> dict[str, Any]:
    """Column by column, with types. pandas's own JSON rounds numbers to 15 digits and widens types."""

    def column(name: Any, values: Any) -> dict[str, Any]:
        cells = [None if gone else cell for cell, gone in zip(values.tolist(), values.isna(), strict=True)]
        levels = {"categories": values.dtype.categories.tolist()} if values.dtype == "category" else {}
        return {"name": name, "dtype": str(values.dtype), "values": cells} | levels

    columns = [column(name, values) for name, values in table.items()]
    return to_plain({"index": column(table.index.name, table.index), "columns": columns})


def table_from_plain(plain: dict[str, Any]) -> "pd.DataFrame":
    """The reverse of `table_to_plain`."""
    import pandas as pd

    def column(stored: dict[str, Any]) -> "pd.Series":
        dtype = pd.CategoricalDtype(stored["categories"]) if "categories" in stored else stored["dtype"]
        return pd.Series(from_plain(stored["values"]), dtype=dtype, name=stored["name"])

    index = pd.Index(column(plain["index"]))
    table = pd.DataFrame({stored["name"]: column(stored) for stored in plain["columns"]}, pd.RangeIndex(len(index)))
    return table.set_axis(index)
