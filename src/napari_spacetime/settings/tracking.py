"""Settings of tracking."""

from napari_spacetime.settings.base import Settings, setting


class TrackingSettings(Settings):
    """Settings of `track`."""

    count: int | None = setting(
        None,
        "Number of animals",
        "If the same few things are in view throughout, their number. Each then has one track from the first frame to "
        "the last, nothing divides, and surplus masks are dropped. Leave it unset for cells.",
        low=1,
        high=5000,
        advanced=False,
    )
    link: bool | None = setting(
        None,
        "Link anew",
        "Ignore the masks' own numbers. When unset, masks whose numbers already follow the things keep them.",
    )
