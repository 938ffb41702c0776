"""Stage 6: each candidate's mask and appearance, and whether it is an object."""
