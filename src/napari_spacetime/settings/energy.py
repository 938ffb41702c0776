"""Settings of `oriented_energy`."""

from napari_spacetime.settings.base import Settings, setting

CHANNELS = ("left", "right", "up", "down", "static", "flicker")
"""The six energies, in order. Right is +x and down is +y."""


class EnergySettings(Settings):
    """Settings of `oriented_energy`."""

    smoothing: float = setting(
        0.0,
        "Smoothing",
        "Width (sigma) of the blur on the energies. Raise it for calmer maps, lower it for sharper borders.",
        unit="px",
        low=0,
        high=64,
        advanced=False,
    )
    scale: int = setting(
        1,
        "Spatial scale",
        "Size of the structure that the filters see, and the speed that they are tuned to in pixels a frame. "
        "Raise it for fast motion or coarse texture.",
        unit="px",
        low=1,
        high=16,
        advanced=False,
    )
    noise_floor: float | None = setting(
        None,
        "Noise floor",
        "Standard deviation of the camera's noise. Structure fainter than this fades to zero in all channels. "
        "Measured from the clip when unset.",
        unit="grey levels",
        low=0,
        high=1e9,
    )
