"""A model as JSON. Reading one runs no code, and checks every number and shape."""

import base64
import zlib
from dataclasses import asdict
from itertools import pairwise
from typing import Annotated, Any, Final, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, ValidationError, model_validator

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.model.features import PLANES
from napari_spacetime.grouping.model.head import Head
from napari_spacetime.grouping.model.model import MAX_CLASSES, Class, Model
from napari_spacetime.grouping.model.reading import TaughtScale

_FORMAT: Final = "napari-spacetime examples"
_VERSION = 2
"""Version 1 has no head. A change to `features.see`, or to the network's inputs, needs a new one."""
SAMPLE_COLUMNS = 48
"""Those of `Model.behaviour`."""
_PLAIN = ("network", "least_area", "smoothing", "flashes", "background", "kept_parting")

_Label = Annotated[int, Field(ge=0, lt=2**32)]
_Sample = Annotated[
    list[Annotated[float, Field(gt=-1e30, lt=1e30)]], Field(min_length=SAMPLE_COLUMNS, max_length=SAMPLE_COLUMNS)
]


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Header(_Part):
    format: Literal["napari-spacetime examples"]
    version: int


class _Array(_Part):
    """Little-endian float32, in base 64."""

    shape: list[NonNegativeInt] = Field(max_length=3)
    data: str
    crc32: int

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        data = array.astype("<f4").tobytes()
        return cls(shape=list(array.shape), data=base64.b64encode(data).decode(), crc32=zlib.crc32(data))

    @property
    def values(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.data), "<f4").astype(np.float32).reshape(self.shape)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if zlib.crc32(base64.b64decode(self.data)) != self.crc32 or not np.isfinite(self.values).all():
            raise ValueError("its numbers are damaged")
        return self


class _Scale(_Part):
    pixel: float = Field(gt=1e-3, lt=1e4)
    colour: bool
    pixel_size: PositiveFloat | None
    frame_interval: PositiveFloat | None
    stride: int = Field(ge=1, le=10**6)
    on_screen: bool
    noise: float = Field(0, ge=0, lt=1e6)


class _Class(_Part):
    name: str
    thing: bool
    label: _Label


class _File(_Header):
    taught_by: str
    network: str
    scale: _Scale
    classes: list[_Class] = Field(min_length=1, max_length=MAX_CLASSES)
    least_area: float = Field(ge=0)
    smoothing: int = Field(ge=0, le=100)
    flashes: bool
    background: bool
    kept_parting: float = Field(ge=0, le=1)
    layers: list[_Array]
    profiles: _Array
    spread: _Array
    behaviour: dict[_Label, _Array]

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Each layer reads what the one before gives, and a constant."""
        shapes, samples = [one.shape for one in self.layers], [one.shape for one in self.behaviour.values()]
        chain = [[0, sum(PLANES)], *shapes, [8 + len(self.classes) + 1, 0]]
        fits = all(len(shape) == 2 for shape in shapes) and all(a[1] + 1 == b[0] for a, b in pairwise(chain))
        fits &= self.profiles.shape[1:] == [2, PLANES[0]] and self.profiles.shape[0] > 0
        fits &= self.spread.shape == [PLANES[0]] and bool((self.spread.values > 0).all())
        if not (fits if shapes else samples) or any(one[1:] != [SAMPLE_COLUMNS] or not one[0] for one in samples):
            raise ValueError("its arrays do not fit together")
        return self


class _Samples(_Part):
    label: _Label
    name: str
    cells: list[_Sample] = Field(min_length=1)


class _Version1(_Header):
    colour: bool
    classes: list[_Samples] = Field(min_length=1, max_length=MAX_CLASSES)


def to_text(model: Model) -> str:
    """The contents of a model's file."""
    values: dict[str, Any] = {name: getattr(model, name) for name in _PLAIN} | {
        "scale": asdict(model.scale),
        "classes": [one._asdict() for one in model.classes],
        "layers": list(map(_Array.of, model.head.layers)),
        "profiles": _Array.of(model.profiles),
        "spread": _Array.of(model.spread),
        "behaviour": {label: _Array.of(samples) for label, samples in model.behaviour.items()},
    }
    return _File(format=_FORMAT, version=_VERSION, taught_by=model.version, **values).model_dump_json(indent=1)


def from_text(text: str, name: str) -> Model:
    """The model that a file of any version holds. Errors call the file `name`."""
    try:
        version = _Header.model_validate_json(text).version
        if version == 1:
            return _from_version1(_Version1.model_validate_json(text))
        if version != _VERSION:
            raise SpacetimeError(f"{name} is a model of another version ({version}); upgrade napari-spacetime.")
        stored = _File.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        reason = "".join(f"{part}: " for part in fault["loc"][:1]) + fault["msg"].removeprefix("Value error, ")
        raise SpacetimeError(f"{name} is damaged, or is not a model ({reason}).") from None
    return Model(
        tuple(Class(**one.model_dump()) for one in stored.classes),
        TaughtScale(**stored.scale.model_dump()),
        stored.taught_by,
        head=Head([layer.values for layer in stored.layers]),
        profiles=stored.profiles.values,
        spread=stored.spread.values,
        behaviour={label: samples.values for label, samples in stored.behaviour.items()},
        **{name: getattr(stored, name) for name in _PLAIN},
    )


def _from_version1(stored: _Version1) -> Model:
    classes = tuple(Class(one.name, False, one.label) for one in stored.classes)
    behaviour = {one.label: np.array(one.cells, np.float32) for one in stored.classes}
    return Model(classes, TaughtScale(1, stored.colour, None), behaviour=behaviour)
