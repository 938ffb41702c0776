"""Fitting the constants of tracking, merging and borders, with the network as it is."""

from collections.abc import Callable, Sequence
from unittest import mock

import numpy as np
from sklearn.metrics import adjusted_rand_score

import napari_spacetime as st
from napari_spacetime import scenes
from napari_spacetime.core.clip import as_clip
from napari_spacetime.core.lanes import LANES
from napari_spacetime.core.progress import silent
from napari_spacetime.grouping import survey
from napari_spacetime.grouping.filtering import filter_window, frames_needed
from napari_spacetime.grouping.fitted import CONSTANTS
from napari_spacetime.grouping.footage import read_footage
from napari_spacetime.grouping.plan import make_plan
from napari_spacetime.grouping.things.classes import classify_pixels, score_pixels
from napari_spacetime.grouping.things.detection import detect
from napari_spacetime.grouping.things.joining import join_tracklets
from napari_spacetime.grouping.things.tracking import Tracker
from napari_spacetime.settings.grouping import GroupingSettings
from scripts.fit_grouping.real import Recording
from scripts.fit_grouping.scores import scores

THING_STAGES = ("decision", "tracking", "joining")
_STEP = 0.35
"""The standard deviation of the logarithm of a change."""
_LEAST_GAIN = 0.001
"""A change that gains less is as likely to be chance."""
_SCENES = ("garden", "cilia", "currents", "turntable", "three_structures")


def search(stages: Sequence[str], objective: Callable[[], float], trials: int, report: Callable[[str], None]) -> None:
    """Change a few of the stages' `CONSTANTS` at a time, and keep each change that raises the objective."""
    rng, names = np.random.default_rng(0), [(stage, name) for stage in stages for name in CONSTANTS[stage]]
    best = objective()
    report(f"{', '.join(stages)}: {best:.4f} at first")
    for trial in range(trials):
        chosen = [names[k] for k in rng.choice(len(names), 1 + len(names) // 12, replace=False)]
        before = [CONSTANTS[stage][name] for stage, name in chosen]
        for stage, name in chosen:
            CONSTANTS[stage][name] = float(f"{CONSTANTS[stage][name] * np.exp(rng.normal(0, _STEP)):.3g}")
        if (score := objective()) > best + _LEAST_GAIN:
            best = score
            report(f"trial {trial + 1}: {best:.4f}")
        else:
            for (stage, name), value in zip(chosen, before, strict=True):
                CONSTANTS[stage][name] = value


def grouped_scores(recording: Recording) -> dict[str, float]:
    """The scores of `group` at its defaults."""
    found = st.group(recording.arrays["stack"])
    return scores(recording, np.asarray(found.labels), np.r_[False, found.regions.alive])


def _mean(rows: Sequence[dict[str, float]]) -> float:
    """Each kind of score counts alike, however many clips have it."""
    names = {name for row in rows for name in row}
    return float(np.mean([np.mean([row[name] for row in rows if name in row]) for name in names]))


def things_objective(recordings: Sequence[Recording]) -> Callable[[], float]:
    """The mean score of the things alone. The network sees each clip once, and only what follows it is run again."""
    replays = []
    for recording in recordings:
        plan, clip, _ = make_plan(as_clip(recording.arrays["stack"]), GroupingSettings.parse())
        if plan.shape[0] < len(recording.arrays["stack"]) or recording.meaning in ("textures", "tissue"):
            continue
        footage, windows = read_footage(plan, clip, silent), []
        for frames in map(plan.frames, plan.windows):
            filtered = filter_window(plan, clip.data[slice(*frames_needed(plan, frames))], frames)
            windows.append((*score_pixels(footage, filtered), filtered.flows, plan.noise))
        replays.append((recording, plan.shape, footage.ground, windows))
    return lambda: _mean([_things_scores(*arguments) for arguments in replays])


def _things_scores(recording: Recording, shape: tuple, ground: np.ndarray, windows: list[tuple]) -> dict[str, float]:
    tracker, frames = Tracker(shape[1:]), []
    for kept, scored, flows, noise in windows:
        values = np.zeros((*flows.shape[2:4], LANES), np.float32)
        smoothed = kept.copy()
        for classes, odds, flow in zip(
            classify_pixels(smoothed, scored, flows, noise), smoothed, flows[0], strict=True
        ):
            things = detect(classes[: shape[1], : shape[2]], odds, flow, values)
            frames.append((things.pixels, tracker.step(things, ground[max(len(frames) - 1, 0)])))
    tree, kept = join_tracklets(tracker.found, GroupingSettings.parse().resolved().min_size)
    lookup, labels = (tree.cut(len(kept), 0.5) + 1) * kept, np.zeros(shape, np.int32)
    for frame, (pixels, tracklets) in zip(labels, frames, strict=True):
        frame.put(pixels, lookup[tracklets])
    return scores(recording, labels, np.arange(labels.max() + 1) > 0)


def fields_objective(recordings: Sequence[Recording]) -> Callable[[], float]:
    """The mean score on generated scenes and real mosaics, whose pixels are classified only once."""
    drawn = [scenes.make(name, seed=seed, size=0.7, frames=20) for seed, name in enumerate(2 * _SCENES)]
    mosaics = [recording for recording in recordings if recording.meaning == "textures"]
    known: dict[tuple, tuple] = {}

    def remembered(footage, filtered, score=survey.score_pixels) -> tuple:
        key = (footage.plan.levels.offset, footage.plan.noise, filtered.frames)
        if key not in known:
            known[key] = score(footage, filtered)
        return known[key][0].copy(), known[key][1]

    def objective() -> float:
        with mock.patch.object(survey, "score_pixels", remembered):
            labellings = ((np.asarray(st.group(scene.clip).labels), scene.truth) for scene in drawn)
            rows = [{"ARI": adjusted_rand_score(a.ravel()[::7], b.ravel()[::7])} for a, b in labellings]
            return _mean(rows + [grouped_scores(recording) for recording in mosaics])

    return objective
