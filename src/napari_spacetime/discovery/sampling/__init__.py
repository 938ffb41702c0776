"""Stage 1: which frames are read, and how much two values may differ and still agree."""
