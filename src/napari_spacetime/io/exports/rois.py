"""Labels as outlines for Fiji's ROI Manager."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.exports.frames import each_frame

_MOVE, _LINE, _CLOSE = 0, 1, 4  # steps of a path, as Java's PathIterator numbers them
_MOST_CORNERS = 2**15 - 1  # of a polygon, in every version of the format


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """Closed (n, 2) paths of (y, x) along the edges of a mask's pixels, whose top left corners are whole numbers."""
    from skimage.measure import find_contours

    paths = []
    for contour in find_contours(np.pad(mask, 1), 0.5):
        # Its points are the middles of pixel edges, and two in a row share the corner that has a half in both axes.
        here, after = contour[:-1], contour[1:]
        corners = np.where(here % 1 != 0, here, np.where(after % 1 != 0, after, (here + after) / 2)) - 0.5
        turns = (np.sign(corners - np.roll(corners, 1, 0)) != np.sign(np.roll(corners, -1, 0) - corners)).any(1)
        paths.append(corners[turns].astype(int))
    return paths


def _position(frame: int | None, geometry: Geometry) -> dict[str, Any]:
    """ImageJ takes a plain position for the plane if there are planes, and otherwise for the frame."""
    plane = geometry.source.plane if geometry.source else None
    if frame is None or plane is None:
        return {"position": frame}
    return {"t": frame, "z": None if isinstance(plane, str) else plane}  # a projection's outlines hold in every plane


def _rois(picture: np.ndarray, frame: int | None, geometry: Geometry) -> Iterator[Any]:
    from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi
    from scipy.ndimage import find_objects

    from napari_spacetime.measuring.traces.labels import number_pixels

    present, places = number_pixels(picture)
    for place, (label, box) in enumerate(zip(present, find_objects(places + 1), strict=True)):
        corner = np.array([box[0].start, box[1].start])
        paths = [
            ((path + corner) * geometry.downscale + geometry.origin[1:])[:, ::-1]
            for path in outlines(places[box] == place)
        ]
        name = f"label {label:.0f}" + ("" if frame is None else f" frame {frame}")
        roi = ImagejRoi.frompoints(np.concatenate(paths), name=name, **_position(frame, geometry))
        roi.roitype, roi.options = ROI_TYPE.POLYGON, ROI_OPTIONS.NONE
        roi.right, roi.bottom = roi.right - 1, roi.bottom - 1
        if len(paths) > 1 or len(paths[0]) > _MOST_CORNERS:  # pieces and holes make a composite shape
            steps = [np.r_[np.c_[[_MOVE] + [_LINE] * (len(path) - 1), path].ravel(), _CLOSE] for path in paths]
            roi.roitype, roi.n_coordinates, roi.integer_coordinates = ROI_TYPE.RECT, 0, None
            roi.multi_coordinates = np.concatenate(steps).astype(np.float32)
            roi.shape_roi_size = len(roi.multi_coordinates)
        yield roi


def export_rois(labels: Volume, path: str | os.PathLike[str], geometry: Geometry, progress: Progress = silent) -> Path:
    """Write a ZIP with an outline of each label in each frame, in the frames and pixels of the source.

    The outlines of (y, x) labels hold in every frame.
    """
    from roifile import roiwrite

    if len(labels.shape) == 2:
        rois = _rois(fetch(labels), None, geometry)
    else:
        frames = each_frame(labels, None, progress)
        rois = (roi for t, picture in frames for roi in _rois(picture, t + geometry.origin[0], geometry))
    with replacing_file(path) as draft:
        roiwrite(draft, rois, mode="w")
    return Path(path)
