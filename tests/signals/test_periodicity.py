import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from scipy import ndimage

from napari_spacetime.signals.periodicity import fundamentals, power_spectra, spectrum_frequencies, taper_and_trend


def pooled(series, **options):
    """The fundamentals of (t, regions, pixels) series."""
    frames, regions, pixels = series.shape
    spectra = power_spectra(series.reshape(frames, -1)).reshape(regions, pixels, -1).sum(1)
    return fundamentals(spectra, frames, **options)


def beating(shape, frames, period, noise):
    rng = np.random.default_rng(0)
    angle = 2 * np.pi * np.arange(frames)[:, None, None] / period + rng.uniform(0, 7, (20, 16))
    return shape(angle) + rng.normal(0, noise, angle.shape)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(some.integers(2, 200), some.integers(1, 40), some.sampled_from([np.uint8, np.int32, np.float32, np.float64]))
def test_spectra_are_those_of_numpy(frames, count, dtype):
    series = np.random.default_rng(frames).uniform(0, 200, (frames, count)).astype(dtype)
    weights = taper_and_trend(frames)[:2].astype(float)
    tapered = series * weights[0, :, None]
    rest = tapered - weights.T @ (weights @ tapered)
    expected = np.abs(np.fft.rfft(rest, 2 * len(spectrum_frequencies(frames)) - 2, axis=0)) ** 2
    np.testing.assert_allclose(power_spectra(series), expected.T, rtol=1e-3, atol=0.01)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(some.integers(40, 400), some.floats(0, 1), some.floats(1e-6, 1e6), some.sampled_from([0.0, 0.3]))
def test_a_wave_is_found_at_any_rate_and_gain(frames, place, gain, noise):
    frequency = 3 / frames + place * (0.45 - 3 / frames)
    found = pooled(gain * (100 + beating(np.sin, frames, 1 / frequency, noise)))
    np.testing.assert_allclose(found.frequency, frequency, rtol=0.03)


@pytest.mark.parametrize(
    ("shape", "frames", "period", "noise"),
    [
        (np.sin, 1000, 250, 0.3),
        (np.sin, 20, 5, 0.2),
        (np.sin, 20, 6, 0.2),
        (np.sin, 256, 40, 2),
        (lambda angle: angle % (2 * np.pi) < 0.3, 300, 50, 0.1),
        (lambda angle: np.sin(angle) + 1.4 * np.sin(2 * angle + 1), 256, 50, 0.3),
        # The third and fourth harmonics fold back to where those of half the rate would be.
        (lambda angle: sum(np.sin(k * angle) / k for k in range(1, 5)), 64, 4.52, 0.1),
    ],
)
def test_the_fundamental_is_found(shape, frames, period, noise):
    found = pooled(beating(shape, frames, period, noise))
    np.testing.assert_allclose(found.frequency, 1 / period, rtol=0.05)
    assert (found.confidence > 0.2).all()


@pytest.mark.parametrize("frames", [20, 300])
def test_what_does_not_repeat_has_no_frequency(frames):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, frames)[:, None, None]
    noise, when = rng.normal(size=(frames, 50, 16)), rng.uniform(size=(50, 1))
    flash, bleaching = 9 * np.exp(-(((t - when) / 0.03) ** 2)), 100 * np.exp(-4 * when * t)
    for signal in 0, noise.cumsum(0), 9 * ndimage.gaussian_filter1d(noise, 2, axis=0), flash, bleaching, 9 * (t > when):
        found = pooled(signal + rng.normal(0, 0.3, noise.shape))
        assert np.isfinite(found.frequency).sum() <= 1 and found.confidence.max() < 0.2
    assert np.isnan(pooled(np.float32(7 + when * t)).frequency).all()
    assert not pooled(np.ones((frames, 1, 1))).confidence.any()


def test_a_band_chooses_between_two_beats():
    series = beating(np.sin, 200, 31, 0.3) + 0.5 * beating(np.sin, 200, 7, 0)
    assert pooled(series).frequency == pytest.approx(1 / 31, rel=0.02)
    assert pooled(series, band=(0.1, 0.5)).frequency == pytest.approx(1 / 7, rel=0.02)
