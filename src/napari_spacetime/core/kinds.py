"""The kinds of region that every tool treats as background."""

GROUND_KINDS = ("static", "unstructured")
"""The kinds in which nothing happens."""
