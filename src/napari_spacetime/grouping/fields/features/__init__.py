"""The lattice of cells, and what describes each."""
