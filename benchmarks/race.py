"""Speed and accuracy of each tool beside its peers."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import label

import napari_spacetime as st
from benchmarks import peers
from benchmarks.inputs import LARGE, SMALL, Arena, Input, all_scenes, encode, sized
from benchmarks.timing import beside, python, timed
from napari_spacetime.scenes import Scene
from scripts.pages import table

_LIVING = ("nuclei", "calcium")
"""The scenes of single cells, for which the usual tool is a threshold."""
_SCORED_FRAMES = 4
_ARENAS = sized((Arena(600, 480, 640), Arena(200, 1080, 1920)), (Arena(40, 96, 128),))
_SCORED_EVERY = 16
_PEER_FRAMES = 12
"""SciPy's filtering is slow and its time is in proportion to the frames, so it gets only this many."""
_RATE, _SCORE = ",.0f", ".2f"


def energy(seed: int) -> str:
    """The same six channels from the kernel and from SciPy."""
    rows = []
    st.oriented_energy(SMALL["garden"].scene(seed).clip)  # compiles
    for clip in SMALL["garden"], LARGE["garden"]:
        stack = clip.scene(seed).stack
        quick, ours = timed(lambda stack=stack: np.asarray(st.oriented_energy(stack).channels))
        slow, theirs = timed(partial(peers.scipy_energy, stack[:_PEER_FRAMES]))
        ours, theirs = (channels[:, 4 : _PEER_FRAMES - 4, 4:-4, 4:-4] for channels in (ours, theirs))
        difference = np.abs(ours / ours.sum(0) - theirs / theirs.sum(0)).mean()
        rows.append((clip, *beside([len(stack) / quick], [_PEER_FRAMES / slow], [_RATE]), f"{difference:.4f}"))
    return table(["Clip", "Frames/s", "Mean difference of a channel"], rows)


def _full_hd(seed: int) -> Scene:
    """Twenty frames of the large scene, enlarged."""
    scene, size = LARGE["garden"].scene(seed), sized((1920, 1080), (192, 108))
    stack, truth = (
        np.array([cv2.resize(frame, size, interpolation=how) for frame in frames[:20]])
        for frames, how in ((scene.stack, cv2.INTER_LINEAR), (scene.truth, cv2.INTER_NEAREST))
    )
    return Scene(st.Clip(stack), truth, scene.names)


def _regions(method: Callable[[Scene], np.ndarray], scenes: list[Scene]) -> tuple[float, ...]:
    """Frames a second, the mean IoU and the boundary F."""
    figures = []
    for scene in scenes:
        duration, labels = timed(partial(method, scene))
        scored = np.s_[2 :: len(labels) // _SCORED_FRAMES]
        summary = st.score(labels[scored], scene.truth[scored]).summary
        figures.append((duration / len(labels), summary["mean_iou"], summary["f"]))
    pace, *scores = np.mean(figures, 0)
    return 1 / pace, *scores


def grouping(seed: int) -> str:
    """Regions against exact truth."""

    def ours(scene: Scene) -> np.ndarray:
        return np.asarray(st.group(scene.clip).labels)

    methods = {
        "Threshold": lambda scene: peers.otsu(scene.stack),
        "Flow": lambda scene: peers.flow_kmeans(scene.stack, len(scene.names)),
    }
    others = [clip.scene(seed) for clip in all_scenes("grouping") if clip.name not in _LIVING]
    sets = [
        *((f"`{name}`, {Input(name)}", [Input(name).scene(seed)], "Threshold") for name in _LIVING),
        (f"The {len(others)} other samples", others, "Flow"),
        (f"`garden`, {LARGE['garden']}", [LARGE["garden"].scene(seed)], "Flow"),
        ("`garden`, enlarged to 1080p", [_full_hd(seed)], "Flow"),
    ]
    rows = []
    for title, scenes, peer in sets:
        if scenes[0].truth[0].size <= 240 * 320:
            ours(scenes[0])  # compiles
        figures = _regions(ours, scenes), _regions(methods[peer], scenes)
        rows.append((title, peer, *beside(*figures, (_RATE, _SCORE, _SCORE))))
    return table(["Clips", "Peer", "Frames/s", "Mean IoU", "Boundary F"], rows)


def _things(path: Path) -> Iterator[np.ndarray]:
    """Each frame's labels. Which of them are things is left to the scoring, as it is for the peer."""
    labels = st.group(st.open_clip(path)).labels
    return (labels[t] for t in range(len(labels)))


def _sample(method: Callable[[Path], Iterable[np.ndarray]], path: Path) -> list[np.ndarray]:
    """Compute every frame, and keep those that are scored."""
    return [frame for t, frame in enumerate(method(path)) if t % _SCORED_EVERY == _SCORED_EVERY - 1]


def _animal_f1(frames: list[np.ndarray], places: np.ndarray, radius: int) -> float:
    """An animal is found if a label of about its size has its centre. Much smaller or larger labels do not count."""
    found = claimed = 0
    for frame, centres in zip(frames, places.round().astype(int), strict=True):
        areas = np.bincount(frame.ravel())
        plausible = (areas > 2 * radius**2) & (areas < 50 * radius**2)
        found += plausible[np.unique(frame[*centres.T])].sum()
        claimed += plausible.sum()
    return 2 * found / (claimed + places[..., 0].size)


def arena(seed: int) -> str:
    """A fixed camera over animals, from the video file to every frame's labels."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "arena.mp4")
        _sample(_things, encode(Arena(60, *sized((480, 640), (96, 128))).pictures(seed), path))  # compiles
        for clip in _ARENAS:
            path, figures = encode(clip.pictures(seed), Path(folder, f"{clip.height}.mp4")), []
            for method in _things, peers.mog2_parts:
                duration, frames = timed(partial(_sample, method, path))
                places = clip.places(seed)[_SCORED_EVERY - 1 :: _SCORED_EVERY]
                figures.append((clip.frames / duration, _animal_f1(frames, places, clip.radius)))
            rows.append((clip, *beside(*figures, (_RATE, _SCORE))))
    return table(["H.264", "Frames/s", "F1 of animals"], rows)


def _discover(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    found = st.discover(scene.clip)
    return np.asarray(found.visible), np.asarray(found.foreground)


def _discovery_scores(scene: Scene, objects: np.ndarray, moving: np.ndarray) -> tuple[float, float]:
    """The F of the foreground, if the scene has any, and the mean IoU of an object."""
    scored = np.s_[::_SCORED_EVERY]
    found, true = np.asarray(moving[scored]) > 0, scene.foreground[scored]
    pixel_f = 2 * (found & true).sum() / (found.sum() + true.sum()) if true.any() else np.nan
    labels = label(objects[scored])[0] if objects.dtype == bool else objects[scored]
    return pixel_f, st.score(labels, scene.truth[scored], frames=range(len(labels))).tables["labels"].iou.mean()


def discovery(seed: int) -> str:
    """Objects at rest and the foreground against exact truth. The peer's time is that of its foreground alone."""
    rows, small = [], all_scenes("discovery")
    for clip in small:  # compiles
        _discover(clip.scene(seed))
    for title, clips in (f"The {len(small)} samples", small), (f"`room`, {LARGE['room']}", [LARGE["room"]]):
        ours, theirs = [], []
        for scene in (clip.scene(seed) for clip in clips):
            duration, found = timed(partial(_discover, scene))
            ours.append((duration / len(scene.stack), *_discovery_scores(scene, *found)))
            duration, moving = timed(partial(peers.mog2, scene.stack))
            objects = peers.dual_mog2(scene.stack, scene.clip.fps)
            theirs.append((duration / len(scene.stack), *_discovery_scores(scene, objects, moving)))
        figures = [(1 / pace, *scores) for pace, *scores in np.nanmean([ours, theirs], 1)]
        rows.append((title, *beside(*figures, (_RATE, _SCORE, _SCORE))))
    return table(["Clips", "Frames/s", "F of the foreground", "IoU of an object"], rows)


def command(seed: int) -> str:
    """From a video file to saved results, as whole processes."""
    stack = SMALL["room"].scene(seed).stack
    there_and_back = np.concatenate([stack, stack[::-1]] * sized(3, 1))
    with tempfile.TemporaryDirectory() as folder:
        for frames in stack, there_and_back:  # the first run compiles
            video = encode(frames, Path(folder, f"{len(frames)}.mp4"))
            ours = python("-m", "napari_spacetime", "discover", video, "-q", "-o", tempfile.mkdtemp(dir=folder))
        theirs = python("-c", peers.MOG2_SCRIPT, video, tempfile.mkdtemp(dir=folder))
    return (
        f"With its start-up, the `discover` command takes {ours:.1f} s for {len(there_and_back):,} frames of 240 × 320 "
        f"in H.264. An OpenCV script that writes MOG2's masks takes {theirs:.1f} s."
    )


def _follow(stack: np.ndarray, mask: np.ndarray) -> np.ndarray:
    annotation = st.Annotation.empty(stack)
    annotation.labels[0] = mask
    annotation.follow(stack)
    return np.asarray(annotation.labels) > 0


def follow(seed: int) -> str:
    """A true first mask, carried through the clip."""
    rows = []
    for clip, thing in (SMALL["nuclei"], "nucleus 1"), (LARGE["garden"], "walker"):
        scene, figures = clip.scene(seed), []
        truth = scene.truth == scene.names.index(thing) + 1
        for method in _follow, peers.carry_by_flow:
            method(scene.stack[:4], truth[0])  # compiles
            duration, masks = timed(partial(method, scene.stack, truth[0]))
            fits = (masks & truth).sum((1, 2)) / (masks | truth).sum((1, 2)).clip(1)
            figures.append((len(truth) / duration, fits[1:].mean()))
        rows.append((f"`{clip.name}`, {clip}", *beside(*figures, (_RATE, _SCORE))))
    return table(["Clip", "Frames/s", "Mean IoU"], rows)
