"""Local motion between frames."""
