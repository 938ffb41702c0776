"""Random scenes with exact truth, of as many kinds as can be drawn quickly."""

import numpy as np

from scripts.fit_grouping.generated import cells, fields, street
from scripts.fit_grouping.generated.chance import Chance
from scripts.fit_grouping.labelled import Labelled

_KINDS = {
    cells.culture: 0.32,
    cells.swimmers: 0.08,
    cells.neurons: 0.04,
    fields.tissue: 0.14,
    fields.dead_tissue: 0.04,
    fields.patches: 0.06,
    fields.mosaic: 0.13,
    street.street: 0.19,
}


def draw(seed: int) -> Labelled:
    """One scene. Brightness is in units of the noise until the camera records it."""
    chance = Chance(seed)
    return list(_KINDS)[chance.rng.choice(len(_KINDS), p=np.array(list(_KINDS.values())))](chance)
