"""The velocity field of a clip."""
