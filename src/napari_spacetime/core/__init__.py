"""What every tool stands on: clips, lazy volumes, block scheduling, progress and results."""
