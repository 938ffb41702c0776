"""Stage 2: steadying the samples, and cutting the clip into shots."""
