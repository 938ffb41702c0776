"""Tables as CSV that spreadsheets open safely."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_spacetime.core.arguments import public, wrong_type
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import replacing_file

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")


@public
def export_csv(table: "pd.DataFrame", path: str | os.PathLike[str]) -> Path:
    """Write a table, without its index. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Parameters
    ----------
    table : DataFrame
    path : path

    Returns
    -------
    Path

    Examples
    --------
    >>> import pandas as pd
    >>> export_csv(pd.DataFrame({"name": ["=cell"]}), "cells.csv").read_text("utf-8-sig").split()
    ['name', "'=cell"]
    """
    import pandas as pd

    if not isinstance(table, pd.DataFrame):
        raise SpacetimeError(wrong_type("table", "a DataFrame", table))
    safe = table.copy()
    for i, (_, column) in enumerate(table.items()):
        if column.dtype == "category":  # a few names, in what may be millions of rows
            safe.isetitem(i, column.map(_as_text, na_action="ignore"))
        elif column.dtype.kind not in "biuf":
            safe.isetitem(i, pd.Series(map(_as_text, column), table.index, dtype=object))
    with replacing_file(path) as draft:
        # Excel reads µ as two characters unless the file starts with a byte-order mark.
        safe.rename(columns=_as_text).to_csv(
            draft, index=False, encoding="utf-8-sig", errors="backslashreplace", lineterminator="\r\n"
        )
    return Path(path)


def _as_text(cell: Any) -> Any:
    risky = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if risky else cell
