"""Areas that are alive as a whole: their features, their merging and their borders."""
