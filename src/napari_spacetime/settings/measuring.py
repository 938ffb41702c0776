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

    analysis: Literal["auto", "migration", "area", "beats", "flashes"] = setting(
        "auto",
        "Analysis",
        "Migration is for things that travel, area for a sheet, colony or wound, beats for contractions, and flashes "
        "for ΔF/F. With auto, it is chosen by what most of the labels do.",
        advanced=False,
    )
    signal: Literal["auto", "intensity", "displacement"] = setting(
        "auto",
        "Find beats in",
        "Flashes show in intensity (ΔF/F), and contractions in displacement from rest. "
        "With auto, each label uses the one that it changes by.",
    )
    threshold: float = setting(
        5.0,
        "Beat threshold",
        "How far a beat or flash must rise above rest. Lower it to find fainter ones, and more false ones.",
        unit="× noise",
        low=1,
        high=1000,
    )
    background: float | None = setting(
        None,
        "Background",
        "Taken from the brightness before ΔF/F: the camera's offset, or the level of an empty place. "
        "When unset, it is the offset if the clip's noise shows that clearly, and otherwise 0.",
        unit="grey levels",
        low=-1e9,
        high=1e9,
    )
    baseline_start: int | None = setting(
        None, "Baseline from frame", "The first baseline frame. When unset, it is the clip's first.", low=0, high=1e9
    )
    baseline_stop: int | None = setting(
        None,
        "Baseline up to frame",
        "F0 is the mean of the baseline frames, which end before this one. "
        "When unset, F0 is a curve through all frames at rest, which follows bleaching.",
        low=1,
        high=1e9,
    )
    baseline_seconds: float | None = setting(
        None,
        "Baseline window",
        "Let the resting level follow any change that is slower than this. It must be several times as long as a beat "
        "or flash. It is in frames if the frame rate is not known.",
        unit="s",
        low=1e-6,
        high=1e9,
    )
    polarity: Literal["auto", "brightens", "dims"] = setting(
        "auto", "The dye", "Whether activity brightens or dims it. With auto, the shape of each trace decides."
    )
    surround: float | None = setting(
        None,
        "Surrounding glow",
        "The share of the changes in a ring around each label (neuropil) that is taken from it before ΔF/F. "
        "When unset, it is fitted to each label, unless the labels only do what their rings do.",
        low=0,
        high=2,
    )
    ratio_to: int | None = setting(
        None,
        "Ratio to channel",
        "Find ΔF/F and flashes in the ratio of the clip's channel to this one of its file, counted from 0.",
        low=0,
        high=1000,
    )
    link: bool | None = setting(
        None,
        "Link labels",
        "Track the labels, so that a thing keeps its number from frame to frame. When unset, masks that were made "
        "frame by frame are numbered anew, and tracks are left as they are.",
    )
    steady: bool = setting(
        False,
        "Subtract drift",
        "Take the vibration and drift of the whole view out of velocities and displacements.",
        advanced=False,
    )

    @model_validator(mode="after")
    def _check_baseline(self) -> Self:
        if self.baseline_start is not None and (self.baseline_stop or 0) <= self.baseline_start:
            raise ValueError("The baseline frames need an end, after their start.")
        return self
