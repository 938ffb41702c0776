"""Stage 8: what the model does not explain in a frame."""
