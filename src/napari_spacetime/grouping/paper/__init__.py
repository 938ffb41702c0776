"""The published method: mean shift on position and oriented energies."""
