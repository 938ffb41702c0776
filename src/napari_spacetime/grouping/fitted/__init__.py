"""What was fitted to data: the network with its card, and the constants by which fields are merged and outlined."""

import json
from importlib import resources

CONSTANTS: dict[str, dict[str, float]] = json.loads(resources.files(__name__).joinpath("constants.json").read_bytes())
"""For each stage, its positive constants by name. The stage's own named tuple says what they mean."""
