"""Spacetime oriented energy (Derpanis and Wildes 2009, section 2.1)."""

from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.signals.energy.raw import raw_energy
from napari_spacetime.signals.energy.result import Energy
from napari_spacetime.signals.energy.run import estimate, oriented_energy

__all__ = ["CHANNELS", "Energy", "estimate", "oriented_energy", "raw_energy"]
