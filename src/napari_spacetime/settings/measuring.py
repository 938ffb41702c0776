"""Settings of `rhythm`, `velocity` and `measure`."""

from typing import Literal, Self

from pydantic import model_validator

from napari_spacetime.settings.base import Settings, setting

_BAND_UNIT = "It is in cycles a frame if the frame rate is not known."


class RhythmSettings(Settings):
    """Settings of `rhythm`."""

    min_frequency: float | None = setting(
        None,
        "Lowest frequency",
        f"Slower beats are ignored. When unset, it is the slowest that the clip can show. {_BAND_UNIT}",
        unit="Hz",
        low=0,
        high=1e9,
        advanced=False,
    )
    max_frequency: float | None = setting(
        None,
        "Highest frequency",
        f"Faster beats, such as a lamp's hum, are ignored. When unset, it is half the frame rate. {_BAND_UNIT}",
        unit="Hz",
        low=0,
        high=1e9,
        advanced=False,
    )
    min_amplitude: float = setting(
        0.0,
        "Least amplitude",
        "Fainter beats are ignored. Raise it to leave out tissue that is only shaken by its neighbours.",
        unit="grey levels",
        low=0,
        high=1e9,
    )
    steady: bool = setting(
        True,
        "Steady the clip",
        "First remove what the whole view shares: vibration, drift, lamp flicker and bleaching. "
        "Switch it off if the sample fills the view and moves or flashes as one.",
    )

    @model_validator(mode="after")
    def _check_band(self) -> Self:
        if self.max_frequency is not None and self.max_frequency <= (self.min_frequency or 0):
            raise ValueError("The highest frequency must be above the lowest.")
        return self


class VelocitySettings(Settings):
    """Settings of `velocity`."""

    steady: bool = setting(
        False,
        "Steady the clip",
        "Measure on a clip from which vibration, drift, lamp flicker and bleaching have been removed, "
        "and give that clip and its drift too.",
        advanced=False,
    )
    min_texture: float = setting(
        1.25,
        "Least texture",
        "Places whose squared gradient is under this many times that of noise alone get no velocity. "
        "Nor do those that match nothing in the next frame. 0 gives one everywhere.",
        low=0,
        high=1e6,
    )


class MeasureSettings(Settings):
    """Settings of `measure`."""

    signal: Literal["auto", "intensity", "displacement"] = setting(
        "auto",
        "Find beats in",
        "Flashes show in intensity (ΔF/F), and contractions in displacement from rest. "
        "With auto, each label uses the one that it changes by.",
        advanced=False,
    )
    threshold: float = setting(
        5.0,
        "Beat threshold",
        "How far a beat must rise above rest. Lower it to find fainter beats, and more false ones.",
        unit="× noise",
        low=1,
        high=1000,
        advanced=False,
    )
    baseline_seconds: float | None = setting(
        None,
        "Baseline window",
        "The stretch over which the resting level, such as F0, is taken. It must be several times as long as a beat "
        "or flash. When unset, it is a minute or 200 frames, whichever is longer. It is in frames if the frame rate "
        "is not known.",
        unit="s",
        low=1e-6,
        high=1e9,
    )
    background: float | None = setting(
        None,
        "Background",
        "Taken from the brightness before ΔF/F: the camera's offset, or the level of an empty place. "
        "When unset, it is the offset if the clip's noise shows that clearly, and otherwise 0.",
        unit="grey levels",
        low=-1e9,
        high=1e9,
        advanced=False,
    )
    link: bool | None = setting(
        None,
        "Link labels",
        "Number the labels anew, so that a thing keeps its number from frame to frame, by its overlap. "
        "When unset, this is done if the numbers do not already follow the things, as in masks made frame by frame.",
    )
    steady: bool = setting(
        False,
        "Subtract drift",
        "Take the vibration and slow drift of the whole view out of velocities and displacements.",
    )
