"""What a user would put together from standard libraries instead."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage as ndi
from skimage.exposure import rescale_intensity
from sklearn.cluster import KMeans

from napari_spacetime.core.clip import to_grey
from napari_spacetime.signals.energy.filters import G2_GAIN, H2_GAIN, taps

_PLANES = [(0, 1, 0, -1), (1, 1, 0, 1), (2, 1, -1, 0), (3, 1, 1, 0), (4, 1, 0, 0), (5, 0, 0, 1), (5, 0, 1, 0)]
"""A channel and the (t, y, x) normal of a frequency plane. Flicker is the mean of two."""


def scipy_energy(stack: np.ndarray) -> np.ndarray:
    """The six channels from separable SciPy filters, steered by a matrix product."""
    grey = to_grey(stack, float(stack[0].mean()))
    owners, directions = [], []
    for (channel, *normal), angle in product(_PLANES, np.pi * np.arange(3) / 3):
        owners.append(channel)
        directions.append((np.cos(angle), np.sin(angle)) @ np.linalg.svd([normal])[2][1:])
    pooling = np.equal.outer(range(6), owners).astype(np.float32)
    pooling *= 3 / pooling.sum(1, keepdims=True)
    energy = np.zeros((6, *grey.shape), np.float32)
    for gain, kernels in ((G2_GAIN, taps()[:3]), (H2_GAIN, taps()[[0, 1, 3, 4]])):
        order, responses, weights = len(kernels) - 1, [], []
        for t in range(order + 1):
            in_time = ndi.correlate1d(grey, kernels[t], 0, mode="nearest")
            for y in range(order + 1 - t):
                x = order - t - y
                responses.append(ndi.correlate1d(ndi.correlate1d(in_time, kernels[y], 1), kernels[x], 2))
                ways = math.comb(order, t) * math.comb(order - t, y)
                weights.append(gain * ways * np.power(directions, (t, y, x)).prod(1))
        steering = np.array(weights, np.float32).T
        for frame in range(len(grey)):
            steered = np.tensordot(steering, [response[frame] for response in responses], 1)
            energy[:, frame] += np.tensordot(pooling, steered * steered, 1)
    total = energy.sum(0)
    return energy / (total + 1e-4 * total.mean())


def _bytes(stack: np.ndarray) -> np.ndarray:
    """OpenCV wants eight bits."""
    return stack if stack.dtype == np.uint8 else rescale_intensity(stack, out_range=np.uint8)


def _flows(stack: np.ndarray, backwards: bool = False) -> Iterator[np.ndarray]:
    """OpenCV's DIS optical flow as (dx, dy), from each frame to the next or from the next back to it."""
    method = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    grey = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.ndim == 3 else frame for frame in _bytes(stack))
    return (method.calc(*(pair[::-1] if backwards else pair), None) for pair in pairwise(grey))


def carry_by_flow(stack: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The first frame's labels, each moved along the flow from each frame to the next."""
    places, numbers = np.moveaxis(np.indices(labels.shape, np.float32)[::-1], 0, -1), np.unique(labels)
    shares, frames = [np.float32(labels == number) for number in numbers], [labels]
    for flow in _flows(stack, backwards=True):
        shares = [cv2.remap(share, np.ascontiguousarray(places + flow), None, cv2.INTER_LINEAR) for share in shares]
        frames.append(numbers[np.argmax(shares, 0)])
    return np.array(frames)


def laptrack(spots: pd.DataFrame, reach: float, divides: bool = True) -> tuple[np.ndarray, dict[int, int]]:
    """TrackMate's method on rows of `frame`, `y` and `x`: each row's track, from 1, and each daughter's mother."""
    from laptrack import LapTrack

    far = reach**2
    linker = LapTrack(
        cutoff=far, gap_closing_cutoff=far, gap_closing_max_frame_count=3, splitting_cutoff=far if divides else False
    )
    rows = spots[["frame", "y", "x"]].assign(row=np.arange(len(spots)))
    found, splits, _ = linker.predict_dataframe(rows, ["y", "x"], only_coordinate_cols=False)
    mothers = {split.child_track_id + 1: split.parent_track_id + 1 for split in splits.itertuples()}
    return found.sort_values("row")["track_id"].to_numpy() + 1, mothers


def flow_kmeans(stack: np.ndarray, regions: int) -> np.ndarray:
    """k-means on optical flow, told the true number of regions."""
    flows = list(_flows(stack))
    vectors = np.reshape([*flows, flows[-1]], (-1, 2))
    return KMeans(regions, random_state=0).fit(vectors[::199]).predict(vectors).reshape(stack.shape[:3]) + 1


def otsu(stack: np.ndarray) -> np.ndarray:
    """Otsu's threshold on each blurred frame, and the parts that are connected in space and time."""
    blurred = (cv2.GaussianBlur(frame, (0, 0), 1.5) for frame in _bytes(stack))
    masks = np.array([cv2.threshold(frame, 0, 1, cv2.THRESH_OTSU)[1] for frame in blurred])
    return ndi.label(masks)[0] + 1


def mog2(stack: np.ndarray) -> list[np.ndarray]:
    """The foreground of one OpenCV background model, which knows nothing of objects."""
    model = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
    return [model.apply(frame) for frame in stack]


def clean_mog2(stack: np.ndarray, times: list[int]) -> np.ndarray:
    """Its foreground at some `times`, without what it takes for shadows, and without specks."""
    model = cv2.createBackgroundSubtractorMOG2()
    masks = [model.apply(frame) for frame in stack]
    return np.array([cv2.medianBlur(np.uint8(masks[t] == 255), 5) > 0 for t in times])


def mog2_parts(path: Path) -> Iterator[np.ndarray]:
    """The connected parts of that foreground in each frame of a video, as laboratories' trackers find them."""
    video, model = cv2.VideoCapture(str(path)), cv2.createBackgroundSubtractorMOG2(detectShadows=False)
    while (frame := video.read()[1]) is not None:
        yield cv2.connectedComponentsWithStats(model.apply(frame))[1]


MOG2_SCRIPT = """
import sys, cv2
video, model = cv2.VideoCapture(sys.argv[1]), cv2.createBackgroundSubtractorMOG2(detectShadows=False)
number = 0
while (frame := video.read()[1]) is not None:
    cv2.imwrite(f"{sys.argv[2]}/{number:05}.png", model.apply(frame))
    number += 1
"""
"""The same from a video file to a folder of masks, as a program of its own."""


def dual_mog2(stack: np.ndarray, fps: float) -> np.ndarray:
    """Pixels at rest: those that a quick OpenCV background model has absorbed and a slow one has not."""
    models = {seconds: cv2.createBackgroundSubtractorMOG2(detectShadows=False) for seconds in (4, 300)}
    at_rest = np.empty(stack.shape[:3], bool)
    for t, frame in enumerate(_bytes(stack)):
        quick, slow = (model.apply(frame, learningRate=1 / (fps * seconds)) for seconds, model in models.items())
        at_rest[t] = slow > quick
    return at_rest
