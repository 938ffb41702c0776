"""What a user would put together from standard libraries instead. Each is given the true number of regions."""

import math
from itertools import pairwise, product

import cv2
import numpy as np
from scipy import ndimage as ndi
from skimage.exposure import rescale_intensity
from skimage.segmentation import slic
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


def energy_slic(stack: np.ndarray, regions: int) -> np.ndarray:
    """scikit-image's supervoxels on `scipy_energy`."""
    features = np.moveaxis(scipy_energy(stack), 0, -1)
    return slic(features, regions, compactness=0.1, sigma=(0.1, 2, 2), convert2lab=False, spacing=(0.1, 1, 1))


def _bytes(stack: np.ndarray) -> np.ndarray:
    """OpenCV wants eight bits."""
    return stack if stack.dtype == np.uint8 else rescale_intensity(stack, out_range=np.uint8)


def flow_kmeans(stack: np.ndarray, regions: int) -> np.ndarray:
    """k-means on OpenCV's DIS optical flow."""
    method = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flows = [method.calc(a, b, None) for a, b in pairwise(to_grey(_bytes(stack)).astype(np.uint8))]
    vectors = np.reshape([*flows, flows[-1]], (-1, 2))
    return KMeans(regions, random_state=0).fit(vectors[::97]).predict(vectors).reshape(stack.shape[:3]) + 1


def dual_mog2(stack: np.ndarray, fps: float) -> np.ndarray:
    """Pixels at rest: those that a quick OpenCV background model has absorbed and a slow one has not."""
    models = {seconds: cv2.createBackgroundSubtractorMOG2(detectShadows=False) for seconds in (4, 300)}
    at_rest = np.empty(stack.shape[:3], bool)
    for t, frame in enumerate(_bytes(stack)):
        quick, slow = (model.apply(frame, learningRate=1 / (fps * seconds)) for seconds, model in models.items())
        at_rest[t] = slow > quick
    return at_rest
