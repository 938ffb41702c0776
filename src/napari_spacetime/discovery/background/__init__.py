"""Stage 4: the scene without any object."""
