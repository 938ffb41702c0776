"""A model as the arrays and JSON values of a record."""

from dataclasses import asdict
from typing import Any

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.result import Array, Record
from napari_spacetime.discovery.background.restless import Restless
from napari_spacetime.discovery.images.planes import Photometry
from napari_spacetime.discovery.model.scene import Model, SceneObject, ShotModel

_CROPS = {"masks": ("mask", bool), "looks": ("appearance", np.float32), "depths": ("depth", np.uint16)}
"""By its stored name, the attribute and the type of each of an object's crops."""
_PER_SAMPLE = ("motions", "gains", "offsets")


def pack(model: Model) -> tuple[dict[str, Array], dict[str, Any]]:
    """The objects' crops lie end to end in one flat array per kind, and so do the shots' samples."""
    arrays = {"shot_backgrounds": np.stack([shot.background for shot in model.shots])}
    for i, shot in enumerate(model.shots):
        if shot.restless is not None:
            arrays[f"shot_scatter_{i}"] = shot.restless.scatter
    for name in _PER_SAMPLE:
        arrays[f"sample_{name}"] = np.concatenate([getattr(shot, name) for shot in model.shots])
    for name, (attribute, dtype) in _CROPS.items():
        crops = (getattr(item, attribute).ravel() for item in model.objects)
        arrays[f"object_{name}"] = np.concatenate([np.empty(0, dtype), *crops])
    later = (crop.ravel() for item in model.objects for crop in item.other_appearances.values())
    arrays["object_later_looks"] = np.concatenate([np.empty(0, np.float32), *later])
    values = {
        "shape": list(model.shape),
        "dtype": model.dtype.str,
        "step": model.step,
        "scale": asdict(model.photometry),
        "shots": [
            {
                "start": s.start,
                "stop": s.stop,
                "first_sample": s.first_sample,
                "samples": len(s.motions),
                "shadow": s.shadow.tolist(),
            }
            for s in model.shots
        ],
        "objects": [
            {
                "box": list(item.box),
                "stays": item.stays.tolist(),
                "wobbles": item.wobbles,
                "other_shots": list(map(int, item.other_appearances)),
            }
            for item in model.objects
        ],
    }
    return {name: Array(data) for name, data in arrays.items()}, values


def unpack(record: Record) -> Model:
    """The model that `pack` described."""
    values = record.values["model"]

    def parts(name: str, lengths: list[int]) -> list[np.ndarray]:
        return np.split(np.asarray(record.arrays[name].data), np.cumsum(lengths, dtype=int))[:-1]

    entries, backgrounds = values["shots"], np.asarray(record.arrays["shot_backgrounds"].data)
    motions, gains, offsets = (parts(f"sample_{name}", [entry["samples"] for entry in entries]) for name in _PER_SAMPLE)
    shots = []
    for i, (entry, background) in enumerate(zip(entries, backgrounds, strict=True)):
        shadow = np.array(entry.get("shadow", [1] * len(background)), np.float32)  # version 1 has none
        scatter = record.arrays.get(f"shot_scatter_{i}")
        restless = Restless(np.asarray(scatter.data)) if scatter else None
        times = (entry["start"], entry["stop"], entry["first_sample"])
        shots.append(ShotModel(*times, background, motions[i], gains[i], offsets[i], shadow, restless))
    boxes = [Box(*entry["box"]) for entry in values["objects"]]
    areas = [box.shape[0] * box.shape[1] for box in boxes]
    masks, depths = parts("object_masks", areas), parts("object_depths", areas)
    appearances = parts("object_looks", [backgrounds.shape[1] * area for area in areas])
    starts = [entry.get("other_shots", []) for entry in values["objects"]]  # version 1 has none
    lengths = [backgrounds.shape[1] * area for area, own in zip(areas, starts, strict=True) for _ in own]
    later, objects = iter(parts("object_later_looks", lengths) if lengths else ()), []
    for i, (box, entry) in enumerate(zip(boxes, values["objects"], strict=True)):
        crops = masks[i].reshape(box.shape), appearances[i].reshape(-1, *box.shape), depths[i].reshape(box.shape)
        others = {start: next(later).reshape(-1, *box.shape) for start in starts[i]}
        objects.append(SceneObject(box, *crops, np.array(entry["stays"]), entry.get("wobbles", False), others))
    photometry = Photometry(**values["scale"] | {"noise": tuple(values["scale"]["noise"])})
    return Model(
        tuple(values["shape"]), np.dtype(values["dtype"]), values["step"], photometry, tuple(shots), tuple(objects)
    )
