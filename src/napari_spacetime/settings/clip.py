"""Which part of a file the command line works on, and its calibration."""

from typing import Any, Literal

from pydantic import field_validator

from napari_spacetime.settings import quantities
from napari_spacetime.settings.base import Settings, setting

EACH = "each"
"""As a channel or a plane: run every one in turn."""


class ClipSettings(Settings):
    """Which part of a file the command line works on, and its calibration.

    Examples
    --------
    >>> part = ClipSettings.parse(fps="2 s", pixel_size="500 nm", plane="3")
    >>> part.fps, part.pixel_size, part.plane
    (0.5, 0.5, 3)
    """

    fps: float | None = setting(
        None,
        "Frame rate",
        'A rate, or the time between frames, such as "10 min". It replaces the file\'s own.',
        unit="Hz",
        low=1e-9,
        high=1e9,
    )
    pixel_size: float | tuple[float, float] | None = setting(
        None,
        "Pixel size",
        'A size, a length such as "650 nm", or height and width as in "2 x 0.5". It replaces the file\'s own.',
        unit="µm",
    )
    frames: tuple[int, int] | None = setting(
        None, "Frame range", "Only the frames from START up to but not including STOP, counted from 0."
    )
    crop: tuple[int, int, int, int] | None = setting(
        None, "Crop", "Only the rows from TOP up to BOTTOM and the columns from LEFT up to RIGHT."
    )
    downscale: int = setting(1, "Downscale", "Average squares of this many pixels a side first.", low=1, high=64)
    channel: int | str = setting(0, "Channel", 'Its number, counted from 0, or its name; or "each" in turn.')
    plane: int | str | None = setting(
        None, "Plane", 'A plane of a z-stack, the "max" or "mean" of all, or "each" in turn. The middle one when unset.'
    )
    series: int | None = setting(
        None, "Series", "One position or well of a file that has several. Each in turn when unset.", low=0, high=1e6
    )
    time_axis: Literal["z", "c", "files", "first", "last"] | None = setting(
        None,
        "Time axis",
        "What the frames are in a file with no time axis: planes, channels, a folder's files, or an array's axis.",
    )

    @field_validator("fps", mode="before")
    @classmethod
    def _read_rate(cls, value: Any) -> float | None:
        return None if value is None else quantities.frame_rate(value)

    @field_validator("pixel_size", mode="before")
    @classmethod
    def _read_size(cls, value: Any) -> float | tuple[float, float] | None:
        if value is None:
            return None
        height, width = quantities.pixel_size(value)
        return height if height == width else (height, width)

    @field_validator("plane", mode="before")
    @classmethod
    def _read_plane(cls, value: Any) -> int | str | None:
        if value not in (None, "max", "mean", EACH) and not str(value).isdecimal():
            raise ValueError(f"The plane must be a number from 0, “max”, “mean” or “{EACH}”, not {value!r}.")
        return int(value) if str(value).isdecimal() else value
