"""What a user would put together from standard libraries instead."""

import math
from collections.abc import Iterator
from itertools import pairwise, product

import cv2
import numpy as np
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


def carry_by_flow(stack: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The first frame's mask, moved along the flow from each frame to the next."""
    places, masks = np.moveaxis(np.indices(mask.shape, np.float32)[::-1], 0, -1), [mask.astype(np.float32)]
    for flow in _flows(stack, backwards=True):
        masks.append(cv2.remap(masks[-1], np.ascontiguousarray(places + flow), None, cv2.INTER_LINEAR))
    return np.array(masks) > 0.5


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
