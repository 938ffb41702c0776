"""Settings of `discover`."""

from typing import Any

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
    min_area: float | None = setting(
        None,
        "Smallest object",
        "Objects with fewer pixels are ignored. When unset it is 49 to 144, by the frame's size.",
        unit="px²",
        low=1,
        high=8192**2,
        advanced=False,
    )
    sensitivity: float = setting(
        1.0,
        "Sensitivity",
        "Raise it to find objects that barely differ from their background, lower it if faint changes become objects.",
        low=0.1,
        high=10,
    )
    ignore_ripples: bool = setting(
        True,
        "Ignore ripples",
        "Take places that always ripple or sway, such as water and leaves, for background. Turn it off to keep them in "
        "the foreground, as for cilia or a dense swarm.",
    )
    steady_camera: bool = setting(
        True, "Cancel shake", "Align the frames before comparing them, so that shake and drift are not changes."
    )
    steady_light: bool = setting(
        True,
        "Cancel lighting",
        "Even out exposure, lamps, soft shadows and bleaching. Turn it off if broad, soft glows are what you look for.",
    )


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Settings from a file under their present names. In version 1, `min_size` was the side of a square."""
    side = stored.get("min_size")
    if not isinstance(side, int | float) or side < 0 or "min_area" in stored:
        return stored
    return {name: value for name, value in stored.items() if name != "min_size"} | {"min_area": side * side}
