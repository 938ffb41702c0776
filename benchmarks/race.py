"""Speed and accuracy of each tool beside its peers."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.ndimage import label

import napari_spacetime as st
from benchmarks import peers
from benchmarks.inputs import LARGE, SMALL, Input, all_scenes
from benchmarks.timing import timed
from napari_spacetime.scenes import Scene
from scripts.pages import table

_PEER_VOXELS = 16 * 240 * 320
"""SciPy filtering is slow and its time is in proportion to the frames, so it gets only the middle of a clip."""
_OURS = "**Spacetime**"

Method = Callable[[np.ndarray, Scene], np.ndarray]


def _run(method: Method, scene: Scene, shorten: bool = False) -> tuple[float, np.ndarray, slice]:
    """Frames a second, the output, and the frames that it covers."""
    frames = len(scene.stack)
    length = min(max(_PEER_VOXELS // scene.truth[0].size, 10), frames) if shorten else frames
    part = slice((frames - length) // 2, (frames + length) // 2)
    duration, output = timed(lambda: np.asarray(method(scene.stack[part], scene)), enough=0.5)
    return length / duration, output, part


def _speed(rates: list[float]) -> str:
    return f"{len(rates) / sum(1 / rate for rate in rates):,.0f}"


def energy(seed: int) -> str:
    """The same six channels from the kernel and from SciPy."""
    rows = []
    st.oriented_energy(SMALL["grouping"].scene(seed).clip)  # compiles
    for clip in (SMALL["grouping"], LARGE["grouping"]):
        rate, ours, _ = _run(lambda stack, _: st.oriented_energy(stack).channels, clip.scene(seed))
        slow, theirs, part = _run(lambda stack, _: peers.scipy_energy(stack), clip.scene(seed), shorten=True)
        ours, theirs = (channels[:, 4:-4, 4:-4, 4:-4] for channels in (ours[:, part], theirs))
        difference = np.abs(ours / ours.sum(0) - theirs / theirs.sum(0)).mean()
        rows.append((clip, _speed([rate]), f"{slow:.1f}", f"{rate / slow:.0f}", f"{difference:.4f}"))
    return table(
        ["Clip", "Spacetime, frames/s", "SciPy, frames/s", "Times faster", "Mean difference of a channel"], rows
    )


def _sets(tool: str) -> Iterator[tuple[str, list[Input]]]:
    small = all_scenes(tool)
    yield f"{len(small)} scenes of 240 × 320", small
    yield str(LARGE[tool]), [LARGE[tool]]


def grouping(seed: int) -> str:
    """Regions against exact truth."""
    methods: dict[str, Method] = {
        _OURS: lambda stack, _: st.group(stack).labels,
        'Spacetime, `preset="paper"`': lambda stack, _: st.group(stack, preset="paper").labels,
        "DIS optical flow, k-means": lambda stack, scene: peers.flow_kmeans(stack, len(scene.names)),
        "SciPy energies, SLIC": lambda stack, scene: peers.energy_slic(stack, len(scene.names)),
    }
    rows = []
    for preset in ("auto", "paper"):  # compiles
        st.group(SMALL["grouping"].scene(seed).stack[:10], preset=preset)
    for title, clips in _sets("grouping"):
        for name, method in methods.items():
            rates, scores = [], []
            for scene in (clip.scene(seed) for clip in clips):
                rate, labels, part = _run(method, scene, shorten="SLIC" in name or "paper" in name)
                rates.append(rate)
                scores.append(st.score(labels, scene.truth[part]).summary)
            index, f = ([summary[key] for summary in scores] for key in ("ari", "f"))
            rows.append((title, name, _speed(rates), f"{np.mean(index):.2f}", f"{min(index):.2f}", f"{np.mean(f):.2f}"))
    return table(["Clips", "Method", "Frames/s", "Adjusted Rand index", "Its worst", "Boundary F"], rows)


def discovery(seed: int) -> str:
    """Objects at rest against exact truth."""
    methods: dict[str, tuple[Method, Callable[[np.ndarray], np.ndarray]]] = {
        _OURS: (lambda stack, scene: st.discover(stack, fps=scene.clip.fps).visible, np.asarray),
        "Dual MOG2": (lambda stack, scene: peers.dual_mog2(stack, scene.clip.fps), lambda mask: label(mask)[0]),
    }
    rows = []
    st.discover(SMALL["discovery"].scene(seed).clip).visible[0]  # compiles
    for title, clips in _sets("discovery"):
        for name, (method, to_labels) in methods.items():
            rates, pixel_f, ious = [], [], []
            for scene in (clip.scene(seed) for clip in clips):
                rate, output, _ = _run(method, scene)
                labels, truth = to_labels(output[::8]), scene.truth[::8]
                rates.append(rate)
                pixel_f.append(2 * ((labels > 0) & (truth > 0)).sum() / ((labels > 0).sum() + (truth > 0).sum()))
                ious += st.score(labels, truth, frames=range(len(truth))).tables["labels"].iou.tolist()
            rows.append((title, name, _speed(rates), f"{np.mean(pixel_f):.2f}", f"{np.mean(ious):.2f}"))
    return table(["Clips", "Method", "Frames/s", "F of pixels at rest", "Mean IoU of an object"], rows)
