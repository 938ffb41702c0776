"""Settings of `discover`."""

from napari_spacetime.settings.base import Settings, setting


class DiscoverySettings(Settings):
    """Settings of `discover`."""

    stable_seconds: float | None = setting(
        None,
        "Time at rest",
        "How long a thing must lie still to count as an object. Raise it to ignore people who pause, lower it to "
        "catch short stays. When unset it is 4 s, but at least one frame and at most a quarter of the clip.",
        unit="s",
        low=1e-6,
        high=1e8,
        advanced=False,
    )
    min_size: float | None = setting(
        None,
        "Smallest object",
        "Objects with less area than a square of this side are ignored. When unset it is 7 to 12, by the frame's size.",
        unit="px",
        low=1,
        high=8192,
        advanced=False,
    )
    sensitivity: float = setting(
        1.0,
        "Sensitivity",
        "Raise it to find objects that barely differ from their background, lower it if faint changes become objects.",
        low=0.1,
        high=10,
    )
    steady_camera: bool = setting(
        True, "Cancel shake", "Align the frames before comparing them, so that shake and drift are not changes."
    )
    steady_light: bool = setting(
        True,
        "Cancel lighting",
        "Even out exposure, lamps, soft shadows and bleaching. Turn it off if broad, soft glows are what you look for.",
    )
