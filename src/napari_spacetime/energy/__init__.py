"""Spacetime oriented energy (Derpanis and Wildes 2009, section 2.1)."""

from napari_spacetime.energy.raw import raw_energy
from napari_spacetime.energy.result import Energy
from napari_spacetime.energy.run import estimate, oriented_energy
from napari_spacetime.settings.energy import CHANNELS

__all__ = ["CHANNELS", "Energy", "estimate", "oriented_energy", "raw_energy"]
