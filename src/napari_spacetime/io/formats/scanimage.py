"""ScanImage's TIFFs, whose pages go through channels, the frames of a plane, planes and flyback, then volumes."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from napari_spacetime.io.formats.grid import Place


def settings_of(file: Any) -> dict[str, Any]:
    """The settings of the acquisition, without the prefix "SI.". Empty for other writers' files."""
    settings = (file.is_scanimage and file.scanimage_metadata) or {}
    return {name.removeprefix("SI."): value for name, value in settings.get("FrameData", {}).items()}


def frame_interval(settings: dict[str, Any]) -> float | None:
    """The seconds between the stored frames of one plane."""
    planes, repeats, _ = _volume(settings)
    if planes > 1 and repeats == 1 and (rate := settings.get("hRoiManager.scanVolumeRate")):
        return float(1 / rate)
    rate = settings.get("hRoiManager.scanFrameRate")
    return _averaged(settings) / rate if rate else None


def places(settings: dict[str, Any], first_page: Any) -> Iterator[Place | None]:
    """The place of each page, without end, and None for flyback. A file may start anywhere in a volume.

    A slow stack takes all the frames of a plane before it moves on, so each of its planes is a series.
    """
    planes, repeats, flyback = _volume(settings)
    channels, frames = np.size(settings.get("hChannels.channelSave", 1)), planes * repeats + flyback
    number = re.search(r"frameNumberAcquisition = (\d{1,15})", first_page.description)
    first = (int(number[1]) - 1) // _averaged(settings) % frames if number else 0
    is_slow = planes > 1 and repeats > 1 and not settings.get("hFastZ.enable")
    for page in count(first * channels):
        frame, c = divmod(page, channels)
        volume, within = divmod(frame, frames)
        z, repeat = divmod(within, repeats)
        t = volume * repeats + repeat
        yield None if z >= planes else Place(f"plane {z}", t, c) if is_slow else Place("", t, c, z)


def _averaged(settings: dict[str, Any]) -> int:
    """How many scanned frames make one stored frame."""
    return max(int(settings.get("hScan2D.logAverageFactor", 1)), 1)


def _volume(settings: dict[str, Any]) -> tuple[int, int, int]:
    """The planes of a volume, the stored frames of each, and the frames of flyback after the last."""
    planes = int(settings.get("hStackManager.actualNumSlices") or settings.get("hStackManager.numSlices") or 1)
    scanned = settings.get("hStackManager.framesPerSlice", 1)
    if planes <= 1 or not settings.get("hStackManager.enable", True):
        return 1, 1, 0
    is_fast = settings.get("hFastZ.enable")
    whole = (
        settings.get("hStackManager.numFramesPerVolumeWithFlyback") or settings.get("hFastZ.numFramesPerVolume") or 0
    )
    if is_fast and not (np.isfinite(scanned) and (not whole or planes * scanned <= whole)):
        scanned = 1  # the setting was left over from another mode
    if not np.isfinite(scanned):  # the scan never left its first plane
        return 1, 1, 0
    flyback = max(int(whole - planes * scanned), 0) if is_fast or scanned <= 1 else 0
    return planes, max(int(scanned) // _averaged(settings), 1), flyback // _averaged(settings)
