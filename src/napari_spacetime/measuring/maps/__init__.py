"""Maps of how fast and how strongly each place beats."""
