"""The front page: laboratory samples, what the tools make of them at default settings, and the numbers."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.ndimage import center_of_mass

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.io.showing.reports import report_of
from napari_spacetime.scenes.microscope import BEAT_HERTZ
from scripts.pages import DOCS, IMAGES, fill, table

_HEART_HERTZ = 1.25


def nuclei(scene: scenes.Scene) -> tuple[object, str, str]:
    """A result to draw, what was found, and the truth."""
    grouping = st.group(scene.clip)
    found, cells = st.measure(scene.clip, grouping).summary, range(2, len(scene.names) + 1)
    steps = np.diff([center_of_mass(frame > 1, frame, cells) for frame in scene.truth], axis=0)
    speed = np.median(np.linalg.norm(steps, axis=2).mean(0)) * scene.clip.pixel_size[0] * scene.clip.fps * 60
    text = f"{len(found)} nuclei, at a median of {found.mean_speed.median():.3f} {found.speed_unit.iloc[0]}"
    return grouping, text, f"{len(cells)}, at {speed:.3f}"


def calcium(scene: scenes.Scene) -> tuple[object, str, str]:
    """As `nuclei`."""
    grouping = st.group(scene.clip)
    found = st.measure(scene.clip, grouping).summary
    return grouping, f"{(found.beats > 0).sum()} cells that flash", f"{len(scene.names) - 1}"


def heartbeat(scene: scenes.Scene) -> tuple[object, str, str]:
    """As `nuclei`."""
    grouping = st.group(scene.clip)
    rate = st.measure(scene.clip, grouping).summary.nlargest(1, "area").rate.item()
    return grouping, f"{rate:.2f} beats a second", f"About {_HEART_HERTZ}"


def cilia(scene: scenes.Scene) -> tuple[object, str, str]:
    """As `nuclei`."""
    maps = st.rhythm(scene.clip)
    return maps, f"A median of {np.nanmedian(maps.frequency):.1f} Hz", f"{BEAT_HERTZ:g}"


def main() -> None:
    """Write docs/images/scenes.png and the table of docs/index.md."""
    figure, rows, analyses = Figure((12, 5), layout="constrained"), [], (nuclei, calcium, heartbeat, cilia)
    for analyse, (above, below) in zip(analyses, figure.subplots(2, len(analyses)).T, strict=True):
        scene = scenes.make(analyse.__name__)
        result, *cells = analyse(scene)
        middle = len(scene.stack) // 2
        frame = scene.stack[middle].astype(float)
        grey = colormaps["gray"]((frame - frame.min()) / np.ptp(frame), bytes=True)[..., :3]
        above.imshow(grey)
        below.imshow(report_of(result).draw(middle, grey))
        above.set_title(analyse.__name__)
        above.set_axis_off()
        below.set_axis_off()
        rows.append((f"`{analyse.__name__}`", *cells))
    figure.savefig(IMAGES / "scenes.png", dpi=85)
    fill(DOCS / "index.md", "samples", table(["Sample", "Found at the default settings", "Truth"], rows))
