"""Random scenes with exact truth, of as many kinds as can be drawn quickly."""

import numpy as np

from scripts.fit_grouping.generated import animals, cells, confusing, crowds, fields, outdoors, plain, street
from scripts.fit_grouping.generated.chance import Chance
from scripts.fit_grouping.labelled import Labelled

REALISTIC = {
    cells.culture: 16,
    cells.swimmers: 4,
    cells.neurons: 4,
    crowds.crowd: 24,
    crowds.wound: 4,
    animals.arena: 15,
    animals.droplets: 1.5,
    fields.tissue: 7,
    fields.dead_tissue: 2.5,
    fields.patches: 2.5,
    fields.mosaic: 9,
    street.street: 10,
    outdoors.plume: 2,
    outdoors.belt: 1,
    outdoors.lamps: 1.5,
}
"""Kinds of scene, and how often each is drawn."""
PLAIN = {plain.even: 34, plain.discs: 32, plain.flashes: 16, crowds.wound: 9, outdoors.belt: 5, outdoors.lamps: 4}
"""The same for scenes that each show one thing purely."""
CONFUSING = {
    confusing.streams: 36,
    confusing.waking: 11,
    confusing.sitters: 17,
    confusing.neighbours: 16,
    crowds.wound: 8,
    fields.dead_tissue: 5,
    outdoors.lamps: 7,
}
"""The same for scenes that a network gets wrong until it is nearly fitted, and that only the finish has."""
MIXTURES = {"realistic": REALISTIC, "plain": PLAIN, "confusing": CONFUSING}


def draw(chance: Chance, mixture: str) -> Labelled:
    """One scene. Brightness is in units of the noise until the camera records it."""
    kinds, shares = list(MIXTURES[mixture]), np.array(list(MIXTURES[mixture].values()))
    return kinds[chance.rng.choice(len(kinds), p=shares / shares.sum())](chance)
