"""A model as the arrays and JSON values of a record."""

from dataclasses import asdict
from typing import Any

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.result import Array, Record
from napari_spacetime.discovery.model import Model, Stage, Thing
from napari_spacetime.discovery.pictures import Scale

_CROPS = {"mask": bool, "look": np.float32, "depth": np.uint16}
_PER_SAMPLE = ("motions", "gains", "offsets")


def pack(model: Model) -> tuple[dict[str, Array], dict[str, Any]]:
    """The objects' crops lie end to end in one flat array per kind, and so do the shots' samples."""
    arrays = {"shot_backgrounds": np.stack([stage.background for stage in model.stages])}
    for name in _PER_SAMPLE:
        arrays[f"sample_{name}"] = np.concatenate([getattr(stage, name) for stage in model.stages])
    for name, dtype in _CROPS.items():
        arrays[f"object_{name}s"] = np.concatenate(
            [np.empty(0, dtype), *(getattr(t, name).ravel() for t in model.things)]
        )
    values = {
        "shape": list(model.shape),
        "dtype": model.dtype.str,
        "step": model.step,
        "scale": asdict(model.scale),
        "shots": [
            {"start": s.start, "stop": s.stop, "first_sample": s.first_sample, "samples": len(s.motions)}
            for s in model.stages
        ],
        "objects": [{"box": list(thing.box), "stays": thing.stays.tolist()} for thing in model.things],
    }
    return {name: Array(data) for name, data in arrays.items()}, values


def unpack(record: Record) -> Model:
    """The model that `pack` described."""
    values = record.values["model"]

    def parts(name: str, lengths: list[int]) -> list[np.ndarray]:
        return np.split(np.asarray(record.arrays[name].data), np.cumsum(lengths, dtype=int))[:-1]

    shots, backgrounds = values["shots"], np.asarray(record.arrays["shot_backgrounds"].data)
    samples = (parts(f"sample_{name}", [shot["samples"] for shot in shots]) for name in _PER_SAMPLE)
    stages = tuple(
        Stage(shot["start"], shot["stop"], shot["first_sample"], *arrays)
        for shot, *arrays in zip(shots, backgrounds, *samples, strict=True)
    )
    boxes = [Box(*entry["box"]) for entry in values["objects"]]
    areas = [box.shape[0] * box.shape[1] for box in boxes]
    masks, depths = parts("object_masks", areas), parts("object_depths", areas)
    looks = parts("object_looks", [backgrounds.shape[1] * area for area in areas])
    things = tuple(
        Thing(
            box,
            mask.reshape(box.shape),
            look.reshape(-1, *box.shape),
            depth.reshape(box.shape),
            np.array(entry["stays"]),
        )
        for box, mask, look, depth, entry in zip(boxes, masks, looks, depths, values["objects"], strict=True)
    )
    scale = Scale(**values["scale"] | {"noise": tuple(values["scale"]["noise"])})
    return Model(tuple(values["shape"]), np.dtype(values["dtype"]), values["step"], scale, stages, things)
