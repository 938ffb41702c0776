"""Examples for labelling, as a JSON file of plain numbers."""

import os
from pathlib import Path
from typing import Annotated, Final, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from napari_spacetime.annotation import features
from napari_spacetime.annotation.examples import Examples
from napari_spacetime.core.arguments import public
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.faults import reading

_FORMAT: Final = "napari-spacetime examples"
_MAX_BYTES = 128 * 2**20

_Value = Annotated[float, Field(gt=-1e30, lt=1e30)]
_Cell = Annotated[list[_Value], Field(min_length=features.COUNT, max_length=features.COUNT)]


class _Header(BaseModel):
    format: Literal["napari-spacetime examples"]
    version: int


class _Class(BaseModel):
    label: int = Field(ge=0, lt=2**32)
    name: str
    cells: list[_Cell] = Field(min_length=1)


class _File(_Header):
    colour: bool
    classes: list[_Class]


@public
def save_examples(examples: Examples, path: str | os.PathLike[str]) -> Path:
    """Write a file that `load_examples` reads, and return its path.

    Parameters
    ----------
    examples
        From `Annotation.examples`.
    path
        The file.

    Returns
    -------
    pathlib.Path

    Examples
    --------
    >>> import tempfile
    >>> from napari_spacetime.annotation.features import COUNT
    >>> examples = Examples({label: np.zeros((1, COUNT), np.float32) for label in (0, 1)})
    >>> with tempfile.TemporaryDirectory() as place:
    ...     save_examples(examples, Path(place, "examples.json")).name
    'examples.json'
    """
    classes = [
        _Class(label=label, name=examples.names.get(label, ""), cells=cells.tolist())
        for label, cells in examples.cells.items()
    ]
    text = _File(format=_FORMAT, version=features.VERSION, colour=examples.colour, classes=classes).model_dump_json()
    with replacing_file(Path(path)) as temporary:
        temporary.write_text(text, encoding="utf-8")
    return Path(path)


@public
def load_examples(path: str | os.PathLike[str]) -> Examples:
    """Read a file that `save_examples` wrote.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    Examples

    Examples
    --------
    >>> import tempfile
    >>> from napari_spacetime.annotation.features import COUNT
    >>> examples = Examples({label: np.zeros((1, COUNT), np.float32) for label in (0, 1)})
    >>> with tempfile.TemporaryDirectory() as place:
    ...     list(load_examples(save_examples(examples, Path(place, "examples.json"))).cells)
    [0, 1]
    """
    file = Path(path).expanduser()
    with reading(file):
        if file.stat().st_size > _MAX_BYTES:
            raise SpacetimeError(f"{file.name} is over 128 MiB, which no file of examples is.")
        text = file.read_text(encoding="utf-8-sig")
        try:
            if _Header.model_validate_json(text).version != features.VERSION:
                raise SpacetimeError(f"{file.name} holds the features of another version; save the examples again.")
            stored = _File.model_validate_json(text)
        except ValidationError as error:
            fault = error.errors()[0]
            place = "".join(f"{part}: " for part in fault["loc"][:1])
            raise SpacetimeError(f"{file.name} is not a file of examples ({place}{fault['msg']}).") from None
    cells = {one.label: np.array(one.cells, np.float32) for one in stored.classes}
    return Examples(cells, {one.label: one.name for one in stored.classes if one.name}, stored.colour)
