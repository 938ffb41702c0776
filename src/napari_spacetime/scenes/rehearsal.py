"""What a second process runs during a user's first Grouping, to compile the kernels that the first will need later."""

import numpy as np

from napari_spacetime.grouping.pixels.network import OUTPUTS
from napari_spacetime.grouping.things.detection import detect
from napari_spacetime.signals.periodicity import fundamentals, power_spectra


def rehearse() -> None:
    """While the first process compiles the flow and the energies, take what follows; then a toy run does the rest."""
    fundamentals(power_spectra(np.zeros((32, 16), np.float32)), 32)
    outputs = np.ones((OUTPUTS, 2, 2), np.float32)
    detect(outputs, (4, 4), 0).means_under(outputs, 2)

    from napari_spacetime import group, scenes, track

    scene = scenes.make("nuclei", size=0.3, frames=8)
    track(scene.clip, scene.truth - 1, link=True).labels[0]
    group(scenes.make("garden", size=0.4, frames=12).clip)


if __name__ == "__main__":
    rehearse()
