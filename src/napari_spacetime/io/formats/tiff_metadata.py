"""Calibration, time stamps and channel names, wherever the writers of TIFF files put them."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats import scanimage
from napari_spacetime.io.formats.stack import calibration
from napari_spacetime.settings.quantities import length_unit, seconds_in

Described = tuple[Geometry, tuple[str, ...]]
"""The calibration, and the names of the channels."""

_MICROMANAGER_TAG = 51123
_UNKNOWN = (None, None)
POLYNOMIALS = (0, 1, 2, 3)
"""ImageJ's numbers for the calibration functions of degrees 1 to 4."""
_SIGNED = [-(2**15), 1]
"""The coefficients by which ImageJ keeps signed 16-bit values in unsigned pictures."""


def ome_text(file: tifffile.TiffFile) -> str | None:
    """Find a file's OME-XML, which may be in a companion file beside it."""
    text = file.ome_metadata
    pointer = ElementTree.fromstring(text).find("{*}BinaryOnly") if text and "BinaryOnly" in text else None
    if pointer is None:
        return text
    companion = Path(file.filehandle.dirname) / PureWindowsPath(pointer.attrib["MetadataFile"]).name
    if not companion.is_file():
        raise SpacetimeError(
            f"{file.filename} does not say which pictures are channels, planes or frames; "
            f"put {companion.name}, which does, beside it."
        )
    if companion.suffix.lower() in (".ome", ".xml"):
        return ElementTree.tostring(ElementTree.parse(companion).getroot(), "unicode")
    with tifffile.TiffFile(companion) as other:
        return other.ome_metadata


def ome_file_names(path: Path) -> set[str]:
    """List the files of the OME-TIFF set that a file belongs to: none, if it is of no set or cannot be read."""
    with suppress(Exception), tifffile.TiffFile(path) as file:
        return {uuid.attrib["FileName"] for uuid in ElementTree.fromstring(ome_text(file) or "").findall(".//{*}UUID")}
    return set()


def of_ome(image: ElementTree.Element) -> tuple[Geometry, tuple[str, ...], dict[int, float]]:
    """Read an OME Image element: the planned calibration, the channels' names, and each frame's measured seconds.

    The times are those of the channel and plane that have most.
    """
    (pixels,) = image.findall("{*}Pixels")
    height, width = ((pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "µm")) for a in "YX")
    geometry = calibration((pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")), height, width)
    stamps: dict[tuple[str | None, str | None], dict[int, float]] = {}
    for plane in pixels.findall("{*}Plane"):
        if plane.get("DeltaT") and (unit := seconds_in(plane.get("DeltaTUnit", "s"))):
            run = stamps.setdefault((plane.get("TheC"), plane.get("TheZ")), {})
            run[int(plane.get("TheT", 0))] = float(plane.attrib["DeltaT"]) * unit
    channels = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return geometry, channels, max(stamps.values(), key=len, default={})


def of_writer(file: tifffile.TiffFile) -> Described:
    """Read what a writer other than OME's states. A plain TIFF's resolution is for printing, and does not count."""
    first = file.pages.first
    if file.is_lsm:
        notes = file.lsm_metadata or {}
        height, width = ((notes.get(f"VoxelSize{axis}"), "m") for axis in "YX")
        geometry = calibration((notes.get("TimeIntervall"), "s"), height, width)
        stamps, names = notes.get("TimeStamps", ()), notes.get("ChannelColors", {}).get("ColorNames", ())
        return geometry.with_times(stamps) if len(stamps) == notes.get("DimensionTime") else geometry, tuple(names)
    if file.is_stk:
        notes = file.stk_metadata or {}
        unit = notes.get("CalibrationUnits") if notes.get("SpatialCalibration") else None
        geometry = calibration(_UNKNOWN, (notes.get("YCalibration"), unit), (notes.get("XCalibration"), unit))
        if notes.get("DatetimeCreated") is None or np.all(notes["ZDistance"]):
            return geometry, ()
        return geometry.with_times(clock_seconds(notes["DatetimeCreated"]), resolution=1e-3), ()
    if file.is_metaseries:
        notes = (file.metaseries_metadata or {}).get("PlaneInfo", {})
        unit = notes.get("spatial-calibration-units") if notes.get("spatial-calibration-state") else None
        return calibration(_UNKNOWN, *((notes.get(f"spatial-calibration-{axis}"), unit) for axis in "yx")), ()
    if file.is_scanimage:
        notes = scanimage.settings_of(file)
        # Without the objective's magnification, the resolution is only that of the screen.
        sides = _pixel_sides(first, None, None) if "objectiveResolution" in notes else (_UNKNOWN, _UNKNOWN)
        return calibration((scanimage.frame_interval(notes), "s"), *sides), ()
    notes = file.imagej_metadata or {}  # its `fps` is only how fast ImageJ animates
    sides = _pixel_sides(first, notes.get("yunit", notes["unit"]), notes["unit"]) if "unit" in notes else [_UNKNOWN] * 2
    geometry = calibration((notes.get("finterval"), notes.get("tunit", "s")), *sides)
    if size := micromanager_tag(first).get("PixelSizeUm"):
        geometry = replace(calibration(_UNKNOWN, (size, "µm"), (size, "µm")), fps=geometry.fps)
    return geometry, ()


def _pixel_sides(page: Any, y_unit: Any, x_unit: Any) -> list[tuple[Any, Any]]:
    """A resolution that says that it is per centimetre is, whatever unit ImageJ is told to show."""
    if page.resolutionunit == tifffile.RESUNIT.CENTIMETER and (x_unit is None or length_unit(x_unit)):
        return [(1e4 / value if value else None, "µm") for value in page.resolution[::-1]]
    if "XResolution" not in page.tags:
        return [_UNKNOWN] * 2
    pairs = zip(page.resolution[::-1], (y_unit, x_unit), strict=True)
    return [(1 / value if value else None, unit) for value, unit in pairs]


def of_picture(path: Path) -> Described:
    """Read the calibration of one TIFF in a folder."""
    with tifffile.TiffFile(path) as file:
        image = ElementTree.fromstring(file.ome_metadata).find("{*}Image") if file.ome_metadata else None
        return of_writer(file) if image is None else of_ome(image)[:2]


def micromanager_tag(page: Any) -> dict[str, Any]:
    """Read what Micro-Manager notes about one picture. Empty for other writers' pictures."""
    notes = page.tags.valueof(_MICROMANAGER_TAG)
    if notes is None and page.is_imagej and "IJMetadata" in page.tags:  # when each picture is a file
        with suppress(ValueError):
            notes = json.loads(page.tags["IJMetadata"].value.get("Info", ""))
    return notes if isinstance(notes, dict) else {}


def page_seconds(page: Any) -> float | None:
    """Read the time stamp that Micro-Manager, ScanImage, MetaMorph or Hamamatsu's software gives a picture."""
    page = page.aspage()
    with suppress(KeyError, ValueError):
        if stamp := re.search(r"(?:frameTimestamps_sec|Time_From_Start) = ([\d.:]+)", page.description):
            return sum(float(part) * 60**i for i, part in enumerate(reversed(stamp[1].split(":"))))
        if stamp := re.search(r'"acquisition-time-local" type="time" value="([^".]+)\.?(\d*)"', page.description):
            moment = datetime.strptime(stamp[1], "%Y%m%d %H:%M:%S")
            return (moment - datetime(1970, 1, 1)).total_seconds() + int(stamp[2] or 0) / 1000
        return float(micromanager_tag(page)["ElapsedTime-ms"]) / 1000
    return None


def clock_seconds(moments: np.ndarray) -> np.ndarray:
    """Turn dates into seconds since the first."""
    return (moments - moments.flat[0]) / np.timedelta64(1, "s")


def true_values(file: tifffile.TiffFile) -> np.ndarray | None:
    """What each stored value stands for, if ImageJ calibrated them: int16 in a signed picture, or else float32."""
    notes, page = file.imagej_metadata or {}, file.pages.first
    if notes.get("cf") not in POLYNOMIALS or page.dtype not in (np.uint8, np.uint16) or page.samplesperpixel > 1:
        return None
    terms = [notes.get(f"c{power}", 0) for power in range(int(notes["cf"]) + 2)]
    if not any(terms[1:]) or terms == [0, 1]:
        return None
    values = np.polynomial.polynomial.polyval(np.arange(256**page.dtype.itemsize), terms)
    return values.clip(0 if notes.get("zeroclip") else None).astype(np.int16 if terms == _SIGNED else np.float32)


def palette(file: tifffile.TiffFile) -> np.ndarray | None:
    """Find the 8-bit colours, or grey levels, of a picture whose values are only indices.

    A microscope's file holds measurements, and its palette is only a way to show them; so is any palette that gets
    steadily brighter.
    """
    page = file.pages.first
    measured = file.is_imagej or file.is_lsm or file.is_stk or page.is_ome or page.dtype != np.uint8
    if measured or page.photometric != tifffile.PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    colours = page.colormap.T.astype(int)
    if (np.diff(colours.sum(1)) > 0).all():
        return None
    colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    return colours if np.ptp(colours, axis=1).any() else colours[:, 0]
