"""Speed and accuracy of each tool beside its peers."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import label

import napari_spacetime as st
from benchmarks import peers
from benchmarks.inputs import LARGE, SMALL, Input, all_scenes, encode
from benchmarks.timing import seconds, timed
from napari_spacetime.annotation.shapes import overlap
from napari_spacetime.scenes import Scene
from scripts.pages import table

_PEER_VOXELS = 16 * 240 * 320
"""SciPy filtering is slow and its time is in proportion to the frames, so it gets only the middle of a clip."""
_LIVING = ("nuclei", "calcium")
"""The scenes of single cells, for which the usual tool is a threshold."""
_SCORED_FRAMES = 4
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


def _full_hd(seed: int) -> Scene:
    """Twenty frames of the large scene, enlarged."""
    scene = LARGE["grouping"].scene(seed)
    stack, truth = (
        np.array([cv2.resize(frame, (1920, 1080), interpolation=how) for frame in frames[:20]])
        for frames, how in ((scene.stack, cv2.INTER_LINEAR), (scene.truth, cv2.INTER_NEAREST))
    )
    return Scene(st.Clip(stack), truth, scene.names)


def grouping(seed: int) -> str:
    """Regions against exact truth."""
    ours: dict[str, Method] = {_OURS: lambda stack, scene: st.group(scene.clip).labels}
    flow = ours | {"DIS optical flow, k-means": lambda stack, scene: peers.flow_kmeans(stack, len(scene.names))}
    threshold = flow | {"Otsu's threshold, connected parts": lambda stack, _: peers.otsu(stack)}
    others = [clip.scene(seed) for clip in all_scenes("grouping") if clip.name not in _LIVING]
    sets = [
        *((f"`{name}`, {Input(name)}", [Input(name).scene(seed)], threshold) for name in _LIVING),
        (f"The {len(others)} other scenes of 240 × 320", others, flow),
        (f"`garden`, {LARGE['grouping']}", [LARGE["grouping"].scene(seed)], flow),
        ("`garden`, enlarged to 20 × 1080 × 1920", [_full_hd(seed)], flow),
    ]
    rows = []
    np.asarray(st.group(SMALL["grouping"].scene(seed).clip).labels)  # compiles
    for title, scenes, methods in sets:
        for name, method in methods.items():
            rates, scores = [], []
            for scene in scenes:
                rate, labels, _ = _run(method, scene)
                rates.append(rate)
                scored = np.s_[2 :: len(labels) // _SCORED_FRAMES]
                scores.append(st.score(labels[scored], scene.truth[scored]).summary)
            means = (f"{np.mean([summary[key] for summary in scores]):.2f}" for key in ("mean_iou", "ari", "f"))
            rows.append((title, name, _speed(rates), *means))
    return table(["Clips", "Method", "Frames/s", "Mean IoU", "Adjusted Rand index", "Boundary F"], rows)


def _discover(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    found = st.discover(scene.clip)
    return np.asarray(found.visible), np.asarray(found.foreground)


def discovery(seed: int) -> str:
    """Objects at rest and the foreground against exact truth. A method gives None for what it does not find."""
    methods: dict[str, Callable[[Scene], tuple[Any, Any]]] = {
        _OURS: _discover,
        "One MOG2 model": lambda scene: (None, peers.mog2(scene.stack)),
        "Two MOG2 models": lambda scene: (peers.dual_mog2(scene.stack, scene.clip.fps), None),
    }
    rows, small, scored = [], all_scenes("discovery"), np.s_[::16]
    for clip in small:  # compiles
        _discover(clip.scene(seed))
    sets = {f"{len(small)} scenes of 240 × 320": small, f"`room`, {LARGE['discovery']}": [LARGE["discovery"]]}
    for (title, clips), (name, method) in product(sets.items(), methods.items()):
        rates, pixel_f, ious = [], [], []
        for scene in (clip.scene(seed) for clip in clips):
            duration, (objects, moving) = timed(partial(method, scene), enough=0.5)
            rates.append(len(scene.stack) / duration)
            if moving is not None and scene.foreground.any():
                found, true = np.asarray(moving[scored]) > 0, scene.foreground[scored]
                pixel_f.append(2 * (found & true).sum() / max(found.sum() + true.sum(), 1))
            if objects is not None:
                labels = label(objects[scored])[0] if objects.dtype == bool else objects[scored]
                scores = st.score(labels, scene.truth[scored], frames=range(len(labels)))
                ious += scores.tables["labels"].iou.tolist()
        rows.append((title, name, _speed(rates), *(f"{np.mean(one):.2f}" if one else "–" for one in (pixel_f, ious))))
    return table(["Clips", "Method", "Frames/s", "F of the foreground", "Mean IoU of an object"], rows)


def command(seed: int) -> str:
    """From a video file to saved results, as whole processes."""
    scene = SMALL["discovery"].scene(seed)
    there_and_back = np.concatenate([scene.stack, scene.stack[::-1]] * 3)
    programs = {
        f"{_OURS}: objects, foreground, movers, tables": lambda video: [
            "-m",
            "napari_spacetime",
            "discover",
            video,
            "-o",
        ],
        "An OpenCV script: MOG2 masks as PNG": lambda video: ["-c", peers.MOG2_SCRIPT, video],
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        short, video = (encode(stack, Path(folder, f"{len(stack)}.mp4")) for stack in (scene.stack, there_and_back))
        for name, words in programs.items():
            for clip in (short, video):  # the first run compiles
                program = [sys.executable, *words(clip), tempfile.mkdtemp(dir=folder)]
                duration, _ = timed(partial(subprocess.run, program, check=True, capture_output=True), enough=1e-9)
            rows.append((name, seconds(duration), _speed([len(there_and_back) / duration])))
    return table([f"{len(there_and_back):,} × 240 × 320, H.264", "Time", "Frames/s"], rows)


def _follow(stack: np.ndarray, mask: np.ndarray) -> np.ndarray:
    annotation = st.Annotation.empty(stack)
    annotation.labels[0] = mask
    annotation.follow(stack)
    return np.asarray(annotation.labels) > 0


def follow(seed: int) -> str:
    """A true first mask, carried through the clip."""
    methods, rows = {_OURS: _follow, "Moving the mask by DIS optical flow": peers.carry_by_flow}, []
    for clip, thing in (SMALL["grouping"], "walker"), (Input("nuclei"), "nucleus 1"), (LARGE["grouping"], "walker"):
        scene = clip.scene(seed)
        truth = scene.truth == scene.names.index(thing) + 1
        for name, method in methods.items():
            method(scene.stack[:4], truth[0])  # compiles
            duration, masks = timed(partial(method, scene.stack, truth[0]), enough=0.5)
            fit = np.mean([overlap(mask, true) for mask, true in zip(masks[1:], truth[1:], strict=True)])
            rows.append((f"`{clip.name}`, {clip}: {thing}", name, _speed([len(truth) / duration]), f"{fit:.2f}"))
    return table(["Clip", "Method", "Frames/s", "Mean IoU"], rows)
