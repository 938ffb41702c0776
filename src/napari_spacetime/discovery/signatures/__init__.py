"""Stage 3: each pixel's stable intervals."""
